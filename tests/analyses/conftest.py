import json
from pathlib import Path

import pandas as pd
import pytest

from glmengine import Result, Spec, Table, fit_table

HERE = Path(__file__).parent
MODELS = {
    "logit": {"formula": "yes ~ x * a + log(z) + flag", "family": "binomial"},
    "probit": {"formula": "cbind(hits, trials - hits) ~ x + log(z) + a * b", "family": "binomial", "link": "probit"},
    "poisson": {"formula": "count ~ ns(x, 3) + a * b * flag + factor(code)", "family": "poisson", "exposure": "time"},
    "gamma": {"formula": "amount ~ x + I(x^2) + z * b + a", "family": "gamma", "link": "log", "weights": "w"},
    "gaussian": {"formula": "size ~ poly(x, 2) + a * b + z", "weights": "w"},
    "wide": {"formula": "count ~ x + wide + a", "family": "quasipoisson"},
    "no_intercept": {"formula": "count ~ 0 + a * b + x", "family": "poisson"},
}


@pytest.fixture(scope="session")
def rows():
    """Simulated by answers.R."""
    return pd.read_csv(HERE / "rows.csv").assign(twin=lambda d: 2 * d.x + d.flag)


@pytest.fixture(scope="session")
def answers():
    return json.loads((HERE / "answers.json").read_text())


@pytest.fixture(scope="session")
def fitted(rows):
    """Fits one of answers.R's models by name, or a formula. The blocks are small, so that every merge is tried."""

    def fit(name, frame=rows, **options):
        table = Table.from_pandas(frame, block_rows=max(70, len(frame) // 4))
        return Result(fit_table(table, Spec.from_options(MODELS.get(name, {"formula": name}) | options)), table)

    return fit
