"""Clients generated from a live service's document run the programs in examples/clients."""

import os
import shutil
import subprocess

import pytest

from tests.drills.server import ROOT

TABLE = ROOT / "examples/life-insurance.csv"
# From R: glm(factor(bought) ~ age + log(income) + region, binomial).
EXPECTED = "rows: 400\ndeviance: 458.8056\nprobability: 0.5816\ncumulant: exp(theta)\nno such column: agee\n"


@pytest.fixture
def run(server, tmp_path):
    """Runs a command in a copy of one language's folder, and gives what it prints."""
    shutil.copytree(ROOT / "examples/clients", tmp_path, dirs_exist_ok=True)
    environment = os.environ | {"API_URL": server.url, "API_KEY": server.key}

    def printed(language, *command):
        done = subprocess.run(command, cwd=tmp_path / language, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return printed


def test_python(run, server):
    options = "--config=generator.yaml", "--meta=none", "--fail-on-warning"
    run("python", "openapi-python-client", "generate", f"--url={server.url}/openapi.json", *options)
    assert run("python", "python", "example.py", TABLE) == EXPECTED


def test_typescript(run, server):
    run("typescript", "npm", "install", "--no-audit", "--no-fund", "--ignore-scripts")
    run("typescript", "npm", "run", "generate", "--", f"{server.url}/openapi.json")
    run("typescript", "npm", "run", "build")
    assert run("typescript", "node", "example.js", TABLE) == EXPECTED
