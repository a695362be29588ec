"""The covariance of the coefficients, and Wald tests of linear constraints on them."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct
from scipy import linalg, special

from glmengine.analyses.constraints import CONSTANT, ConstraintReader, Linear, refuse
from glmengine.analyses.fitted import caveats, coefficient_caveats, required_covariance, wald
from glmengine.errors import GlmError, Notice, quoted
from glmengine.model import Model
from glmengine.numerics import Array, Indices
from glmengine.runtime import DEFAULT_RUNTIME, Runtime

Test = Literal["chi_square", "F"]
MOST_AT_ONCE = 2_000
"""Coefficients in a covariance matrix, or constraints in a test."""
_MOST_CELLS = 2**24
_LONGEST = 50_000


class CovarianceMatrix(Struct, frozen=True):
    covariance: str
    """The estimator: `model`, `HC0` to `HC3`, or `cluster`."""
    names: list[str]
    matrix: list[list[float | None]]
    """Null in the row and column of an aliased or infinite coefficient."""
    warnings: list[Notice]


class Contrast(Struct, frozen=True):
    constraint: str
    estimate: float
    """The left side less the right."""
    std_error: float | None
    p_value: float | None
    lower: float | None
    upper: float | None


class Hypothesis(Struct, frozen=True):
    test: Test
    """F where the model's own tests use t."""
    statistic: float
    df: int
    """How many of the constraints are independent."""
    df_residual: float | None
    """For F."""
    p_value: float
    contrasts: list[Contrast]
    """Each constraint on its own."""
    warnings: list[Notice]


def covariance_matrix(model: Model, terms: Sequence[str] | None = None) -> CovarianceMatrix:
    """Among all the coefficients, or those of some terms."""
    covariance, named = required_covariance(model, "A covariance matrix"), list(model.encoding.names())
    known = dict.fromkeys(term for _, term in named)
    for term in terms or ():
        if term not in known:
            detail = f"There is no term {quoted(term)}. The model has {', '.join(map(quoted, list(known)[:20]))}."
            raise GlmError("invalid_request", detail, field="terms")
    places = [place for place, (_, term) in enumerate(named) if not terms or term in terms]
    if len(places) > MOST_AT_ONCE:
        detail = f"That is a matrix of {len(places)} coefficients; the limit is {MOST_AT_ONCE}. Choose some terms."
        raise GlmError("too_large", detail, field="terms")
    finite, among = np.isfinite(model.estimates[places]), covariance.among(model.columns[places])
    matrix = ((among + among.T) / 2).astype(object)
    matrix[~finite] = matrix[:, ~finite] = None
    warnings = coefficient_caveats(model)
    return CovarianceMatrix(str(model.spec.covariance), [named[k][0] for k in places], matrix.tolist(), warnings)


def hypothesis(model: Model, constraints: Sequence[str], runtime: Runtime = DEFAULT_RUNTIME) -> Hypothesis:
    """Test all the constraints jointly, with the model's own covariance."""
    required_covariance(model, "A Wald test")
    constraints = [constraints] if isinstance(constraints, str) else constraints
    if sum(map(len, constraints)) > _LONGEST:
        raise GlmError("too_large", f"The constraints may have {_LONGEST} characters in all.", field="constraints")
    names = [name for name, _ in model.encoding.names()]
    reader = ConstraintReader(names, runtime.limits)
    read = [(text, function) for text in constraints for function in reader.read(text)]
    if not read:
        refuse("Give at least one constraint, such as 'age = 0'.")
    check_test_size(model, len(read))
    with np.errstate(all="ignore"):
        estimates = model.estimates
        combinations = np.array([_combination(model, names, estimates, *one) for one in read])
        constants = np.array([function.get(CONSTANT, 0.0) for _, function in read])
        values = combinations @ model.beta + constants
        kept = _independent(combinations, constants)
        chi_square = wald_statistic(model, combinations[kept], values[kept])
        if not math.isfinite(chi_square):
            refuse("These constraints have a singular covariance, as when they outnumber the clusters. Test fewer.")
        contrasts = [
            Contrast(text, value, *wald(model, value, combination))
            for (text, _), value, combination in zip(read, values.tolist(), combinations, strict=True)
        ]
    df, df_residual = len(kept), model.reference.df
    statistic, p_value = judge(chi_square, df, df_residual)
    return Hypothesis(name_of_test(df_residual), statistic, df, df_residual, p_value, contrasts, list(caveats(model)))


def check_test_size(model: Model, n_constraints: int) -> None:
    most = min(MOST_AT_ONCE, _MOST_CELLS // len(model.beta))
    if n_constraints > most:
        raise GlmError("too_large", f"A Wald test of {n_constraints} constraints is past this model's limit of {most}.")


def wald_statistic(model: Model, combinations: Array, values: Array) -> float:
    """vᵀ(CVCᵀ)⁻¹v, from a root of CVCᵀ so as not to square its condition. NaN if it is singular."""
    diagonal, factor, weights = required_covariance(model, "A Wald test")
    own = np.flatnonzero((diagonal > 0) & combinations.any(axis=0))
    real = np.abs(weights) > 1e-13 * np.abs(weights).max(initial=0)
    shared = combinations @ factor[:, real] * np.sqrt(np.abs(weights[real]))
    root = np.hstack([combinations[:, own] * np.sqrt(diagonal[own]), shared])
    signs, lengths = np.concatenate([np.ones(len(own)), np.sign(weights[real])]), np.linalg.norm(root, axis=1)
    if root.shape[1] < len(root) or not (np.isfinite(lengths) & (lengths > 0)).all():
        return math.nan
    q, r = np.linalg.qr(root.T / lengths)
    sizes, axes = np.linalg.eigh((q.T * signs) @ q) if (signs < 0).any() else (np.ones(len(r)), np.eye(len(r)))
    if np.abs(np.diag(r)).min() < 1e-12 or sizes.min() < 1e-10:
        return math.nan
    standard = axes.T @ linalg.solve_triangular(r, values / lengths, trans="T", check_finite=False)
    return float(np.square(standard) @ (1 / sizes))


def judge(chi_square: float, df: int, df_residual: float | None) -> tuple[float, float]:
    """The statistic and its p-value: chi-square, or F if the scale was estimated on `df_residual`."""
    if df_residual is None:
        return chi_square, float(special.chdtrc(df, chi_square))
    return chi_square / df, float(special.fdtrc(df, df_residual, chi_square / df))


def name_of_test(df_residual: float | None) -> Test:
    return "chi_square" if df_residual is None else "F"


def _combination(model: Model, names: list[str], estimates: Array, text: str, function: Linear) -> Array:
    combination = np.zeros(len(model.beta))
    for place, multiplier in function.items():
        if not abs(multiplier) < 1e150:
            refuse(f"{quoted(text)} has a number that is too large.")
        if place != CONSTANT and multiplier:
            if not math.isfinite(estimates[place]):
                refuse(f"{names[place]} is aliased or infinite, so {quoted(text)} has no Wald test. Try anova.")
            combination[model.columns[place]] = multiplier
    if not combination.any():
        refuse(f"{quoted(text)} says nothing about a coefficient.")
    return combination


def _independent(combinations: Array, constants: Array) -> Indices:
    """Constraints that follow from the others are dropped, and any that contradict them are refused."""
    used = combinations[:, combinations.any(axis=0)]
    sizes = np.abs(used).max(axis=1)
    used, constants = used / sizes[:, None], constants / sizes
    r, order = linalg.qr(used.T, mode="r", pivoting=True)
    kept = np.sort(order[: np.count_nonzero(np.abs(np.diag(r)) > 1e-10)])
    if len(kept) < len(used):
        solution = np.linalg.lstsq(used[kept], constants[kept])[0]
        if np.abs(used @ solution - constants).max() > 1e-9 * np.abs(constants).max():
            refuse("The constraints contradict each other.")
    return np.asarray(kept, np.intp)
