"""Times glmengine beside its peers, checks that the answers agree, and writes the table and the chart.

Results are kept, so suites may be run one at a time. The exit status is 1 if answers differ.
"""

import argparse
import signal
import sys
import time
from pathlib import Path

import msgspec

from benchmarks import report
from benchmarks.contest import ROOT
from benchmarks.environment import hardware, install
from benchmarks.suites import SUITES, Stage
from benchmarks.workloads import CACHE

KEPT = ROOT / "build" / "benchmarks.json"


def main() -> int:
    arguments = _arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the workers are stopped too.
    environment = install(arguments.peers, arguments.rscript)
    results = report.Results(hardware(), environment.versions())
    if KEPT.exists():
        kept = msgspec.json.decode(KEPT.read_bytes(), type=report.Results)
        if (kept.hardware, kept.versions) == (results.hardware, results.versions):
            results = kept
    KEPT.parent.mkdir(exist_ok=True)
    differs = False
    for name in arguments.suites or SUITES:
        rows, start = {}, time.monotonic()
        with Stage(environment, arguments.motor, arguments.only) as stage:
            for row in SUITES[name](stage):
                print(report.line(row), flush=True)
                rows[row.label] = row
                differs |= row.differs
        print(f"{name} took {time.monotonic() - start:.0f} s\n", flush=True)
        results.suites[name] = results.suites.get(name, {}) | rows if arguments.only else rows
        KEPT.write_bytes(msgspec.json.encode(results))
        report.write(results, arguments.docs)
    return differs


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}. Default: all")
    add("--only", action="append", default=[], metavar="WORD", help="only workloads with this in their name")
    add("--motor", type=Path, help="beMTPL97 from CASdatasets, as CSV, for the motor workload")
    add("--peers", type=Path, default=CACHE / "peers", help="the Python peers' environment. Default: %(default)s")
    add("--rscript", type=Path, help="an Rscript that has the R peers. Default: install one with micromamba")
    add("--docs", type=Path, default=ROOT / "docs", help="the folder for speed.md and speed.svg")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.suites if name not in SUITES]:
        parser.error(f"there is no suite named {unknown[0]}. Choose from {', '.join(SUITES)}.")
    if arguments.motor and not arguments.motor.is_file():
        parser.error(f"there is no file at {arguments.motor}.")
    return arguments


if __name__ == "__main__":
    sys.exit(main())
