"""What the analyses share: a model's rows made ready again, and its values on them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from glmengine.covariance import Covariance
from glmengine.design.blocks import Block, prepare
from glmengine.design.encoding import Design
from glmengine.design.kernels import Cells
from glmengine.design.matrix import Matrix
from glmengine.errors import GlmError, Notice
from glmengine.executors import Shards
from glmengine.families import Derivatives
from glmengine.inference.covariance import inverse_information
from glmengine.likelihood import Likelihood
from glmengine.links import Mean
from glmengine.model import Model
from glmengine.numerics import Array, Values, finite_or_none, kernel
from glmengine.runtime import Run
from glmengine.solvers.maximise import maximise
from glmengine.solvers.problem import Problem
from glmengine.solvers.start import from_coefficients, regress
from glmengine.spec import make_plan


def training_blocks(run: Run, model: Model, design: Design | None = None) -> Shards[Block]:
    """The rows that the model was fitted to, in its own design or in another coding of it."""
    plan = make_plan(model.spec, run.table.kinds, run.limits)
    return prepare(run, plan, learned=(design or model.design, model.event_level)).blocks


def fitted_predictor(model: Model, block: Block) -> Array:
    """η for rows of the fit, with ±∞ for those that are separated."""
    eta = block.predictor(model.beta)
    if model.divergence:
        sides = block.matrix.moves(model.divergence.cone.direction())
        eta[sides != 0] = sides[sides != 0] * np.inf
    return eta


def free_directions(model: Model) -> list[Array]:
    """A linear function of the coefficients has a finite estimate just when none of these moves it."""
    aliased = [model.aliasing.probe] if model.aliasing else []
    return aliased + ([model.divergence.cone.probe()] if model.divergence else [])


def limiting_mean(likelihood: Likelihood, eta: Array) -> Mean:
    """μ and its derivatives, with their limits where η is infinite, and NaN where it gives no valid mean."""
    mean = likelihood.link.inverse(eta)
    if (valid := likelihood.predictors.holds(eta)).all():
        return mean
    value = np.where(valid, mean.value, np.nan)
    for end in likelihood.ends:
        value[eta == end.eta] = end.mu
    return Mean(value, np.where(valid, mean.slope, 0.0), np.where(valid, mean.bend, 0.0))


def unit_derivatives(likelihood: Likelihood, y: Array, eta: Array) -> Derivatives:
    """Each row's score and information at unit weight. A separated row has neither."""
    score, expected, _ = likelihood.derivatives(y, eta)
    if not (finite := np.isfinite(eta)).all():
        score, expected = np.where(finite, score, 0.0), np.where(finite, expected, 0.0)
    return Derivatives(score, expected, expected)


def unscaled_covariance(run: Run, model: Model, blocks: Shards[Block], for_leverage: bool = False) -> Covariance | None:
    """(XᵀWX)⁻¹, whatever the covariance that the model reports. A penalised fit has none that means anything."""
    if model.spec.penalty:
        return None
    # A fit's information is from before its last, tiny step. 1 − leverage can be tinier.
    afresh = for_leverage and model.spec.method == "ml" and not model.likelihood.edges
    if model.spec.covariance == "model" and model.covariance and model.statistics.dispersion and not afresh:
        return model.covariance.scaled(1 / model.statistics.dispersion)
    problem = Problem.of(run, blocks, model.design, model.likelihood)
    point = maximise(problem, None if model.divergence else model.beta)
    if afresh:
        point = point._replace(factor=regress(point.problem, from_coefficients(model.beta)).factorise() or point.factor)
    return inverse_information(point)


def population_weights(model: Model, block: Block) -> Values:
    """How many individuals a row stands for. Prior weights are precisions, unless they are a binomial's trials."""
    if model.likelihood.family.counts_successes:
        return block.response.weight
    name = model.spec.sampling_weights
    return block.response.frequency if name is None else block.response.frequency * block.frame.column(name).numbers()


def transposed_times(matrix: Matrix, vector: Array) -> Array:
    """Xᵀv, for a matrix that is not centred."""
    product = _sums_by_cell(matrix.cells, matrix.values, vector, matrix.width)
    product[0], product[1 : 1 + len(matrix.dense)] = vector.sum(), matrix.dense @ vector
    return product


@kernel
def _sums_by_cell(cells: Cells, values: Array, vector: Array, width: int) -> Array:
    sums = np.zeros(width)
    for i in range(len(vector)):  # Row by row, so that a run of one level does not wait on its own sum.
        for s in range(len(cells)):
            sums[cells[s, i]] += vector[i] * values[s, i] if s < len(values) else vector[i]
    return sums


class Wald(NamedTuple):
    std_error: float | None = None
    p_value: float | None = None
    lower: float | None = None
    upper: float | None = None


def wald(model: Model, estimate: float, gradient: Array) -> Wald:
    """The delta method for a function of the coefficients, tested against 0."""
    if model.covariance is None:
        return Wald()
    error = math.sqrt(max(model.covariance.of_combinations(gradient[None])[0, 0], 0.0))
    margin = model.reference.critical(model.spec.confidence_level) * error
    p_value = float(model.reference.p_values(np.array(estimate / error))) if error > 0 else math.nan
    return Wald(*map(finite_or_none, (error, p_value, estimate - margin, estimate + margin)))


def required_covariance(model: Model, analysis: str) -> Covariance:
    if model.covariance is None or model.statistics.dispersion == 0:
        raise GlmError("invalid_request", f"{analysis} needs standard errors, and {_why_no_errors(model)}.")
    return model.covariance


def caveats(model: Model) -> Iterator[Notice]:
    """What the reader of any standard error that comes from this model must know."""
    yield from (notice for notice in model.warnings if notice.code == "boundary")
    if model.covariance is None:
        yield Notice("no_covariance", f"There are no standard errors, tests or bounds: {_why_no_errors(model)}.")


def coefficient_caveats(model: Model) -> list[Notice]:
    """For a result that lists the coefficients: also why some of them have no estimate."""
    return [*caveats(model), *(notice for notice in model.warnings if notice.code in ("aliased", "separation"))]


def _why_no_errors(model: Model) -> str:
    return "a fit with a penalty has none" if model.spec.penalty else "this fit leaves no residual variation"
