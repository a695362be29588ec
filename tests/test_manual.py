"""The manual's commands, run page by page against a real server.

`sh` and `python` blocks are run, and a `text` block straight after an `sh` one is what it must print. `bash` blocks
install or start things, and are not run.
"""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.drills.server import ROOT, Server

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEXT = "-- next --"
STRICT_CURL = """curl() { command curl --noproxy '*' --fail-with-body "$@"; }\n"""


def pages_with(language):
    return [
        pytest.param(page, id=page.name) for page in PAGES if f"```{language}\n" in page.read_text(encoding="utf-8")
    ]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("manual")) as running:
        yield running


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


def run_page(server, page):
    """Everything that the page's commands print."""
    blocks = re.findall(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", page.read_text(encoding="utf-8"), re.DOTALL)
    script = f"echo '{NEXT}'\n".join(command for command, _ in blocks)
    script = re.sub(r"(http://)?(127\.0\.0\.1|localhost):8000", server.url, script)
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", STRICT_CURL + script], capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stdout[-500:] + done.stderr
    for printed, (command, shown) in zip(done.stdout.split(NEXT), blocks, strict=True):
        assert not shown or printed.split() == shown.split(), command
    return done.stdout


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")
@pytest.mark.parametrize("page", pages_with("sh"))
def test_shell_commands(page, server, folder):
    assert run_page(server, page).replace(NEXT, "").strip()


@pytest.mark.parametrize("page", pages_with("python"))
def test_python(page, folder):
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
        exec(block, names)
    assert len(names) > 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not Path(page.parent, target).exists()] == []
