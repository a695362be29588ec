"""Random formulas and filters, some damaged. Each must fit or be refused.

python -m tests.fuzz.fuzz_formulas [SECONDS]
"""

import random
import sys
import time
from collections import Counter

import numpy as np
import pandas as pd

import glmengine
from glmengine import FAMILIES, GlmError, Model

_RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "y": _RNG.poisson(2, 24),
        "x": _RNG.normal(size=24),
        "u": _RNG.lognormal(size=24),
        "g": np.resize(["a", "b", "c", None, "a"], 24),
        "k": np.resize([1, 2, 2, 5], 24),
        "ok": _RNG.random(24) < 0.5,
        "gap": np.resize([1.5, np.nan, 0, 4, 7], 24),
        "unit price": _RNG.random(24) * 1e12,
        "day": pd.date_range("2024-01-01", periods=24),
    }
)
NAMES = [*(f"`{name}`" if " " in name else name for name in FRAME), "x", "u", "X"]
CONSTANTS = [
    "0",
    "1",
    "2",
    "3",
    "0.5",
    "-1",
    "1e308",
    "1e999",
    "Inf",
    "TRUE",
    "'a'",
    '"2024-01-09"',
    "c(0, 1, 3)",
    "1:3",
    "c()",
]
FUNCTIONS = [
    "log",
    "log1p",
    "exp",
    "sqrt",
    "abs",
    "pmin",
    "cut",
    "scale",
    "poly",
    "bs",
    "ns",
    "I",
    "I",
    "factor",
    "is.na",
]
KEYWORDS = ["df", "degree", "knots", "raw", "center", "right", "labels", "Boundary.knots", "intercept", "base"]
OPERATORS = ["+", "-", "*", "/", "^", ">", "==", "!=", "&", "|", "%in%"]
NOISE = [*"()`'\"\\,=~.:^!%[]{}#$;\n\0é²٣", "%in%", "cbind(", "offset(", "1e", "\ud800"]


def expression(rng, depth):
    kind = rng.random()
    if depth == 0 or kind < 0.35:
        return rng.choice(NAMES if rng.random() < 0.8 else CONSTANTS)
    if kind < 0.55:
        sign = rng.choice(["", "", "-", "!"])
        return f"({sign}{expression(rng, depth - 1)} {rng.choice(OPERATORS)} {expression(rng, depth - 1)})"
    options = [
        rng.choice(["", f"{rng.choice(KEYWORDS)} = "]) + rng.choice(CONSTANTS)
        for _ in range(rng.choice([0, 0, 0, 1, 1, 2]))
    ]
    return f"{rng.choice(FUNCTIONS)}({', '.join([expression(rng, depth - 1), *options])})"


def terms(rng, depth):
    if depth == 0 or rng.random() < 0.3:
        return rng.choice([expression(rng, 2), *[rng.choice(NAMES[1:])] * 3, rng.choice([".", "0", "1", "offset(x)"])])
    operator = rng.choice(["+", "+", "+", "-", "*", ":", "/", "%in%"])
    return f"({terms(rng, depth - 1)} {operator} {terms(rng, depth - 1)}){rng.choice(['', '', '', '^2'])}"


def damaged(rng, text):
    while rng.random() < 0.15:
        place = rng.randrange(len(text) + 1)
        text = text[:place] + rng.choice(["", *NOISE]) * rng.choice([1, 1, 1, 200]) + text[place + rng.randrange(3) :]
    return text


def try_one(seed):
    rng = random.Random(seed)
    family = rng.choice(["gaussian", "gaussian", "poisson", "binomial", "negative_binomial", "gamma"])
    response = {"binomial": rng.choice(["ok", "cbind(y, k)"]), "gamma": "u"}.get(family, "y")
    formula = damaged(rng, f"{response if rng.random() < 0.9 else expression(rng, 2)} ~ {terms(rng, 2)}")
    condition = (
        damaged(rng, f"{expression(rng, 1)} {rng.choice(OPERATORS[5:])} {expression(rng, 1)}")
        if rng.random() < 0.2
        else None
    )
    link = rng.choice([None, None, rng.choice(FAMILIES[family].links)])
    try:
        result = glmengine.fit(formula, FRAME, family=family, link=link, filter=condition)
    except GlmError as error:
        error.detail.encode()
        return error.code
    # The normal form must mean the same, and the stored model must open.
    again = glmengine.fit_table(result.table, result.model.spec)
    assert (again.spec, again.coefficients()) == (result.model.spec, result.model.coefficients()), (formula, condition)
    assert result.summary()
    try:
        glmengine.predict(Model.from_json(again.to_json()), result.table, "confidence", unknown_levels="null")
    except GlmError as error:
        assert condition and error.code == "invalid_value", (formula, error)  # Only rows that the fit never saw.
    return "fitted"


def main(seconds=600.0):
    outcomes, slowest, seed, end = Counter(), 0.0, time.time_ns(), time.monotonic() + seconds
    while (start := time.monotonic()) < end:
        seed += 1
        try:
            outcomes[try_one(seed)] += 1
        except Exception as error:
            outcomes["CRASH"] += 1
            print(seed, ascii(error)[:300], flush=True)
        slowest = max(slowest, time.monotonic() - start)
    print(dict(outcomes), f"slowest {slowest:.2f} s")
    return outcomes["CRASH"] > 0


if __name__ == "__main__":
    sys.exit(main(*map(float, sys.argv[1:2])))
