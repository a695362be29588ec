"""Rows that a model has not seen, chosen and read as its own were, each with its prediction."""

from collections import ChainMap, Counter
from typing import NamedTuple

import numpy as np
from msgspec import structs

from glmengine.analyses.fitted import limiting_mean
from glmengine.analyses.predict import NewRows, mark_limits
from glmengine.design.blocks import Block, unknown_level
from glmengine.design.response import read_response
from glmengine.design.rows import needed_columns, select_rows
from glmengine.errors import GlmError, quoted
from glmengine.executors import Shards
from glmengine.formula.evaluate import level_key
from glmengine.formula.functions import columns_of, find_column
from glmengine.formula.syntax import spell
from glmengine.limits import Limits
from glmengine.model import Model
from glmengine.numerics import Array
from glmengine.runtime import Run
from glmengine.spec import Plan, make_plan
from glmengine.table import Partition, Table


class Scored(NamedTuple):
    block: Block
    own_predictor: Array
    """η without the offset."""
    left_out: Counter[str]
    """How many rows, by the reason."""

    @property
    def eta(self) -> Array:
        return self.own_predictor + self.block.offset

    @property
    def nbytes(self) -> int:
        return self.block.nbytes + self.own_predictor.nbytes


def plan_for(model: Model, table: Table, limits: Limits) -> Plan:
    """What picks and reads the table's rows, with the model's inputs under the model's own names and kinds."""
    kinds = ChainMap(model.inputs, table.kinds)  # type: ignore[arg-type]
    return make_plan(structs.replace(model.spec, cluster=None, covariance=None), kinds, limits)


def score(run: Run, model: Model, plan: Plan, strict: bool) -> Shards[Scored]:
    kinds = run.table.kinds
    names = {name: name for name in kinds} | {name: find_column(name, kinds) for name in model.inputs}
    return run.partitions.map(lambda rows: _score(model, plan, NewRows(rows, names, model.inputs), strict)).keep()


def _score(model: Model, plan: Plan, partition: Partition, strict: bool) -> Scored:
    design, part = model.design, select_rows(partition, plan, needed_columns(plan))
    scope = design.scope(part.used)
    matrix, offset, unknown = design.encode(part.used)
    block = Block(matrix, read_response(scope, plan, model.event_level), offset, part.used)
    own = matrix.times(model.beta)
    if model.aliasing or model.divergence:
        mark_limits(model, matrix, own)
    known = np.ones(len(own), bool)
    for node, rows in unknown:
        if strict:
            raise unknown_level(scope, node, rows, "Set unknown_levels to 'drop' to leave such rows out.")
        known &= ~rows
    keep = known & np.isfinite(limiting_mean(model.likelihood, own + offset).value)
    counts = {
        "missing values": part.n_dropped,
        "unknown levels": (~known).sum(),
        "no valid prediction": (known & ~keep).sum(),
    }
    return Scored(block.where(keep), own[keep], Counter({reason: int(n) for reason, n in counts.items()}))


def other_outcomes(model: Model, plan: Plan, block: Block) -> set[str]:
    """Up to three values of a two-valued response that are not the event."""
    column = model.design.scope(block.frame.where(block.response.y == 0)).value(plan.formula.response).categorical()
    present = {level_key(column.levels.values[code], plan.spec.letter_case) for code in np.unique(column.values)}
    return set(sorted(present)[:3])


def check_outcomes(model: Model, plan: Plan, others: set[str]) -> None:
    """A response that is spelt differently here would otherwise count as having no events."""
    if len(others) > 1:
        node, shown = plan.formula.response, " and ".join(map(quoted, sorted(others)[:3]))
        detail = f"{spell(node)} has two values, and its event is {quoted(model.event_level)}"
        raise GlmError("invalid_response", f"{detail}, but these rows hold {shown}.", next(columns_of(node)))
