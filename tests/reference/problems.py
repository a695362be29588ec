"""Seeded random problems: every family and link, many formulas, weights, outliers, and tiny or badly scaled data."""

import numpy as np

from glmengine import FAMILIES, make_link

RIGHT_SIDES = [
    "1", "x", "x + z", "x + a", "x * a", "a * b", "a + b + x", "a / x", "a:b", "0 + a + x", "0 + x + z", "0 + a:b",
    "(x + a + b)^2", "x:a + z", "b:a + a", "x %in% a", "a * b - a", "x * z", "x + I(x^2)", "poly(x, 2) + b",
    "poly(x, 3, raw = TRUE)", "scale(x) * b", "ns(x, df = 3)", "bs(x, df = 4) + b", "bs(z, df = 3, degree = 1):b",
    "log(u) + sqrt(u)", "factor(k) + x", "cut(x, 3) + z", "I(z > 0) * x", "pmin(z, 0.5) + abs(z)", "x + z + twice",
    "a + nested + x", "ns(z, df = 2) * a", "0 + x:a + b",
]  # fmt: skip
LINK_OPTIONS = {
    "power": [{"exponent": 1 / 3}, {"exponent": -0.5}, {"exponent": 2.0}],
    "quantile": [{"distribution": "t", "shapes": [3.0]}, {"distribution": "t", "shapes": [8.0]}],
}
PAIRS = [(name, link) for name, family in sorted(FAMILIES.items()) for link in family.links]


def random_problem(seed):
    rng = np.random.default_rng(seed)
    family, link = PAIRS[seed % len(PAIRS)]
    options = {"family": family, "link": link}
    if link in LINK_OPTIONS:
        options["link_options"] = LINK_OPTIONS[link][rng.integers(len(LINK_OPTIONS[link]))]
    n = int(rng.choice([6, 10, 16, 25, 40, 80, 200], p=[0.08, 0.12, 0.2, 0.2, 0.2, 0.15, 0.05]))
    x, z = rng.normal(size=(2, n)).round(3)
    a, b = rng.permutation(np.resize(list("ppqqr"), n)), rng.permutation(np.resize(list("uv"), n))
    signal = rng.choice([0.2, 0.6, 1.5]) * (0.7 * x + 0.4 * z + 0.6 * (a == "q") - 0.4 * (b == "v"))
    x = x * rng.choice([1, 1e-6, 1e7, 5], p=[0.7, 0.1, 0.1, 0.1])
    x = x + np.abs(x).max() * rng.choice([0, 100], p=[0.85, 0.15])
    columns = {"x": x, "z": z, "a": a, "b": b, "u": rng.lognormal(size=n).round(3) + 0.01, "twice": 2 * z}
    columns |= {"k": rng.permutation(np.resize([1, 2, 10], n)), "nested": np.where(a == "p", "left", "right")}
    response = _respond(rng, family, signal, columns, options)

    kind = rng.choice(["none", "weights", "frequency_weights", "sampling_weights"], p=[0.6, 0.2, 0.12, 0.08])
    if kind != "none":
        whole = kind != "weights" or not FAMILIES[family].estimates_dispersion
        columns["w"] = rng.integers(1, 5, n) if whole else rng.lognormal(size=n).round(2) + 0.01
        options[str(kind)] = "w"
    if link == "log" and rng.random() < 0.25 and "binomial" not in options["family"].split("_")[0]:
        columns["e"], options["exposure"] = rng.uniform(0.5, 2, n).round(2), "e"
    elif rng.random() < 0.15:
        middle = 0.3 if FAMILIES[family].counts_successes else np.abs(columns["y"]).mean() + 0.1
        size = abs(make_link(link, options.get("link_options")).link(np.array(middle)))
        columns["o"], options["offset"] = 0.2 * size * rng.random(n).round(2), "o"
    if kind != "sampling_weights" and rng.random() < 0.15:
        options["covariance"] = str(rng.choice(["HC0", "HC1", "HC2", "HC3"]))
    formula = f"{response} ~ {rng.choice(RIGHT_SIDES)}"
    if rng.random() < 0.25:  # An outlier, whose response does not follow it.
        values = columns[rng.choice(["x", "z"])]
        values[rng.integers(n)] = values.mean() + values.std() * rng.choice([-1, 1]) * rng.choice([10, 100, 1e4])
        columns["twice"] = 2 * z
    return {
        "seed": seed,
        "formula": formula,
        "options": options,
        "columns": {k: v.tolist() for k, v in columns.items()},
    }


def _respond(rng, family, signal, columns, options):
    n = len(signal)
    if FAMILIES[family].counts_successes:
        chance = 1 / (1 + np.exp(rng.choice([0, 1]) - signal))
        if rng.random() < 0.5:
            columns["y"] = rng.binomial(1, chance)
            return "y"
        trials = rng.integers(1, 30, n)
        columns["y"] = rng.binomial(trials, chance)
        columns["f"] = trials - columns["y"]
        return "cbind(y, f)"
    mean = np.exp(0.7 * signal) * rng.choice([0.7, 4, 50])
    units = rng.choice([1, 1e-5, 1e6], p=[0.8, 0.1, 0.1])
    if family == "gaussian":
        columns["y"] = units * (mean + rng.normal(size=n) * mean.mean() * rng.choice([0.05, 0.4])).round(4)
    elif family in ("gamma", "inverse_gaussian"):
        shape = rng.choice([1.5, 10])
        columns["y"] = units * (rng.gamma(shape, mean / shape).round(4) + 1e-4)
    elif family == "tweedie":
        power = float(rng.choice([1.2, 1.5, 1.8, 2.5]))
        options["family_options"] = {"variance_power": power}
        columns["y"] = units * (rng.gamma(rng.poisson(2, n) + (power > 2), mean / 2).round(4) + 1e-4 * (power > 2))
    else:
        columns["y"] = rng.poisson(mean if family == "poisson" else rng.gamma(3, mean / 3))
        if family == "negative_binomial" and rng.random() < 0.4:
            options["family_options"] = {"theta": float(rng.choice([0.5, 4]))}
    return "y"
