"""The manual's worked examples, typed into a shell against a real server, and held to the truth of the simulation."""

import re
import shutil
import subprocess

import pytest

from examples import simulate
from tests.drills.server import ROOT, Server

pytestmark = pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")
NEXT = "-- next --"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("examples")) as running:
        yield running


def run_page(server, name):
    """Checks that each command prints what the page shows, and gives every printed line as words."""
    page = (ROOT / "docs" / name).read_text(encoding="utf-8")
    commands, shown = zip(*re.findall(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", page, re.DOTALL), strict=True)
    script = f"echo '{NEXT}'\n".join(commands).replace("http://127.0.0.1:8000", server.url)
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=ROOT, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert [printed.split() for printed in done.stdout.split(NEXT)] == [text.split() for text in shown]
    return [line.split("\t") for line in done.stdout.splitlines()]


def covers(line, truth):
    return float(line[0]) <= truth <= float(line[1])


def test_insurance_pricing(server):
    rated = [line for line in run_page(server, "examples-insurance.md") if len(line) == 6]
    truths = [
        simulate.BASE_FREQUENCY,
        *(simulate.FREQUENCY[term][level] for term, level, *_ in rated[1:10]),
        simulate.BASE_SEVERITY,
        *(simulate.SEVERITY[level] for _, level, *_ in rated[11:]),
    ]
    assert len(rated) == 14
    assert (
        sum(not covers(line[3:], truth) for line, truth in zip(rated, truths, strict=True)) <= 1
    )  # They are 95% bounds.


def test_dose_response(server):
    lines = run_page(server, "examples-dose-response.md")
    assert next(line for line in lines if len(line) == 3)[0] == "cloglog"
    halves = {line[0]: line[3:] for line in lines if len(line) == 5 and line[1] == "0.5"}
    assert all(covers(halves[strain], truth) for strain, truth in simulate.ED50.items())
