"""Standardisation: a model's mean or slope, averaged over its own rows, with the gradient for the delta method."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np
from msgspec import structs

from glmengine.analyses.fitted import free_directions, limiting_mean, population_weights, transposed_times
from glmengine.analyses.predict import mark_limits
from glmengine.analyses.scenarios import Changes, encode_changed, readers
from glmengine.design.blocks import Block
from glmengine.design.encoding import Design, Term
from glmengine.design.matrix import Matrix
from glmengine.executors import Shards
from glmengine.model import Model
from glmengine.numerics import Array, Indices, Values, scaled, total

Status = Literal["ok", "separated", "non_estimable", "out_of_range"]
_AT_ONCE = 16  # Scenarios in one pass: few enough that a pass is short and its sums are small.


class Average(NamedTuple):
    """Sums over rows, so that blocks merge."""

    weight: float
    sum: float
    gradient_sum: Array
    at_limits: Array
    """How many rows have a predictor of −∞, and of +∞."""
    undetermined: int

    @property
    def value(self) -> float:
        return self.sum / self.weight

    @property
    def gradient(self) -> Array:
        return self.gradient_sum / self.weight

    @property
    def status(self) -> Status:
        return "non_estimable" if self.undetermined else "ok" if np.isfinite(self.sum) else "out_of_range"


class Part(NamedTuple):
    """The constant and the terms that read some columns: all that has to be encoded again when those change."""

    design: Design
    own: Indices
    """Its coefficients' columns in its own matrix."""
    theirs: Indices
    """And in the model's."""

    @staticmethod
    def of(model: Model, design: Design, names: Collection[str]) -> "Part":
        """Whether a row has a limit depends on all its terms, so a model that has limits is taken whole."""
        encoding, whole = design.encoding, bool(free_directions(model))
        touched = {index for name in names for index in readers(design, name)}
        places = [k for k, term in enumerate(encoding.terms) if whole or touched & dict(term.parts).keys()]
        used = sorted({index for k in places for index, _ in encoding.terms[k].parts})
        renumbered = {index: place for place, index in enumerate(used)}
        terms = tuple(Term(tuple((renumbered[i], coding) for i, coding in encoding.terms[k].parts)) for k in places)
        variables, columns = tuple(encoding.variables[index] for index in used), design.term_columns()
        part = Design(structs.replace(encoding, variables=variables, terms=terms), [design.nodes[i] for i in used])
        own, theirs = chain(*part.term_columns()), chain(*(columns[k] for k in places))
        return Part(part, np.array([0, *own]), np.array([0, *theirs]))

    def of_vector(self, vector: Array) -> Array:
        own = np.zeros(self.design.width)
        own[self.own] = vector[self.theirs]
        return own


def average_means(
    model: Model, blocks: Shards[Block], design: Design, scenarios: Sequence[Changes]
) -> Iterator[Average]:
    """For each scenario, the mean response if every row were changed so. All change the same columns."""
    part = Part.of(model, design, scenarios[0].keys())
    for start in range(0, len(scenarios), _AT_ONCE):
        yield from blocks.reduce(partial(means_of, model, part, scenarios[start : start + _AT_ONCE]))


def means_of(model: Model, part: Part, scenarios: Sequence[Changes], block: Block) -> tuple[Average, ...]:
    others, beta, weight = model.beta.copy(), part.of_vector(model.beta), population_weights(model, block)
    others[part.theirs] = 0
    unchanged = block.matrix.times(others)

    def average(changes: Changes) -> Average:
        matrix, offset = encode_changed(part.design, block.frame, changes)
        eta = _with_limits(model, matrix, unchanged + matrix.times(beta) + offset)
        mean, slope, _ = limiting_mean(model.likelihood, eta)
        gradient = transposed_times(block.matrix, weighted := scaled(slope, weight))
        gradient[part.theirs] = transposed_times(matrix, weighted)[part.own]
        return _average(weight, eta, mean, gradient)

    return tuple(map(average, scenarios))


def slope_of(model: Model, part: Part, block: Block, rate: Matrix, offset_rate: Values) -> Average:
    """`rate` is the derivative of the part's matrix, but for its constant column, which is discounted here."""
    eta, weight = _with_limits(model, block.matrix, block.predictor(model.beta)), population_weights(model, block)
    mean, slope, bend = limiting_mean(model.likelihood, eta)
    varying = part._replace(own=part.own[1:], theirs=part.theirs[1:])
    change = rate.times(varying.of_vector(model.beta)) + offset_rate
    for direction in free_directions(model):
        eta[(rate.moves(varying.of_vector(direction)) != 0) & np.isfinite(eta)] = np.nan
    weighted = scaled(slope, weight)
    gradient = transposed_times(block.matrix, weighted * bend * change)
    gradient[varying.theirs] += transposed_times(rate, weighted)[varying.own]
    return _average(weight, eta, np.where(np.isfinite(mean), slope * change, np.nan), gradient)


def _with_limits(model: Model, matrix: Matrix, eta: Array) -> Array:
    if model.aliasing or model.divergence:
        mark_limits(model, matrix, eta)
    return eta


def _average(weight: Values, eta: Array, values: Array, gradient: Array) -> Average:
    odd = eta[~np.isfinite(eta)]
    at_limits = np.array([(odd < 0).sum(), (odd > 0).sum()])
    return Average(
        total(weight, len(eta)), float(scaled(values, weight).sum()), gradient, at_limits, int(np.isnan(odd).sum())
    )
