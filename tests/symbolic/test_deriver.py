"""The worker process: its limits, its cache, and that SymPy stays inside it."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from glmengine.errors import GlmError
from glmengine.symbolic import Density, Deriver, Domain

POSITIVE = Domain(lower=0)


def exponential(factor="1"):
    return Density(f"r * exp(-r * y * {factor})", "r", POSITIVE, POSITIVE)


# Each is a true density, but SymPy would work out an exact power of over a billion bits.
SLOW, HUGE = exponential("(9^9^9/9^9^9)"), exponential("(2^2^34/2^2^34)")


class GaveUpError(Exception):
    pass


def give_up():
    raise GaveUpError


def test_slow_work_is_killed_and_answers_are_cached():
    with closing(Deriver(processor_seconds=2)) as deriver:
        with pytest.raises(GlmError, match="more than 2 seconds") as caught:
            deriver.derive(SLOW)
        assert caught.value.code == "too_large"
        with ThreadPoolExecutor(3) as pool:
            found = list(pool.map(deriver.derive, [exponential(), exponential("(2/2)"), exponential()]))
        assert [derivation.canonical_link.text for derivation in found] == ["-1/mu"] * 3

        # A caller who will not wait at all gets only what is cached.
        assert deriver.derive(exponential(), give_up) == found[0]
        with pytest.raises(GlmError, match="more than 2 seconds"):
            deriver.derive(SLOW, give_up)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a limit on address space")
def test_memory_is_limited():
    with (
        closing(Deriver(processor_seconds=600, memory_bytes=2**26)) as deriver,
        pytest.raises(GlmError, match="64 MiB"),
    ):
        deriver.derive(HUGE)


def test_giving_up_stops_the_worker():
    deriver, workers = Deriver(processor_seconds=600), []

    def check():
        if deriver._worker:
            workers.append(deriver._worker)
            raise GaveUpError

    with pytest.raises(GaveUpError):
        deriver.derive(SLOW, check)
    assert workers[0].poll() is not None


def test_the_service_never_imports_sympy(tmp_path):
    script = f"""
import sys
from starlette.testclient import TestClient
from service.app import create_app
from service.settings import Settings
with TestClient(create_app(Settings(data_dir={str(tmp_path)!r})), base_url="http://127.0.0.1") as client:
    assert client.get("/v1/families/poisson/derivation").json()["b"]["text"] == "exp(theta)"
assert "sympy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2], timeout=300)
