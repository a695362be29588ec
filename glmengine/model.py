"""A fitted model: frozen, stored as JSON, and holding no rows."""

import math
from functools import cached_property
from typing import Literal

import msgspec
import numpy as np
from msgspec import Struct

from glmengine import serial
from glmengine.columns import Kind, Level
from glmengine.covariance import Covariance
from glmengine.design.encoding import INTERCEPT, Design, Encoding
from glmengine.errors import GlmError, Notice
from glmengine.families import make_family
from glmengine.formula.functions import checked, transforms_of, unwrapped
from glmengine.formula.syntax import spell
from glmengine.formula.transforms import Polynomial, Spline
from glmengine.likelihood import Likelihood
from glmengine.limits import DEFAULT_LIMITS, Limits
from glmengine.links import make_link
from glmengine.numerics import Array, Indices, finite_or_none
from glmengine.reference import Reference
from glmengine.solvers.cone import Cone
from glmengine.solvers.shrinkage import Shrinkage
from glmengine.spec import Spec

NUMERICAL_VERSION = 1
"""Goes up when the same request would give other numbers, so that no cache serves the old ones."""


class Statistics(Struct, frozen=True):
    n_obs: int
    n_dropped: int
    df_residual: int
    df_null: int
    deviance: float
    null_deviance: float | None
    dispersion: float | None
    log_likelihood: float | None
    aic: float | None
    bic: float | None
    theta: float | None
    variance_power: float | None
    iterations: int
    n_clusters: int | None = None

    @property
    def rank(self) -> int:
        """The degrees of freedom that the coefficients use."""
        return self.n_obs - self.df_residual


class Ratio(Struct, frozen=True):
    """exp(coefficient), under a logit or log link. For the intercept it is the baseline, and the label says so."""

    label: str
    estimate: float | None
    lower: float | None
    upper: float | None


class Coefficient(Struct, frozen=True):
    name: str
    term: str
    status: Literal["estimated", "aliased", "infinite"]
    direction: int | None = None
    """For an infinite estimate: 1 or −1, or null if either would do."""
    estimate: float | None = None
    std_error: float | None = None
    statistic: float | None = None
    p_value: float | None = None
    lower: float | None = None
    upper: float | None = None
    ratio: Ratio | None = None


class Aliasing(Struct, frozen=True):
    columns: Indices
    probe: Array
    """A general direction with Xβ = 0. A new row that it moves has no estimable prediction."""


class Divergence(Struct, frozen=True):
    """How the coefficients of a separated fit go to infinity."""

    cone: Cone
    directions: Array
    """For each column: 0 if its coefficient is finite, ±1, or NaN if its sign is undetermined."""


class Model(Struct, frozen=True, dict=True):
    """Vectors and the covariance are over the columns of the design's `Matrix`; `columns` picks the coefficients."""

    spec: Spec
    inputs: dict[str, Kind]
    """The columns that prediction needs."""
    encoding: Encoding
    event_level: Level | None
    fitted_family: str
    """The family whose likelihood was maximised: the Poisson, if θ ran to infinity."""
    fitted_options: dict[str, float]
    beta: Array
    covariance: Covariance | None
    reference: Reference
    statistics: Statistics
    warnings: tuple[Notice, ...]
    aliasing: Aliasing | None = None
    divergence: Divergence | None = None
    profile: Array | None = None
    """Profile-likelihood limits: a row of lower and a row of upper ones, with NaN where there is none."""
    shrinkage: Shrinkage | None = None
    format: Literal[1] = 1

    @cached_property
    def design(self) -> Design:
        return Design(self.encoding)

    @cached_property
    def likelihood(self) -> Likelihood:
        link = make_link(str(self.spec.link), self.spec.link_options)
        return Likelihood.of(make_family(self.fitted_family, self.fitted_options), link)

    @property
    def columns(self) -> Indices:
        return self.design.columns

    @cached_property
    def row_covariance(self) -> Covariance | None:
        """The covariance, in the form that is quickest for rows' variances."""
        return self.covariance and self.covariance.rotated(1 + self.design.n_dense)

    @property
    def estimates(self) -> Array:
        """In R's order. NaN if aliased; ±∞ if infinite, or NaN if even the sign is undetermined."""
        beta = self.beta.copy()
        if self.aliasing:
            beta[self.aliasing.columns] = np.nan
        if self.divergence:
            moving = self.divergence.directions != 0
            beta[moving] = self.divergence.directions[moving] * np.inf
        return beta[self.columns]

    @property
    def std_errors(self) -> Array:
        if self.covariance is None:
            return np.full(len(self.columns), np.nan)
        errors = np.sqrt(self.covariance.variances()[self.columns])
        return np.where(np.isfinite(self.estimates), errors, np.nan) if self.aliasing or self.divergence else errors

    @property
    def nbytes(self) -> int:
        path = sum(300 + 32 * len(step.estimates or ()) for step in self.shrinkage.path) if self.shrinkage else 0
        levels = sum(100 + len(str(level)) for variable in self.encoding.variables for level in variable.levels or ())
        cone = self.divergence and self.divergence.cone
        entries = len(cone.span.values) + len(cone.faces.values) if cone else 0
        covariance = self.covariance.factor.nbytes if self.covariance else 0
        return 4096 + 300 * len(self.beta) + path + levels + 24 * entries + covariance

    def limits(self) -> tuple[Array, Array]:
        """Each coefficient's interval at the request's confidence level, of the kind that it asked for."""
        if self.profile is not None:
            return self.profile[0, self.columns], self.profile[1, self.columns]
        estimates, margin = self.estimates, self.reference.critical(self.spec.confidence_level) * self.std_errors
        return estimates - margin, estimates + margin

    def coefficients(self) -> list[Coefficient]:
        estimates, errors = self.estimates, self.std_errors
        with np.errstate(all="ignore"):
            statistics = np.where(errors > 0, estimates / errors, np.nan)
            lower, upper = self.limits()
            numbers = np.array([estimates, errors, statistics, self.reference.p_values(statistics), lower, upper])
            ratios = np.exp([estimates, lower, upper])
        aliased = np.isin(self.columns, self.aliasing.columns if self.aliasing else [])
        quantity, table = self._multiplied_quantity(), []
        rows = zip(self.encoding.names(), aliased, numbers.T.tolist(), ratios.T.tolist(), strict=True)
        for (name, term), is_aliased, values, exponentials in rows:
            label = f"baseline_{quantity}" if term == INTERCEPT else f"{quantity}_ratio"
            ratio = Ratio(label, *map(finite_or_none, exponentials)) if quantity else None
            estimate, error, statistic, p_value, low, high = map(finite_or_none, values)
            if is_aliased:
                table.append(Coefficient(name, term, "aliased"))
            elif estimate is None:
                direction = None if math.isnan(values[0]) else int(np.sign(values[0]))
                ratio = None if low is None and high is None else ratio
                table.append(Coefficient(name, term, "infinite", direction, lower=low, upper=high, ratio=ratio))
            else:
                figures = estimate, error, statistic, p_value, low, high
                table.append(Coefficient(name, term, "estimated", None, *figures, ratio))
        return table

    def _multiplied_quantity(self) -> str | None:
        """What exp(coefficient) multiplies, under a link where it does."""
        family, link, *_ = self.likelihood
        return "odds" if link.name == "logit" else family.mean_name if link.power == 0 else None

    def to_json(self) -> bytes:
        return serial.to_json(self)

    @staticmethod
    def from_json(document: bytes, limits: Limits = DEFAULT_LIMITS) -> "Model":
        """The document may come from anyone, so all that the compiled loops rely on is checked."""
        try:
            model = serial.from_json(document, Model)
            _check(model, limits)
        except (msgspec.MsgspecError, ValueError, LookupError, TypeError, RecursionError) as error:
            raise GlmError("invalid_request", f"This is not a valid model document: {str(error)[:300]}") from None
        return model


def _check(model: Model, limits: Limits) -> None:
    def require(condition: object, what: str) -> None:
        if not condition:
            raise ValueError(f"{what} does not match the rest")

    encoding = model.encoding
    require(sum(math.prod(encoding.sizes(term)) for term in encoding.terms) <= limits.coefficients, "its size")
    require(len(set(encoding.terms)) == len(encoding.terms) and all(term.parts for term in encoding.terms), "a term")
    for index, coding in (part for term in encoding.terms for part in term.parts):
        variable = encoding.variables[index]
        require((coding == "numeric") == (variable.levels is None) and variable.levels != (), "a term's coding")
        require(index >= 0 and (variable.basis is None or variable.basis > 0), "a variable")
    design, (family, link, *_) = model.design, model.likelihood
    require(link.name in family.links and family.unknown_option is None, "the family")
    require(encoding.exposure is None or encoding.exposure in model.inputs, "the exposure")
    for node in (*design.nodes, *design.offsets):
        require(checked(node, model.inputs) == node, "a variable")
        require(all(spell(call) in encoding.transforms for call in transforms_of(node)), "a transform")
    for variable, node in zip(encoding.variables, design.nodes, strict=True):
        transform = encoding.transforms.get(spell(unwrapped(node)))
        require(variable.basis == (transform.width if isinstance(transform, Polynomial | Spline) else None), "a basis")
    vectors = [model.beta]
    if model.covariance:
        diagonal, factor, weights = model.covariance
        require(factor.shape == (design.width, *weights.shape) and weights.ndim == 1, "the covariance")
        vectors.append(diagonal)
    if model.aliasing:
        require(np.isin(model.aliasing.columns, model.columns).all(), "the aliasing")
        vectors.append(model.aliasing.probe)
    if model.divergence:
        cone = model.divergence.cone
        require(model.divergence.directions.shape == model.beta.shape, "the cone")
        require(cone.span.shape[0] == design.width and cone.faces.shape[0] <= len(cone.faces.values), "the cone")
        require(cone.faces.load().shape[1:] == cone.interior.shape, "the cone")
        vectors.append(cone.direction())
    require(model.profile is None or model.profile.shape == (2, design.width), "the profile")
    require((model.shrinkage is None) == (model.spec.penalty is None), "the penalty")
    if model.shrinkage:
        traced = (step.estimates for step in model.shrinkage.path if step.estimates is not None)
        require(model.covariance is None and all(len(e) == len(model.columns) for e in traced), "the penalty")
    require(all(vector.shape == (design.width,) and np.isfinite(vector).all() for vector in vectors), "a vector")
