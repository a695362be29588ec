"""Models of the same responses, side by side: AIC, BIC, and likelihood-ratio tests between nested ones."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec import Struct
from scipy import special

from glmengine.analyses.fitted import fitted_predictor, free_directions, training_blocks, unscaled_covariance
from glmengine.analyses.hypothesis import Test, judge, name_of_test
from glmengine.analyses.laws import shape_of
from glmengine.design.blocks import Block
from glmengine.errors import GlmError, Notice
from glmengine.families import Response, make_family
from glmengine.likelihood import Likelihood
from glmengine.links import make_link
from glmengine.model import Model
from glmengine.numerics import Array, Values, finite_or_none, scaled
from glmengine.runtime import DEFAULT_RUNTIME, Runtime
from glmengine.solvers.maximise import maximise
from glmengine.solvers.problem import Problem
from glmengine.table import Table

MOST_MODELS = 50


class NestedTest(Struct, frozen=True):
    test: Test
    df: int
    statistic: float
    p_value: float


class ComparedModel(Struct, frozen=True):
    model: str
    formula: str
    family: str
    link: str
    df_residual: float
    deviance: float
    log_likelihood: float | None
    aic: float | None
    bic: float | None
    delta_aic: float | None
    """How far it lies above the least."""
    delta_bic: float | None
    aic_weight: float | None
    """Akaike's weight: its share of the evidence among these models."""
    against_previous: NestedTest | None
    """The likelihood-ratio test against the model before it, if one of the two contains the other."""


class ModelComparison(Struct, frozen=True):
    models: list[ComparedModel]
    """In the order given."""
    warnings: list[Notice]


class Fitted(NamedTuple):
    name: str
    model: Model
    table: Table


def compare_models(fits: Sequence[Fitted], runtime: Runtime = DEFAULT_RUNTIME) -> ModelComparison:
    if not 2 <= len(fits) <= MOST_MODELS:
        raise GlmError("invalid_request", f"Compare from 2 to {MOST_MODELS} models.", field="models")
    _check_comparable(fits, runtime)
    models, warnings = [fit.model for fit in fits], []
    aics, bics = np.array([(model.statistics.aic, model.statistics.bic) for model in models], float).T
    if reason := _why_no_ranking(models):
        warnings.append(Notice("no_ranking", f"The models are not ranked by AIC or BIC, because {reason}."))
        aics = bics = np.full(len(models), np.nan)
    fullest, compared = min(models, key=lambda model: model.statistics.df_residual), []
    for k, (name, model, _) in enumerate(fits):
        test = _nested_test(fits[k - 1], fits[k], fullest, runtime) if k else None
        if isinstance(test, str):
            warnings.append(Notice("no_test", f"Models {k} and {k + 1} have no likelihood-ratio test, because {test}."))
        spec, statistics = model.spec, model.statistics
        row = ComparedModel(
            model=name,
            formula=spec.formula,
            family=spec.family,
            link=str(spec.link),
            df_residual=statistics.df_residual,
            deviance=statistics.deviance,
            log_likelihood=statistics.log_likelihood,
            aic=statistics.aic,
            bic=statistics.bic,
            delta_aic=finite_or_none(aics[k] - aics.min()),
            delta_bic=finite_or_none(bics[k] - bics.min()),
            aic_weight=finite_or_none(akaike_weights(aics)[k]),
            against_previous=None if isinstance(test, str) else test,
        )
        compared.append(row)
    return ModelComparison(compared, warnings)


def akaike_weights(aics: Array) -> Array:
    weights = np.exp((aics.min() - aics) / 2)
    return np.asarray(weights / weights.sum())


def _check_comparable(fits: Sequence[Fitted], runtime: Runtime) -> None:
    marks = []
    for place, (_, model, table) in enumerate(fits, 1):
        if model.spec.penalty or model.spec.method != "ml":
            kind = "a penalty" if model.spec.penalty else "method 'firth'"
            detail = f"Model {place} has {kind}, so its likelihood is not at its maximum. Evaluate it on held-out rows."
            raise GlmError("not_comparable", detail, field="models")
        with runtime.start(table) as run:
            marks.append(training_blocks(run, model).reduce(_fingerprints))
        if differing := [what for what, a, b in zip(_MARKED, marks[0], marks[-1], strict=True) if (a - b) % 2**64]:
            sizes = f"{fits[0].model.statistics.n_obs} and {model.statistics.n_obs} observations"
            detail = f"Models 1 and {place} were fitted to different {differing[0]} ({sizes})."
            cure = "Give both the same response, weights and filter, and filter out rows that either drops as missing."
            raise GlmError("not_comparable", f"{detail} {cure}", field="models")


_MARKED = ("rows", "responses", "weights")


def _fingerprints(block: Block) -> tuple[int, ...]:
    """Sums of hashes, so that they do not depend on where the blocks end. The last bits are rounded away."""
    rows = pd.util.hash_array(block.frame.row_numbers())

    def mark(values: Values) -> int:
        bits = (np.ones(len(rows)) * values + 0.0).view(np.uint64)
        return int(pd.util.hash_array(rows ^ ((bits + np.uint64(2**7)) >> np.uint64(8))).sum())

    return int(rows.sum()), mark(block.response.y), mark(block.response.weight)


def _why_no_ranking(models: list[Model]) -> str | None:
    if any(model.statistics.aic is None for model in models):
        return "some have no likelihood"
    shapes = [shape_of(model.likelihood.family) for model in models]
    if len({shape.counts for shape in shapes if shape}) > 1:
        return "some likelihoods are probabilities of counts and others are densities"
    return None


def _nested_test(one: Fitted, other: Fitted, fullest: Model, runtime: Runtime) -> NestedTest | str:
    """The test, or why there is none."""
    small, large = sorted((one, other), key=lambda fit: _n_parameters(fit.model))
    a, b = small.model, large.model
    if any(model.spec.covariance != "model" or model.spec.sampling_weights for model in (a, b)):
        return "robust covariance or sampling weights say that the likelihood is not to be trusted; use a Wald test"
    adds_theta = a.spec.family == "poisson" and b.spec.family == "negative_binomial" and not b.spec.family_options
    df = _n_parameters(b) - _n_parameters(a)
    if a.likelihood.link != b.likelihood.link or not (adds_theta or _family(a) == _family(b)):
        return "their families or links differ"
    if not (df and _contains(large, a, runtime)):
        return "neither is a restriction of the other"
    if b.fitted_options == a.fitted_options and b.fitted_family == a.fitted_family:
        alike = (fullest.likelihood.family, fullest.likelihood.link) == (b.likelihood.family, b.likelihood.link)
        source = fullest if alike else b  # As in R, the fullest gives the scale.
        if not source.statistics.dispersion:
            return "the larger leaves no residual variation"
        drop = (a.statistics.deviance - b.statistics.deviance) / source.statistics.dispersion
        df_residual = source.reference.df
    elif a.statistics.log_likelihood is None or b.statistics.log_likelihood is None:
        return "they have no likelihood"
    else:
        drop, df_residual = 2 * (b.statistics.log_likelihood - a.statistics.log_likelihood), None
    statistic, p_value = judge(max(drop, 0.0), df, df_residual)
    if adds_theta:  # The Poisson lies on the edge of θ's range, so half the time θ adds nothing.
        p_value = (p_value + (float(special.chdtrc(df - 1, statistic)) if df > 1 else statistic == 0)) / 2
    return NestedTest(name_of_test(df_residual), df, statistic, p_value)


def _family(model: Model) -> object:
    return model.spec.family, model.spec.family_options


def _n_parameters(model: Model) -> int:
    unknown = make_family(model.spec.family, model.spec.family_options).unknown_option
    return model.statistics.rank + (unknown is not None)


def _contains(large: Fitted, small: Model, runtime: Runtime) -> bool:
    """Whether the larger design reproduces a random predictor of the smaller, however either is written."""
    design, random = small.design, np.random.default_rng(0)
    with runtime.start(large.table) as run:
        try:
            own = training_blocks(run, small)
            deviance = own.reduce(lambda block: _deviance(small, block))
        except GlmError:
            return False  # The larger model's table lacks the smaller's columns or levels.
        if not math.isclose(deviance, small.statistics.deviance, rel_tol=1e-6, abs_tol=1e-9):
            return False  # Or it has other values under their names.
        unscaled = unscaled_covariance(run, small, own)
        assert unscaled is not None
        # Drawn from the covariance, so that no direction is lost beside a column of larger numbers.
        beta = unscaled.factor @ (random.normal(size=len(unscaled.weights)) * np.sqrt(np.abs(unscaled.weights)))
        beta += np.sqrt(unscaled.diagonal) * random.normal(size=len(beta)) + sum(free_directions(small), 0 * beta)

        def as_target(block: Block) -> Block:
            matrix, offset, _ = design.encode(block.frame)
            return block._replace(response=Response(matrix.times(beta) + (offset - block.offset)), offset=0.0)

        blocks = training_blocks(run, large.model).map(as_target).keep()
        least_squares = Likelihood.of(make_family("gaussian"), make_link("identity"))
        left = maximise(Problem.of(run, blocks, large.model.design, least_squares)).deviance
        return left <= 1e-14 * blocks.reduce(lambda block: float(block.response.y @ block.response.y))


def _deviance(model: Model, block: Block) -> float:
    rows = model.likelihood.deviance(block.response.y, fitted_predictor(model, block))
    return float(scaled(rows, block.response.weight).sum())
