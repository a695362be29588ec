import json
from pathlib import Path

import pandas as pd
import pytest

ANSWERS = json.loads(Path(__file__).with_name("answers.json").read_text())


@pytest.fixture(scope="session")
def frame():
    """The table that answers.R simulated."""
    return pd.DataFrame(ANSWERS["table"])


def pytest_generate_tests(metafunc):
    """An argument named `r_<part>` takes each of R's answers in that part of answers.R."""
    for name in metafunc.fixturenames:
        if name.startswith("r_"):
            metafunc.parametrize(name, ANSWERS[name[2:]], ids=lambda case: case["formula"])
