"""A log-link model as an actuary's rating table: a base rate, times one relativity from each term."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Literal

import numpy as np
from msgspec import Struct, structs

from glmengine.analyses.fitted import coefficient_caveats, training_blocks, transposed_times
from glmengine.columns import level_text
from glmengine.design.blocks import Block
from glmengine.design.encoding import INTERCEPT, Design, Encoding, Term
from glmengine.errors import GlmError, Notice
from glmengine.model import Coefficient, Model
from glmengine.numerics import Array
from glmengine.runtime import DEFAULT_RUNTIME, Runtime
from glmengine.table import Table


class Relativity(Struct, frozen=True):
    term: str
    level: str | None
    """An interaction's levels are joined by colons. Null for a term without a factor."""
    per_unit: str | None
    """If set, the relativity is for one unit of this: raise it to the power of the row's value."""
    status: Literal["base", "estimated", "aliased", "infinite"]
    """An aliased level is rated as 1, and a level with no events as 0."""
    relativity: float | None
    lower: float | None
    upper: float | None
    exposure: float
    """Of the fitted rows at this level: exposure times weight, or their number if the model has neither."""
    actual: float
    """Their total response."""


class RatingTable(Struct, frozen=True):
    base: Relativity
    """Its `relativity` is the base rate: the mean for one unit of exposure, at every base level, with numbers at 0."""
    relativities: list[Relativity]
    warnings: list[Notice]


def rating_table(model: Model, table: Table, runtime: Runtime = DEFAULT_RUNTIME) -> RatingTable:
    if model.likelihood.link.power != 0:
        detail = f"A rating table needs the log link, under which terms multiply; this model's is {model.spec.link}."
        raise GlmError("invalid_request", detail)
    encoding = model.encoding
    cells = [_cells_of(term) for term in encoding.terms]
    tally = Design(structs.replace(encoding, terms=tuple(dict.fromkeys(term for term in cells if term.parts))))
    if tally.n_coefficients > 2 * runtime.limits.coefficients:
        raise GlmError("too_large", f"The table would have {tally.n_coefficients} rows. Merge levels.")

    def totals(block: Block) -> Array:
        matrix, (y, weight, *_) = tally.encode(block.frame).matrix, block.response
        exposure = np.exp(block.offset) * weight * np.ones(len(y))
        return np.array([transposed_times(matrix, exposure), transposed_times(matrix, y * weight)]).T

    with runtime.start(table) as run:
        sums = training_blocks(run, model).reduce(totals).tolist()
    columns = dict(zip(tally.encoding.terms, tally.term_columns(), strict=True))
    coefficients = iter(model.coefficients())
    base = _relativity((INTERCEPT, None, None), next(coefficients) if encoding.intercept else None, sums[0])
    rows = [
        _relativity((encoding.label(term), level, unit), None if is_base else next(coefficients), sums[column])
        for term, factors in zip(encoding.terms, cells, strict=True)
        for level, unit, is_base, column in _entries(encoding, term, columns.get(factors, [0]))
    ]
    warnings = coefficient_caveats(model)
    if bases := [variable.text for variable in encoding.variables if variable.basis]:
        message = f"The rows of {', '.join(bases)} are for the columns of a basis. Read its effect curve, or band it."
        warnings.append(Notice("basis_columns", message))
    return RatingTable(base, rows, warnings)


def _cells_of(term: Term) -> Term:
    """The term that has a column for each combination of this one's levels."""
    return Term(tuple((index, "indicators") for index, coding in term.parts if coding != "numeric"))


def _entries(
    encoding: Encoding, term: Term, columns: Sequence[int]
) -> Iterator[tuple[str | None, str | None, bool, int]]:
    """Each row's level and unit, whether it lacks a coefficient, and its cell's column; in the coefficients' order."""
    variables = [encoding.variables[index] for index, _ in term.parts]
    for backwards in product(*(range(variable.size("indicators")) for variable in reversed(variables))):
        levels, units, is_base, cell, stride = [], [], False, 0, 1
        for variable, (_, coding), k in zip(variables, term.parts, reversed(backwards), strict=True):
            if variable.levels is None:
                units.append(variable.text + variable.suffixes(coding)[k])
            else:
                levels.append(level_text(variable.levels[k]))
                is_base |= k == 0 and coding == "treatment"
                cell, stride = cell + k * stride, stride * len(variable.levels)
        yield ":".join(levels) if levels else None, ":".join(units) or None, is_base, columns[cell]


def _relativity(
    labels: tuple[str, str | None, str | None], coefficient: Coefficient | None, sums: list[float]
) -> Relativity:
    exposure, actual = sums
    if coefficient is None:
        return Relativity(*labels, "base", 1.0, 1.0, 1.0, exposure, actual)
    if ratio := coefficient.ratio:
        return Relativity(*labels, coefficient.status, ratio.estimate, ratio.lower, ratio.upper, exposure, actual)
    limit = 1.0 if coefficient.status == "aliased" else 0.0 if coefficient.direction == -1 else None
    return Relativity(*labels, coefficient.status, limit, None, None, exposure, actual)
