"""Installs the peers apart from the project, and says what ran on what."""

import os
import platform
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.contest import ROOT
from benchmarks.workloads import CACHE

PYTHON_PEERS = ("glum", "rustystats", "statsmodels", "h2o", "fastapi")
PYTHON_EXTRAS = ("polars", "pyarrow", "uvicorn[standard]")
R_PEERS = ("fastglm", "fixest", "glmnet", "car", "sandwich", "marginaleffects")
R_EXTRAS = ("jsonlite", "domc")
# H2O looks for other nodes by multicast, so it gets a network of its own that has only loopback.
CONFINED = ("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")


@dataclass(frozen=True)
class Environment:
    python: Path
    """The interpreter of the Python peers."""
    rscript: Path | None

    def command(self, entrant: str) -> list[str] | str:
        """What starts an entrant's worker, or else why nothing can."""
        if entrant == "R":
            script = ROOT / "benchmarks" / "entrants" / "peers.R"
            return [str(self.rscript), "--vanilla", str(script)] if self.rscript else "R is not installed"
        worker = ["-m", "benchmarks.worker", entrant]
        if entrant.startswith("our_"):
            return [sys.executable, *worker]
        if entrant != "h2o_rest":
            return [str(self.python), *worker]
        if absent := [tool for tool in ("java", "unshare", "ip") if not shutil.which(tool)]:
            return f"{absent[0]} is not installed"
        if subprocess.run([*CONFINED, "true"], capture_output=True).returncode:
            return "this user may not make the network namespace that confines it"
        return [*CONFINED, str(self.python), *worker]

    def versions(self) -> str:
        listing = (
            "import sys, importlib.metadata as m; found = {d.name.lower(): d.version for d in m.distributions()}\n"
            "for name in sys.argv[1:]: name in found and print(name, found[name])"
        )
        lines = [f"Python {platform.python_version()}"]
        lines += _output(sys.executable, "-c", listing, "numpy", "scipy", "numba", "pandas", "pyarrow")
        lines += _output(self.python, "-c", listing, *PYTHON_PEERS)
        if self.rscript:
            listing = (
                'found <- installed.packages()[, "Version"]; names <- intersect(commandArgs(TRUE), names(found));'
                'writeLines(c(paste("R", getRversion()), paste(names, found[names])))'
            )
            lines += _output(self.rscript, "--vanilla", "-e", listing, *R_PEERS)
        return ", ".join(lines)


def install(venv: Path, rscript: Path | None) -> Environment:
    """Whatever fails to install is skipped later, by name."""
    python = venv.absolute() / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    installed = venv / "peers-installed"
    if not installed.exists():
        print(f"Installing the Python peers in {venv}", flush=True)
        pip = [str(python), "-m", "pip", "install", "--quiet"]
        if not any([subprocess.run([*pip, name]).returncode for name in PYTHON_PEERS + PYTHON_EXTRAS]):  # noqa: C419
            installed.touch()
    if rscript is None:
        rscript = CACHE / "r" / "bin" / "Rscript"
        if not rscript.exists() and shutil.which("micromamba"):
            print(f"Installing R and its peers in {CACHE / 'r'}", flush=True)
            create = ["micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
            subprocess.run([*create, "--prefix", CACHE / "r", *(f"r-{name}" for name in R_PEERS + R_EXTRAS)])
    found = shutil.which(rscript)
    return Environment(python, Path(found).absolute() if found else None)


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    memory = psutil.virtual_memory().total / 2**30
    return f"{names[0] if names else platform.machine()}, {cores} cores, {memory:.0f} GiB, {platform.system()}"


def _output(*command: str | Path) -> list[str]:
    return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
