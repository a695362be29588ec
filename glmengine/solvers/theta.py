"""The negative binomial's θ, by maximum likelihood: the root of its score, with the coefficients refitted."""

import math
from functools import cache

import numpy as np
from scipy import optimize

from glmengine.design.blocks import Block
from glmengine.families.negative_binomial import NegativeBinomial
from glmengine.families.poisson import Poisson
from glmengine.likelihood import Likelihood
from glmengine.numerics import Array, scaled
from glmengine.solvers.maximise import maximise, refit
from glmengine.solvers.problem import FEW_ROWS, Point, Problem, not_converged

_LEAST, _GREATEST = math.log(1e-9), math.log(1e12)  # The search is in log θ.


def maximise_with_theta(problem: Problem) -> Point:
    """The joint maximum. If θ runs to infinity, that is the Poisson fit."""
    link = problem.likelihood.link
    latest = poisson = maximise(problem._replace(likelihood=Likelihood.of(Poisson(), link)))
    iterations = poisson.iterations

    @cache
    def fit_at(log_theta: float) -> Point:
        nonlocal latest, iterations
        likelihood = Likelihood.of(NegativeBinomial(math.exp(log_theta)), link)
        latest = refit(latest, latest.problem._replace(likelihood=likelihood))
        iterations += latest.iterations
        return latest

    @cache
    def score(log_theta: float) -> float:
        return _score(fit_at(log_theta)) * math.exp(log_theta)

    excess, squares = _overdispersion(poisson)
    guess = math.log(squares / excess) if excess > 1e-12 * squares else None
    if guess is None and problem.totals.n_obs <= FEW_ROWS:
        guess = next((start for start in (4.0, 2.0, 0.0, -2.0) if score(start) < 0), None)
    if guess is None:
        return poisson
    near = min(max(guess, -10), 20)
    step = math.copysign(0.25, score(near))
    while _LEAST < near + step < _GREATEST and score(near + step) * step > 0:
        near, step = near + step, 2 * step
    if near + step <= _LEAST:
        raise not_converged("theta runs to zero")
    if near + step < _GREATEST:
        best = fit_at(optimize.brentq(score, near, near + step, xtol=1e-10))
        if excess > 0 or _log_likelihood(best) > _log_likelihood(poisson):
            return best._replace(iterations=iterations)
    return poisson


def _overdispersion(poisson: Point) -> Array:
    """Σ (y − μ)² − y, which is twice the score for 1/θ at 0; and Σ μ², whose ratio to it estimates θ."""
    link, beta = poisson.problem.likelihood.link, poisson.beta

    def sums(block: Block) -> Array:
        (y, weight, *_), mu = block.response, link.inverse(block.predictor(beta)).value
        return np.array([scaled((y - mu) ** 2 - y, weight).sum(), scaled(mu * mu, weight).sum()])

    return poisson.problem.blocks.reduce(sums)


def _score(point: Point) -> float:
    (family, link, *_), beta = point.problem.likelihood, point.beta
    assert isinstance(family, NegativeBinomial)

    def score(block: Block) -> float:
        mu = link.inverse(block.predictor(beta)).value
        return float(scaled(family.theta_score(block.response.y, mu), block.response.weight).sum())

    return point.problem.blocks.reduce(score)


def _log_likelihood(point: Point) -> float:
    family = point.problem.likelihood.family
    return point.problem.blocks.reduce(lambda b: family.saturated_log_likelihood(b.response, 1.0)) - point.deviance / 2
