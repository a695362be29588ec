"""Fits that each differ in one way from a plain one, to find what has not been tuned."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.workloads import correlated

PREDICTORS = "x0 + x1 + x2 + x3 + a + b"


@lru_cache(maxsize=1)
def mixed(n_rows: int) -> pd.DataFrame:
    """Four numbers, factors of 10 and 50 levels, and a response of each kind."""
    rng = np.random.default_rng(1)
    frame, a, b = correlated(rng, n_rows, 4), rng.integers(10, size=n_rows), rng.integers(50, size=n_rows)
    eta = frame.to_numpy() @ [0.4, -0.3, 0.2, 0.1] + rng.normal(0, 0.3, 10)[a] + rng.normal(0, 0.2, 50)[b]
    mean = 3 * np.exp(eta / 8)  # Flat enough that every link keeps it positive.
    return frame.assign(
        a=pd.Categorical.from_codes(a, [f"a{k}" for k in range(10)]),
        b=pd.Categorical.from_codes(b, [f"b{k:02}" for k in range(50)]),
        y=rng.binomial(1, expit(eta)),
        risk=rng.binomial(1, mean / 10),
        rare=rng.binomial(1, expit(eta - 7)),
        successes=rng.binomial(10, expit(eta)),
        trials=10,
        count=rng.negative_binomial(2, 2 / (2 + mean)),
        amount=rng.gamma(4, mean / 4),
        loss=rng.gamma(2.0 * rng.poisson(mean / 3), 1.5),
        weight=rng.integers(1, 5, n_rows),
        cluster=rng.integers(1000, size=n_rows),
    )


class Variant(NamedTuple):
    formula: str = f"y ~ {PREDICTORS}"
    options: dict[str, Any] = {"family": "binomial"}  # noqa: RUF012
    change: Callable[[pd.DataFrame], pd.DataFrame] = lambda frame: frame


def _of(response: str, family: str = "binomial", **options: Any) -> Variant:
    return Variant(f"{response} ~ {PREDICTORS}", {"family": family, **options})


def _with_gaps(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(x0=frame["x0"].mask(frame.index % 23 == 0), a=frame["a"].mask(frame.index % 29 == 0))


def _with_300_columns(frame: pd.DataFrame) -> pd.DataFrame:
    return correlated(np.random.default_rng(1), len(frame), 300).assign(y=frame["y"])


VARIANTS = {
    "baseline": Variant(),
    **{f"binomial, {link}": _of("y", link=link) for link in ("probit", "cauchit", "loglog", "cloglog")},
    "binomial, quantile of t": _of("y", link="quantile", link_options={"distribution": "t", "shapes": [5]}),
    **{f"binomial, {link}": _of("risk", link=link) for link in ("log", "identity")},
    "binomial with trials": _of("successes", trials="trials"),
    **{family: _of("count", family) for family in ("poisson", "quasipoisson")},
    "quasibinomial": _of("y", "quasibinomial"),
    **{f"poisson, {link}": _of("count", "poisson", link=link) for link in ("identity", "sqrt")},
    **{family: _of("amount", family) for family in ("gaussian", "gamma", "inverse_gaussian")},
    "gaussian, log": _of("amount", "gaussian", link="log"),
    "gamma, power": _of("amount", "gamma", link="power", link_options={"exponent": 1 / 3}),
    "negative_binomial, theta given": _of("count", "negative_binomial", family_options={"theta": 2}),
    "negative_binomial, theta estimated": _of("count", "negative_binomial"),
    "tweedie, power given": _of("loss", "tweedie", family_options={"variance_power": 1.5}),
    "tweedie, power estimated": _of("loss", "tweedie"),
    "splines": Variant("y ~ ns(x0, 5) + bs(x1, 5) + poly(x2, 3) + x3 + a + b"),
    "interaction of factors": Variant("y ~ x0 + x1 + x2 + x3 + a * b"),
    "a slope for each level": Variant("y ~ x0 * b + x1 + x2 + x3 + a"),
    "text columns": Variant(change=lambda frame: frame.astype({"a": "str", "b": "str"})),
    "columns of Python strings": Variant(change=lambda frame: frame.astype({"a": object, "b": object})),
    **{kind: _of("y", **{kind: "weight"}) for kind in ("weights", "frequency_weights", "sampling_weights")},
    "HC3 covariance": _of("y", covariance="HC3"),
    "clustered covariance": _of("y", cluster="cluster"),
    "Firth's method": _of("y", method="firth"),
    "missing values": Variant(change=_with_gaps),
    "sorted by the response": Variant(change=lambda frame: frame.sort_values("y")),
    "sorted by a factor": Variant(change=lambda frame: frame.sort_values("b")),
    "rare events": _of("rare"),
    "300 dense columns": Variant("y ~ .", change=_with_300_columns),
}
