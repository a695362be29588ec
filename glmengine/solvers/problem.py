"""What is being maximised, and what is known at one point of it."""

import math
from typing import NamedTuple

import numpy as np

from glmengine import passes
from glmengine.design.basis import Basis
from glmengine.design.blocks import Block
from glmengine.design.encoding import Design
from glmengine.errors import GlmError
from glmengine.executors import Shards
from glmengine.likelihood import Likelihood, Objective
from glmengine.numerics import Array, Indices, kernel
from glmengine.passes import Sums, Totals
from glmengine.runtime import Run
from glmengine.solvers.cholesky import Factor, Information
from glmengine.solvers.cone import Cone
from glmengine.solvers.rank import Dependencies, find_dependencies

FEW_ROWS = 2_000
"""Up to here, a likelihood that may have several peaks is searched from several sides."""


class Separation(NamedTuple):
    """Rows that are fitted only in the limit. They are set aside, and the problem goes on with the others."""

    cone: Cone
    all_blocks: Shards[Block]
    deviance: float
    """What they add in the limit: nothing, unless their responses lie beyond the mean's range."""


class Problem(NamedTuple):
    run: Run
    blocks: Shards[Block]
    likelihood: Likelihood
    totals: Totals
    columns: Indices
    """The matrix's columns that have a coefficient, in the formula's order."""
    narrow: int
    basis: Basis
    aliased: Dependencies | None = None
    separation: Separation | None = None

    @staticmethod
    def of(run: Run, blocks: Shards[Block], design: Design, likelihood: Likelihood) -> "Problem":
        totals, columns = blocks.reduce(passes.totals, Totals.merge), design.columns
        basis = Basis.of(columns, totals.centres, design.width, design.narrow)
        return Problem(run, blocks, likelihood, totals, columns, design.narrow, basis)

    def with_columns(self, columns: Indices) -> "Problem":
        basis = Basis.of(columns, self.totals.centres, self.basis.width, self.narrow)
        return self._replace(columns=columns, basis=basis)

    def without_columns(self, columns: Indices) -> "Problem":
        return self.with_columns(self.columns[~np.isin(self.columns, columns)])

    @property
    def all_blocks(self) -> Shards[Block]:
        """With the separated rows too."""
        return self.separation.all_blocks if self.separation else self.blocks

    def dependencies(self, blocks: Shards[Block]) -> Dependencies:
        return find_dependencies(blocks, self.columns, self.totals.centres, self.basis.width, self.narrow)

    def sums(self, gamma: Array, objective: Objective, observed: bool) -> Sums | None:
        basis, beta = self.basis, self.basis.spread(gamma)
        return self.blocks.reduce(
            lambda block: passes.newton_sums(block, basis, objective, beta, observed), passes.merge_sums
        )

    def response_size(self) -> float:
        """About Σ w μ²/V(μ): the deviance of an error as large as the mean itself. Rounding is relative to this."""
        family, totals = self.likelihood.family, self.totals
        mean = min(totals.y_size / totals.weight, family.mean_range.upper / 2)
        size = totals.weight * mean * mean / family.variance(np.float64(mean))  # type: ignore[arg-type]
        return float(size) if math.isfinite(size) else 0.0


class Point(NamedTuple):
    problem: Problem
    gamma: Array
    sums: Sums
    information: Information
    factor: Factor
    is_expected: bool
    """Whether the information is Fisher's, which standard errors need."""
    step: Array
    decrement: float
    """The fall in deviance that the step promises, which is also its squared length in standard errors."""
    iterations: int = 0
    on_boundary: bool = False

    @property
    def beta(self) -> Array:
        return self.problem.basis.raw(self.gamma)

    @property
    def deviance(self) -> float:
        separation = self.problem.separation
        return max(self.sums.deviance, 0.0) + (separation.deviance if separation else 0.0)

    def size(self) -> float:
        """What rounding errors in the deviance and the decrement are relative to."""
        response = self.problem.response_size()
        cancelling = _weighted_squares(self.information.diagonal, self.gamma)
        # Capped, so that coefficients on their way to infinity cannot pass off real error as rounding.
        return response + min(cancelling, 1e6 * (response + abs(self.sums.deviance)))


@kernel
def _weighted_squares(weights: Array, values: Array) -> float:
    total = 0.0
    for j in range(len(values)):
        total += abs(weights[j]) * values[j] ** 2
    return total


def settle(problem: Problem, objective: Objective, gamma: Array, sums: Sums, observed: bool) -> Point:
    """Work out the step from a point: Newton's where the surface curves the right way, and else Fisher's."""
    is_expected = not observed or (objective is problem.likelihood and problem.likelihood.is_canonical)
    information = Information.of(sums.products, problem.basis)
    factor = information.factorise()
    if not is_expected and (factor is None or factor.least_pivot < 1e-13):
        return settle(problem, objective, gamma, problem.sums(gamma, objective, False) or sums, False)
    factor = factor or information.factorise(damping=1e-9)
    if factor is None:
        raise not_converged("the information matrix overflowed")
    step = factor.solve(information.score)
    return Point(problem, gamma, sums, information, factor, is_expected, step, float(step.dot(information.score)))


def visit(problem: Problem, objective: Objective, gamma: Array, observed: bool = True) -> Point | None:
    sums = problem.sums(gamma, objective, observed)
    return settle(problem, objective, gamma, sums, observed) if sums else None


def not_converged(reason: str) -> GlmError:
    cure = "Try another link, fewer terms or rescaled columns."
    return GlmError("not_converged", f"The fit did not converge: {reason}. {cure}")
