"""A model as plain text, laid out like R's `summary.glm`."""

import textwrap

from glmengine.columns import level_text
from glmengine.model import Coefficient, Model

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
_LEGEND = "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"


def summary(model: Model) -> str:
    spec, statistics = model.spec, model.statistics
    event = "" if model.event_level is None else f", event = {level_text(model.event_level)}"
    lines = [f"Formula: {spec.formula}", f"Family: {spec.family} (link = {spec.link}{event})"]
    if spec.filter:
        lines.append(f"Filter: {spec.filter}")
    if spec.method == "firth":
        lines.append("Method: Firth's penalised likelihood")
    lines += _penalised(model) if model.shrinkage else _tested(model)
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


def _penalised(model: Model) -> list[str]:
    penalty, shrinkage = model.spec.penalty, model.shrinkage
    assert penalty and shrinkage
    kind = {0.0: "ridge", 1.0: "lasso"}.get(penalty.l1_ratio, f"elastic net (l1_ratio = {penalty.l1_ratio:g})")
    lines = [f"Penalty: {kind}, strength {_number(shrinkage.strength)}, {shrinkage.effective_df:.4g} effective df"]
    if shrinkage.path:
        lines.append(
            f"Chosen by {penalty.folds}-fold cross-validation (seed {penalty.seed}, rule {penalty.rule}): "
            f"min at {_number(shrinkage.strength_min)}, one_se at {_number(shrinkage.strength_one_se)}"
        )
    rows = [[c.name, _number(c.estimate) if c.estimate else "."] for c in model.coefficients()]
    return [*lines, "", "Coefficients:", *_aligned([["", "Estimate"], *rows]), ""]


def _tested(model: Model) -> list[str]:
    spec, coefficients = model.spec, model.coefficients()
    errors = "" if spec.covariance == "model" else f" ({spec.covariance} standard errors)"
    if spec.cluster:
        errors = f" (standard errors from {model.statistics.n_clusters} clusters of {spec.cluster})"
    letter = "z" if model.reference.df is None else "t"
    rows = [["", "Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)", ""], *map(_row, coefficients)]
    table = [f"{line}  {row[-1]}".rstrip() for line, row in zip(_aligned([r[:-1] for r in rows]), rows, strict=True)]
    lines = ["", f"Coefficients{errors}:", *table, "---", _LEGEND, ""]
    if model.profile is not None:
        limits = [["", "Lower", "Upper"], *([c.name, _number(c.lower), _number(c.upper)] for c in coefficients)]
        lines += [f"Profile-likelihood intervals ({100 * spec.confidence_level:g}%):", *_aligned(limits), ""]
    return lines


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]


def _row(c: Coefficient) -> list[str]:
    estimate = {1: "Inf", -1: "-Inf", None: "±Inf"}[c.direction] if c.status == "infinite" else _number(c.estimate)
    p_value = "< 2e-16" if c.p_value is not None and c.p_value < 2e-16 else _number(c.p_value, ".3g")
    stars = next((mark for level, mark in _STARS if c.p_value is not None and c.p_value < level), "")
    return [c.name, estimate, _number(c.std_error), _number(c.statistic, ".3f"), p_value, stars]


def _number(value: float | None, style: str = ".6g") -> str:
    return "NA" if value is None else format(value, style)
