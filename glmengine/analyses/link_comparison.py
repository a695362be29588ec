"""One model under every link that suits it, and a verdict on whether the choice matters."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct, structs

from glmengine import passes
from glmengine.analyses.fitted import (
    fitted_predictor,
    limiting_mean,
    population_weights,
    training_blocks,
    unscaled_covariance,
)
from glmengine.analyses.link_test import link_test
from glmengine.analyses.link_verdict import (
    PLAUSIBLE_AIC,
    SIGNIFICANT,
    CoefficientAcrossLinks,
    Gaps,
    LinkFit,
    UnderLink,
    judge_links,
)
from glmengine.analyses.model_comparison import akaike_weights
from glmengine.analyses.predict import STATUSES, predict
from glmengine.design.blocks import Block
from glmengine.design.encoding import INTERCEPT
from glmengine.errors import GlmError, Notice
from glmengine.executors import Shards
from glmengine.families import make_family
from glmengine.links import LINKS
from glmengine.model import Model
from glmengine.numerics import Array, Mask, finite_or_none, larger, per_row
from glmengine.options import choose
from glmengine.passes import Totals
from glmengine.runtime import DEFAULT_RUNTIME, Runtime
from glmengine.spec import Spec
from glmengine.table import Table

MOST_PREDICTIONS = 10_000

Fits = Mapping[str, Model | GlmError]


class FailedLink(Struct, frozen=True):
    link: str
    code: str
    detail: str


class LinkPrediction(Struct, frozen=True):
    link: str
    mean: Array
    lower: Array
    upper: Array
    status: list[str]


class LinkComparison(Struct, frozen=True):
    verdict: Literal["robust", "fragile"]
    reasons: list[str]
    reference_link: str
    """The canonical link if it was fitted, else the family's default, else the best."""
    fits: list[LinkFit]
    """Best first."""
    failed: list[FailedLink]
    gaps: Gaps
    """Among the plausible links."""
    coefficients: list[CoefficientAcrossLinks]
    predictions: list[LinkPrediction] | None
    """At the rows of `predict_at`, with confidence bounds."""
    warnings: list[Notice]


def fit_links(spec: Spec, links: Sequence[str] | None, fit: Callable[[Spec], Model]) -> Fits:
    """By default, every link that suits the family and needs no options, and the request's own."""
    family = make_family(spec.family, spec.family_options)
    if spec.penalty:
        detail = "A penalty shrinks each link's coefficients differently, so links cannot be compared under one."
        raise GlmError("invalid_request", detail, field="penalty")
    if links is None:
        fields = {name: set(LINKS[name].__struct_fields__) for name in family.links}
        links = [name for name, own in fields.items() if not own or own & spec.link_options.keys()]
    options = share_options([*links, *filter(None, [spec.link])], spec.link_options)
    if len(options) < 2:
        raise GlmError("invalid_request", "Name at least two links to compare.", field="links")
    fits: dict[str, Model | GlmError] = {}
    for name, own in options.items():
        try:
            fits[name] = fit(structs.replace(spec, link=name, link_options=own))
        except GlmError as error:
            fits[name] = error
    errors = {name: outcome for name, outcome in fits.items() if isinstance(outcome, GlmError)}
    if len(errors) == len(fits):
        raise errors.get(family.default_link) or next(iter(errors.values()))
    return fits


def share_options(links: Sequence[str], options: Mapping[str, object]) -> dict[str, dict[str, object]]:
    """For each link, those of the options that are its own."""
    fields = {link: choose(LINKS, link, "link").__struct_fields__ for link in links}
    if unused := options.keys() - {field for own in fields.values() for field in own}:
        raise GlmError("invalid_request", f"None of these links takes {min(unused)}.", field="link_options")
    return {link: {name: value for name, value in options.items() if name in own} for link, own in fields.items()}


def compare_links(
    fits: Fits,
    table: Table,
    predict_at: Table | None = None,
    model_ids: Mapping[str, str] | None = None,
    runtime: Runtime = DEFAULT_RUNTIME,
) -> LinkComparison:
    """`fits` are from `fit_links`, on this table."""
    if predict_at is not None and predict_at.n_rows > MOST_PREDICTIONS:
        raise GlmError("too_large", f"predict_at may have {MOST_PREDICTIONS} rows.", field="predict_at")
    models = best_first(fits)
    best = next(iter(models.values()))
    family, predictions = best.likelihood.family, None
    reference = next(link for link in (family.canonical_link or "", family.default_link, *models) if link in models)
    if predict_at is not None:
        predictions = [_predicted(link, model, predict_at, runtime) for link, model in models.items()]
    with runtime.start(table) as run:
        run.report("comparing")
        blocks = training_blocks(run, best)
        totals = blocks.reduce(passes.totals, Totals.merge)
        deltas, typical = _behind(list(models.values()), totals), totals.y_size / totals.weight
        plausible, weights = deltas <= PLAUSIBLE_AIC, akaike_weights(deltas)
        *gaps, overall = _gaps(list(models.values()), plausible, blocks, typical)
        coefficients = _coefficients(models, reference)
        rows = [
            LinkFit(
                link=link,
                model_id=(model_ids or {}).get(link),
                deviance=model.statistics.deviance,
                aic=model.statistics.aic,
                delta_aic=finite_or_none(deltas[k]),
                weight=finite_or_none(weights[k]),
                plausible=bool(plausible[k]),
                coefficient_ratio=_median_ratio(coefficients, k),
                gaps=gaps[k],
                link_test=link_test(model, blocks, unscaled_covariance(run, model, blocks)),
                warnings=list(model.warnings),
            )
            for k, (link, model) in enumerate(models.items())
        ]
        asked = _spread(best, np.array([p.mean for p in predictions])[plausible], typical) if predictions else 0.0
    doubts, findings = judge_links(rows, coefficients, overall, np.fmax.reduce(asked, initial=0.0), family)
    failed = [FailedLink(link, error.code, error.detail) for link, error in fits.items() if isinstance(error, GlmError)]
    verdict: Literal["robust", "fragile"] = "fragile" if doubts else "robust"
    warnings = list(_warnings(best))
    return LinkComparison(
        verdict, doubts + findings, reference, rows, failed, overall, coefficients, predictions, warnings
    )


def best_first(fits: Fits) -> dict[str, Model]:
    """The links that could be fitted, by AIC, or by deviance if some have none."""
    models = {link: model for link, model in fits.items() if isinstance(model, Model)}
    losses = dict(zip(models, _losses(list(models.values()))[0].tolist(), strict=True))
    return {link: models[link] for link in sorted(models, key=losses.__getitem__)}


def _losses(models: list[Model]) -> tuple[Array, bool]:
    aics, deviances = np.array([(model.statistics.aic, model.statistics.deviance) for model in models], float).T
    return (deviances, False) if np.isnan(aics).any() else (aics, True)


def _behind(models: list[Model], totals: Totals) -> Array:
    """How far each lies behind the first, on AIC's scale."""
    (losses, by_aic), best = _losses(models), models[0]
    scale = 1.0 if by_aic else best.statistics.dispersion or 0.0
    if best.spec.sampling_weights and not best.likelihood.family.estimates_dispersion:
        scale = totals.weight / totals.n_obs  # As if the weights averaged 1.
    return np.where(losses > losses[0] + 1e-10 * abs(losses[0]), (losses - losses[0]) / scale, 0.0)


def _spread(best: Model, means: Array, typical: float) -> Array:
    """For each row, the range of some links' means, the best's first. A share is of at least a typical response."""
    spread = np.fmax.reduce(means) - np.fmin.reduce(means)
    return np.asarray(spread if best.likelihood.family.counts_successes else spread / np.fmax(abs(means[0]), typical))


def _gaps(models: list[Model], plausible: Mask, blocks: Shards[Block], typical: float) -> list[Gaps]:
    """Each link's from the best, and then those among all the plausible links."""

    def summary(block: Block) -> tuple[Array, Array, float]:
        means = np.array([limiting_mean(model.likelihood, fitted_predictor(model, block)).value for model in models])
        groups = [*(means[[0, k]] for k in range(len(models))), means[plausible]]
        spreads = np.array([_spread(models[0], group, typical) for group in groups])
        weights = per_row(population_weights(models[0], block), block.frame.n_rows)
        return spreads.max(axis=1, initial=0), spreads @ weights, float(weights.sum())

    largest, sums, weight = blocks.reduce(summary, lambda a, b: (larger(a[0], b[0]), a[1] + b[1], a[2] + b[2]))
    return [Gaps(finite_or_none(most), finite_or_none(mean)) for most, mean in zip(largest, sums / weight, strict=True)]


def _coefficients(models: dict[str, Model], reference: str) -> list[CoefficientAcrossLinks]:
    columns = []
    for link, model in models.items():
        rises = -1 if (model.likelihood.link.power or 0) < 0 else 1  # Under a negative power, the mean falls with η.
        ratios = models[reference].estimates / model.estimates
        ratios[~np.isfinite(model.estimates)] = np.nan
        column = []
        for c, ratio in zip(model.coefficients(), ratios.tolist(), strict=True):
            sign = c.direction if c.estimate is None else int(np.sign(c.estimate))
            significant = None if c.p_value is None else c.p_value < SIGNIFICANT
            on_mean = sign and sign * rises
            column.append(UnderLink(link, c.estimate, on_mean, c.p_value, significant, finite_or_none(ratio)))
        columns.append(column)
    names = models[reference].encoding.names()
    return [CoefficientAcrossLinks(name, term, links) for (name, term), *links in zip(names, *columns, strict=True)]


def _median_ratio(coefficients: list[CoefficientAcrossLinks], k: int) -> float | None:
    ratios = [ratio for c in coefficients if c.term != INTERCEPT and (ratio := c.links[k].ratio) is not None]
    return float(np.median(ratios)) if ratios else None


def _predicted(link: str, model: Model, rows: Table, runtime: Runtime) -> LinkPrediction:
    found = predict(model, rows, "confidence", model.spec.confidence_level, runtime=runtime)
    assert found.lower is not None and found.upper is not None
    return LinkPrediction(link, found.mean, found.lower, found.upper, [STATUSES[code] for code in found.status])


def _warnings(best: Model) -> Iterator[Notice]:
    if best.encoding.offsets:
        yield Notice("offset", "An offset is added on each link's own scale, so it means something else under each.")
    if best.spec.covariance != "model":
        yield Notice("ranking_approximate", "The ranking treats the rows as independent, with the family's variance.")
