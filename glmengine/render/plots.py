"""Vega-Lite specs with their data inside. Each has a bounded size, whatever the number of rows.

Callers' text goes only into data and titles, never into a field's name or an expression.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from glmengine.analyses.curves import EffectCurve
from glmengine.analyses.evaluation import Evaluation
from glmengine.analyses.residual_shape import ResidualShape
from glmengine.design.encoding import INTERCEPT
from glmengine.links import Link
from glmengine.model import Model
from glmengine.numerics import UNIT

Chart = dict[str, Any]
MOST_LABELS = 60
_INK, _ACCENT, _GUIDE = "#31688e", "#d1495b", "#8a8f98"
_DASHED = {"color": _GUIDE, "strokeDash": [4, 4], "strokeWidth": 1}
_BY_LINK = {"color": {"field": "link", "type": "nominal", "sort": None}, "strokeDash": {"field": "link", "sort": None}}


def link_plot(links: Sequence[Link]) -> Chart:
    """The mean against the linear predictor, under each link."""
    are_binary = all(link.mean_range == UNIT for link in links)
    eta, rows = np.linspace(-5, 5, 201) if are_binary else np.linspace(-3, 3, 241), []
    for link in links:
        with np.errstate(all="ignore"):
            mean, (lower, upper) = link.inverse(eta).value, link.ends()
        shown = (eta > lower.eta) & (eta < upper.eta) & (np.abs(mean) <= 6)
        rows += _rows(link=[link.name] * len(eta), eta=eta, mean=np.where(shown, mean, np.nan))
    encoding = {"x": _number("eta", "Linear predictor"), "y": _number("mean", "Mean"), **_BY_LINK}
    return _chart("Link functions", "", [_layer(rows, {"type": "line"}, encoding)])


def coefficient_plot(model: Model) -> Chart:
    """Estimates with their intervals; as ratios on a logarithmic axis under a logit or log link."""
    terms = [c for c in model.coefficients() if c.term != INTERCEPT] or model.coefficients()
    estimated = [c for c in terms if c.status == "estimated"]
    strongest = np.argsort([-abs(c.statistic or c.estimate or 0) for c in estimated])[:MOST_LABELS]
    shown = [estimated[place] for place in np.sort(strongest)]
    ratios = [c.ratio for c in shown if c.ratio and c.ratio.estimate and c.ratio.lower != 0]
    as_ratios = bool(shown) and len(ratios) == len(shown)
    rows = [
        {"name": c.name, "estimate": _short(v.estimate), "lower": _short(v.lower), "upper": _short(v.upper)}
        for c, v in zip(shown, ratios if as_ratios else shown, strict=True)
    ]
    title = ratios[0].label.replace("_", " ").capitalize() if as_ratios else f"Estimate ({model.spec.link} scale)"
    x = _number("estimate", title, **({"type": "log", "nice": False, "padding": 12} if as_ratios else {}))
    y = {"field": "name", "type": "nominal", "sort": None, "axis": {"title": None}}
    layers = [
        _layer(rows, {"type": "point", "filled": True, "size": 50, "color": _INK, "opacity": 1}, {"x": x, "y": y}),
        _layer(rows, {"type": "rule", "color": _INK}, {"x": x | {"field": "lower"}, "x2": {"field": "upper"}, "y": y}),
        _layer([{"estimate": int(as_ratios)}], {"type": "rule", **_DASHED}, {"x": x}),
    ]
    left_out = f"; the {len(shown)} strongest of {len(terms)}" if len(estimated) > MOST_LABELS else ""
    left_out += f"; {len(terms) - len(estimated)} aliased or infinite" if len(estimated) < len(terms) else ""
    return _chart("Coefficients", _intervals(model) + left_out, layers, height=max(60, 20 * len(rows)))


def effect_plot(model: Model, curve: EffectCurve) -> Chart:
    rows, x, note = _curve_rows(curve), _curve_axis(curve), _levels_note(curve)
    y = _number("mean", _mean_title(model))
    band = {"x": x, "y": y | {"field": "lower"}, "y2": {"field": "upper"}}
    spread: Chart = {"type": "area", "opacity": 0.2}
    centre: Chart = {"type": "line"}
    if curve.type == "text":
        spread, centre = {"type": "rule"}, {"type": "point", "filled": True, "size": 60, "opacity": 1}
    layers = [_layer(rows, centre | {"color": _INK}, {"x": x, "y": y}), _layer(rows, spread | {"color": _INK}, band)]
    return _chart(f"Effect of {curve.variable}", f"Averaged over the fitted rows; {_intervals(model)}{note}", layers)


def link_comparison_plot(model: Model, curves: Mapping[str, EffectCurve]) -> Chart:
    """One variable's effect under each link, with the band of the first link, whose model is given."""
    best, curve = next(iter(curves.items()))
    x, y = _curve_axis(curve), _number("mean", _mean_title(model))
    rows = [row | {"link": link} for link, one in curves.items() for row in _curve_rows(one)]
    band: Chart = {"type": "rule", "strokeWidth": 12} if curve.type == "text" else {"type": "area"}
    bounds = {"x": x, "y": y | {"field": "lower"}, "y2": {"field": "upper"}}
    lines = _layer(rows, {"type": "line"}, {"x": x, "y": y, **_BY_LINK})
    if curve.type == "text":
        lines = _layer(
            rows,
            {"type": "point", "size": 70},
            {"x": x, "y": y, "color": _BY_LINK["color"], "shape": _BY_LINK["strokeDash"]},
        )
    layers = [_layer(_curve_rows(curve), band | {"color": _GUIDE, "opacity": 0.25}, bounds), lines]
    note = f"Best link first; {_intervals(model)} under {best}{_levels_note(curve)}"
    return _chart(f"Effect of {curve.variable} under each link", note, layers)


def residual_plot(shape: ResidualShape) -> Chart:
    (row, fitted, residual), (centre, mean, error) = shape.points, shape.trend
    is_skewed = fitted.min() > 0 and fitted.max() > max(1, 50 * fitted.min())
    x = _number("fitted", "Fitted mean", **({"type": "log", "nice": False} if is_skewed else {}))
    y = _number("residual", f"{shape.kind.capitalize()} residual")
    points = _rows(row=row.astype(int).tolist(), fitted=fitted, residual=residual)
    trend = _rows(fitted=centre, residual=mean, lower=mean - 2 * error, upper=mean + 2 * error)
    tooltip = [{"field": name} for name in ("row", "fitted", "residual")]
    dot = {"type": "circle", "size": 18 if len(row) > 200 else 40, "opacity": 0.45, "color": _INK}
    band = {"x": x, "y": y | {"field": "lower"}, "y2": {"field": "upper"}}
    layers = [
        _layer([{"residual": 0}], {"type": "rule", **_DASHED}, {"y": y}),
        _layer(points, dot, {"x": x, "y": y, "tooltip": tooltip}),
        _layer(trend, {"type": "area", "color": _ACCENT, "opacity": 0.2}, band),
        _layer(trend, {"type": "line", "color": _ACCENT}, {"x": x, "y": y}),
    ]
    note = "The line averages all rows"
    if len(row) < shape.n_rows:
        note = f"{len(row):,} rows shown, with the largest residuals; {note.lower()}"
    return _chart("Residuals against fitted means", note, layers)


def qq_plot(shape: ResidualShape) -> Chart:
    normal, actual = shape.quantiles
    line = normal[[0, -1]]
    if shape.kind == "Pearson":  # Their scale is arbitrary, so the line goes through the quartiles.
        low, high = np.interp([-0.6745, 0.6745], normal, actual)
        line = (low + high) / 2 + line * (high - low) / 1.349
    encoding = {
        "x": _number("normal", "Normal quantile"),
        "y": _number("residual", f"{shape.kind.capitalize()} residual"),
    }
    layers = [
        _layer(_rows(normal=normal[[0, -1]], residual=line), {"type": "line", **_DASHED}, encoding),
        _layer(_rows(normal=normal, residual=actual), {"type": "circle", "size": 22, "color": _INK}, encoding),
    ]
    note = "If the model is right, the points follow the line"
    if shape.kind != "quantile":
        note = "The family has no distribution, so these need not be normal"
    return _chart("Normal Q-Q plot", note, layers)


def calibration_plot(evaluation: Evaluation) -> Chart:
    bands = evaluation.calibration
    expected, actual, error = np.array([(b.expected_mean, b.actual_mean, b.std_error) for b in bands], float).T
    rows = _rows(expected=expected, actual=actual, lower=expected - 1.96 * error, upper=expected + 1.96 * error)
    x, y = _number("expected", "Predicted mean"), _number("actual", "Actual mean")
    chance = {"x": x, "y": y | {"field": "lower"}, "y2": {"field": "upper"}}
    layers = [
        _layer(rows, {"type": "area", "color": _GUIDE, "opacity": 0.2}, chance),
        _layer(rows, {"type": "line", **_DASHED}, {"x": x, "y": y | {"field": "expected"}}),
        _layer(rows, {"type": "point", "filled": True, "size": 60, "color": _INK, "opacity": 1}, {"x": x, "y": y}),
    ]
    note = f"{evaluation.n_obs:,} observations in {len(bands)} bands; chance keeps 95% of points in the shaded strip"
    return _chart("Calibration", note, layers)


def _chart(title: str, subtitle: str, layers: list[Chart], height: int = 300) -> Chart:
    return {
        "$schema": "https://vega.github.io/schema/vega-lite/v6.json",
        "title": {"text": title, "subtitle": subtitle, "anchor": "start", "subtitleColor": "#666"},
        "width": 480,
        "height": height,
        "layer": layers,
        "config": {"view": {"stroke": None}, "axis": {"gridColor": "#8884", "labelLimit": 220, "tickCount": 7}},
    }


def _layer(rows: Sequence[Chart], mark: Chart, encoding: Chart) -> Chart:
    return {"data": {"values": rows}, "mark": mark | {"tooltip": mark["type"] != "area"}, "encoding": encoding}


def _number(field: str, title: str, **scale: Any) -> Chart:
    return {"field": field, "type": "quantitative", "axis": {"title": title}, "scale": {"zero": False} | scale}


def _rows(**columns: Iterable[Any]) -> list[Chart]:
    return [dict(zip(columns, map(_short, row), strict=True)) for row in zip(*columns.values(), strict=True)]


def _short(value: Any) -> Any:
    """Eight digits are more than a screen shows, and keep a spec small."""
    if not isinstance(value, float):
        return value
    return float(f"{value:.8g}") if math.isfinite(value) else None


def _curve_rows(curve: EffectCurve) -> list[Chart]:
    points = curve.points[:MOST_LABELS] if curve.type == "text" else curve.points
    unit = 86_400_000 if curve.type == "date" else 1  # Vega counts time in milliseconds.
    return [
        {"value": p.level if curve.type == "text" else (p.value or 0) * unit}
        | {name: _short(getattr(p, name)) for name in ("mean", "lower", "upper")}
        for p in points
    ]


def _curve_axis(curve: EffectCurve) -> Chart:
    if curve.type == "text":
        angle = 0 if sum(len(point.level or "") + 2 for point in curve.points) < 70 else -60
        return {
            "field": "value",
            "type": "nominal",
            "sort": None,
            "axis": {"title": curve.variable, "labelAngle": angle},
        }
    if curve.type == "date":
        return {"field": "value", "type": "temporal", "scale": {"type": "utc"}, "axis": {"title": curve.variable}}
    return _number("value", curve.variable, nice=False, type=curve.spacing)


def _levels_note(curve: EffectCurve) -> str:
    is_cut = curve.type == "text" and len(curve.points) > MOST_LABELS
    return f"; the first {MOST_LABELS} of {len(curve.points)} levels" if is_cut else ""


def _mean_title(model: Model) -> str:
    return "Probability" if model.likelihood.family.counts_successes else "Mean response"


def _intervals(model: Model) -> str:
    return f"{100 * model.spec.confidence_level:.4g}% intervals" if model.covariance else "no intervals"
