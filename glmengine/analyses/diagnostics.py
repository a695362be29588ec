"""Checks of a fit, each with a sentence on what it means for this model."""

import math
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct
from scipy import special

from glmengine.analyses.collinearity import Inflation, inflations
from glmengine.analyses.fitted import fitted_predictor, limiting_mean, training_blocks, unscaled_covariance
from glmengine.analyses.link_test import link_test
from glmengine.analyses.residuals import RowFit
from glmengine.analyses.tally import Tally
from glmengine.covariance import Covariance
from glmengine.design.blocks import Block
from glmengine.executors import Shards
from glmengine.formula.functions import columns_of
from glmengine.model import Model
from glmengine.numerics import Array, finite_or_none, per_row
from glmengine.runtime import DEFAULT_RUNTIME, Runtime
from glmengine.table import Table

Finding = Literal["ok", "warning", "not_applicable"]
FitTest = Literal["deviance", "hosmer_lemeshow", "link"]
_TEST_NAMES = {"deviance": "deviance", "hosmer_lemeshow": "Hosmer–Lemeshow", "link": "link"}
SIGNIFICANT = 0.05
NOTABLE_DISPERSION = 1.1
NOTABLE_INFLATION = math.sqrt(5)  # For one coefficient, the usual VIF of 5.


class Overdispersion(Struct, frozen=True):
    finding: Finding
    message: str
    ratio: float | None = None
    """Pearson's chi-square ÷ the residual degrees of freedom."""
    p_value: float | None = None
    """One-sided, from Farrington's form of that statistic, which holds for small counts too."""


class Collinearity(Struct, frozen=True):
    finding: Finding
    message: str
    terms: list[Inflation] = []


class GoodnessOfFit(Struct, frozen=True):
    finding: Finding
    message: str
    deviance_explained: float | None
    test: FitTest | None = None
    """The first of these whose theory holds for this model and these rows."""
    statistic: float | None = None
    df: int | None = None
    p_value: float | None = None


class Diagnostics(Struct, frozen=True):
    overdispersion: Overdispersion
    collinearity: Collinearity
    goodness_of_fit: GoodnessOfFit


def diagnose(model: Model, table: Table, runtime: Runtime = DEFAULT_RUNTIME) -> Diagnostics:
    with runtime.start(table) as run:
        blocks = training_blocks(run, model)
        unscaled = unscaled_covariance(run, model, blocks, for_leverage=True)
        sums = _Sums(*blocks.reduce(lambda block: _sums(model, block)))
        return Diagnostics(
            _overdispersion(model, sums),
            _collinearity(model, blocks, unscaled),
            _goodness_of_fit(model, blocks, unscaled, sums),
        )


class _Sums(NamedTuple):
    """Over the observations that are not separated."""

    n_obs: float
    pearson: float
    farrington: float
    spread: float
    """Half the variance of Farrington's statistic."""
    deviance_bias: float
    """About how far small counts raise the deviance's mean above its degrees of freedom."""
    sparse: float
    """How many are all but certain, which lowers it."""


def _sums(model: Model, block: Block) -> Array:
    fit, family = RowFit.of(model, block), model.likelihood.family
    mean, squares = fit.mean, np.square(fit.pearson)
    # Differences give V′ and V″ exactly, as every family of fixed dispersion has a quadratic variance function.
    below, variance, above = (family.variance(mean + step) for step in (-1, 0, 1))
    linear = np.where(variance > 0, (above - below) / 2 * (block.response.y - mean) / variance, 0.0)
    spread = 1 + (above - 2 * variance + below) / (2 * fit.precision)
    sparse = variance * fit.precision < 0.5
    bias = np.where(sparse, 0, np.minimum(0.2, 1 / (6 * variance * fit.precision)))
    rows = np.array([np.ones(len(mean)), squares, squares - linear, spread, bias, sparse])
    return np.asarray(np.where(np.isfinite(fit.eta), rows * block.response.frequency, 0.0).sum(axis=1))


def _free_df(model: Model, sums: _Sums) -> int:
    """Residual degrees of freedom, leaving out separated rows and the coefficients that they use up."""
    infinite = len(model.divergence.cone.interior) if model.divergence else 0
    return round(sums.n_obs - model.statistics.rank + infinite)


def _overdispersion(model: Model, sums: _Sums) -> Overdispersion:
    spec, family, df = model.spec, model.likelihood.family, _free_df(model, sums)
    if df <= 0:
        return Overdispersion("not_applicable", "The model has a coefficient for every row, so no variation is left.")
    ratio, reason = finite_or_none(sums.pearson / df), None
    if family.estimates_dispersion:
        reason = f"The {family.name} family estimates its dispersion, and the standard errors allow for it."
    elif spec.family == "negative_binomial" and "theta" not in spec.family_options:
        reason = "Theta was estimated from the spread of the counts, and the standard errors allow for it."
    elif spec.sampling_weights or spec.penalty:
        reason = f"The test does not hold with {'a penalty' if spec.penalty else 'sampling weights'}."
    elif sums.spread < 1e-6 * sums.n_obs or model.event_level is not None:
        reason = "The variance of a two-valued response is fixed by its mean, so it cannot be overdispersed."
    if reason or ratio is None:
        return Overdispersion("not_applicable", reason or "A response lies where the model allows no variation.", ratio)
    shape = df * sums.n_obs / sums.spread  # The chi-square with the statistic's mean and variance.
    p_value = float(special.chdtrc(shape, max(sums.farrington, 0) / df * shape))
    found = f"The responses vary {ratio:.2f} times as much as the {family.name} family expects ({_p_text(p_value)})"
    if p_value >= SIGNIFICANT or ratio < NOTABLE_DISPERSION:
        message = f"{found}, which is no sign of overdispersion that matters."
        if ratio < 0.8:
            message += " The standard errors are, if anything, too large."
        return Overdispersion("ok", message, ratio, p_value)
    cure = "quasibinomial" if family.counts_successes else "quasipoisson or negative_binomial"
    if spec.covariance == "model":
        effect = f"so standard errors should be about {math.sqrt(ratio):.2f} times as large"
        effect += f". Use {cure}, or covariance 'HC3'"
    else:
        effect = "which the robust standard errors allow for, though AIC and prediction intervals do not"
    return Overdispersion("warning", f"{found}, {effect}.", ratio, p_value)


def _collinearity(model: Model, blocks: Shards[Block], unscaled: Covariance | None) -> Collinearity:
    if unscaled is None:
        return Collinearity("not_applicable", "A penalty holds overlapping terms in check, so there is no inflation.")
    terms = inflations(model, blocks, unscaled)
    if model.aliasing:
        message = "Some columns depend exactly on earlier ones, and are aliased. These figures are for the others."
        return Collinearity("warning", message, terms)
    if len(terms) < 2:
        return Collinearity("not_applicable", "With fewer than two terms there is nothing to overlap.", terms)
    worst = max(terms, key=lambda term: term.error_inflation or math.inf)
    factor = worst.error_inflation or math.inf
    if factor < NOTABLE_INFLATION:
        message = (
            f"The terms overlap little: the most that it widens an interval is {factor:.2f} times, for {worst.term}."
        )
        return Collinearity("ok", message, terms)
    times = f"{factor:.3g} times" if worst.error_inflation else "very many times"
    message = f"{worst.term} overlaps other terms, which makes its intervals {times} as wide. Predictions are unharmed."
    if _shares_columns(model):
        message += " Powers and interactions overlap their own parts by design, which centring lessens."
    return Collinearity("warning", message, terms)


def _shares_columns(model: Model) -> bool:
    nodes = model.design.nodes
    uses = [name for term in model.encoding.terms for k, _ in term.parts for name in set(columns_of(nodes[k]))]
    return len(set(uses)) < len(uses)


def _goodness_of_fit(model: Model, blocks: Shards[Block], unscaled: Covariance | None, sums: _Sums) -> GoodnessOfFit:
    spec, statistics, family = model.spec, model.statistics, model.likelihood.family
    explained = 1 - statistics.deviance / statistics.null_deviance if statistics.null_deviance else None
    share = "" if explained is None else f" The terms explain {explained:.1%} of the null deviance."

    def judged(test: FitTest, statistic: float, df: int, doubt: str, p_value: float | None = None) -> GoodnessOfFit:
        p_value = float(special.chdtrc(df, statistic)) if p_value is None else p_value
        found = doubt if p_value < SIGNIFICANT else f"The {_TEST_NAMES[test]} test finds no lack of fit"
        finding: Finding = "warning" if p_value < SIGNIFICANT else "ok"
        return GoodnessOfFit(finding, f"{found} ({_p_text(p_value)}).{share}", explained, test, statistic, df, p_value)

    trusted = not (family.estimates_dispersion or spec.covariance != "model" or spec.sampling_weights or spec.penalty)
    df = _free_df(model, sums)
    is_chi_square = df > 0 and sums.deviance_bias < 0.2 * math.sqrt(2 * df) and sums.sparse <= sums.n_obs / 3
    if trusted and is_chi_square and statistics.theta is None and model.event_level is None:
        doubt = "The deviance is too large for chance: a term is missing, the link is wrong, or the counts overdisperse"
        return judged("deviance", statistics.deviance, df, doubt)
    if trusted and family.counts_successes and (banded := _hosmer_lemeshow(model, blocks)):
        doubt = "In some bands of predicted probability the events are too many or too few; try curves or another link"
        return judged("hosmer_lemeshow", *banded, doubt)
    if bend := link_test(model, blocks, unscaled):
        doubt = "The response bends away from the linear predictor; try another link, curves or interactions"
        return judged("link", bend.statistic**2, 1, doubt, bend.p_value)
    return GoodnessOfFit("not_applicable", f"No test of fit holds for this model.{share}", explained)


def _hosmer_lemeshow(model: Model, blocks: Shards[Block]) -> tuple[float, int] | None:
    """None if there are too few distinct probabilities to band."""

    def by_probability(block: Block) -> Tally:
        (y, weight, *_), mean = block.response, limiting_mean(model.likelihood, fitted_predictor(model, block)).value
        return Tally.of(mean, per_row(weight, len(y)), weight * y, weight * mean)

    tally = blocks.reduce(by_probability)
    trials, actual, expected = tally.bands(10).sums
    if len(trials) < 3 or len(tally.lower) <= model.statistics.rank:
        return None
    variance = expected * (1 - expected / trials)
    return float(np.sum(np.square(actual - expected) / variance, where=variance > 0)), len(trials) - 2


def _p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
