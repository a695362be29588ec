"""A model as plain text, laid out like R's `summary.glm`."""

import textwrap

from glmengine.columns import level_text
from glmengine.model import Coefficient, Model

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))


def summary(model: Model) -> str:
    spec, statistics = model.spec, model.statistics
    event = "" if model.event_level is None else f", event = {level_text(model.event_level)}"
    lines = [f"Formula: {spec.formula}", f"Family: {spec.family} (link = {spec.link}{event})"]
    if spec.filter:
        lines.append(f"Filter: {spec.filter}")
    lines += [
        "",
        "Coefficients:" if spec.covariance == "model" else f"Coefficients ({spec.covariance} standard errors):",
    ]
    lines += _table(model)
    lines += ["---", "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1", ""]
    lines += [f"(Dispersion parameter for {spec.family} family taken to be {_number(statistics.dispersion)})", ""]
    lines.append(f"    Null deviance: {_number(statistics.null_deviance)}  on {statistics.df_null} degrees of freedom")
    lines.append(f"Residual deviance: {_number(statistics.deviance)}  on {statistics.df_residual} degrees of freedom")
    lines.append(f"AIC: {_number(statistics.aic)}")
    for label, value in (("Theta", statistics.theta), ("Variance power", statistics.variance_power)):
        if value is not None:
            lines.append(f"{label}: {_number(value)}")
    lines += ["", f"Number of iterations: {statistics.iterations}"]
    for notice in model.warnings:
        lines += ["", textwrap.fill(f"Warning ({notice.code}): {notice.message}", 100)]
    return "\n".join(lines) + "\n"


def _table(model: Model) -> list[str]:
    letter = "z" if model.reference.df is None else "t"
    rows = [["", "Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)", ""], *map(_row, model.coefficients())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:5], widths[1:]), row[5]]).rstrip() for row in rows
    ]


def _row(c: Coefficient) -> list[str]:
    estimate = {1: "Inf", -1: "-Inf", None: "±Inf"}[c.direction] if c.status == "infinite" else _number(c.estimate)
    p_value = "< 2e-16" if c.p_value is not None and c.p_value < 2e-16 else _number(c.p_value, ".3g")
    stars = next((mark for level, mark in _STARS if c.p_value is not None and c.p_value < level), "")
    return [c.name, estimate, _number(c.std_error), _number(c.statistic, ".3f"), p_value, stars]


def _number(value: float | None, style: str = ".6g") -> str:
    return "NA" if value is None else format(value, style)
