"""Tweedie's dispersion and variance power, by maximum likelihood."""

import math
from functools import cache

import numpy as np
from scipy import optimize

from glmengine.design.blocks import Block
from glmengine.errors import GlmError
from glmengine.executors import Shards
from glmengine.families.tweedie import Tweedie
from glmengine.likelihood import Likelihood
from glmengine.numerics import scaled
from glmengine.solvers.maximise import maximise, refit
from glmengine.solvers.problem import Point, Problem, not_converged

# Toward a power of 1 the density gathers on a lattice, and the likelihood of rounded data grows without bound.
_WITH_ZEROS = (1.01, 1.03, 1.1, 1.2, 1.35, 1.5, 1.65, 1.8, 1.9, 1.97, 1.999)
_POSITIVE = (*_WITH_ZEROS[:7], 1.9, 2.2, 2.6, 3.2, 4.0, 5.0, 6.5, 8.0)
POWER_LIMITS = (_WITH_ZEROS[0], _WITH_ZEROS[-1], _POSITIVE[-1])


def best_dispersion(blocks: Shards[Block], family: Tweedie, deviance: float, start: float) -> tuple[float, float]:
    """The φ of greatest likelihood for a fit with this deviance, and that log-likelihood. Newton's method in log φ."""

    def at(phi: float) -> tuple[float, float, float]:
        value, slope, bend = blocks.reduce(lambda block: family.saturated_expansion(block.response, phi))
        misfit = deviance / (2 * phi)
        return value - misfit, slope + misfit, bend - misfit

    phi, (value, slope, bend) = start, at(start)
    for _ in range(100):
        step = slope / max(-bend, abs(slope), 1e-300)
        if not abs(step) > 1e-5:  # What is left after this step is its square.
            return phi * math.exp(step), value + slope * step / 2
        while (trial := at(phi * math.exp(step)))[0] < value - 1e-12 * abs(value) and abs(step) > 1e-8:
            step /= 2
        phi, (value, slope, bend) = phi * math.exp(step), trial
    return math.nan, math.nan


def maximise_with_power(problem: Problem) -> Point:
    """The joint maximum that is reached from a power of 1.5, or the fit at one of `POWER_LIMITS`."""
    link, blocks = problem.likelihood.link, problem.blocks
    latest = maximise(problem._replace(likelihood=Likelihood.of(Tweedie(1.5), link)))
    iterations, share = latest.iterations, 1 / problem.totals.n_obs
    if latest.sums.pearson <= 1e-20 * latest.size():
        detail = "The model fits every response exactly, so nothing is left to estimate variance_power from. Give one."
        raise GlmError("invalid_request", detail, field="family_options")

    @cache
    def fit_at(power: float) -> Point:
        nonlocal latest, iterations
        latest = refit(latest, latest.problem._replace(likelihood=Likelihood.of(Tweedie(power), link)))
        iterations += latest.iterations
        return latest

    @cache
    def score(power: float) -> float:
        nonlocal share
        point = fit_at(power)
        phi, _ = best_dispersion(blocks, Tweedie(power), point.deviance, share * point.deviance)
        share = phi / point.deviance
        if not math.isfinite(slope := _power_score(point, power, phi)):
            raise not_converged(f"the likelihood has no maximum at a variance_power of {power:.3g}")
        return slope

    powers = _POSITIVE if problem.totals.least_y > 0 else _WITH_ZEROS
    place, way = powers.index(1.5), 1 if score(1.5) > 0 else -1
    while 0 <= place + way < len(powers):
        if score(powers[place + way]) * way <= 0:
            best = fit_at(optimize.brentq(score, powers[place], powers[place + way], xtol=1e-9))
            return best._replace(iterations=iterations)
        place += way
    return fit_at(powers[place])._replace(iterations=iterations)


def _power_score(point: Point, power: float, phi: float) -> float:
    """At the best β and φ, their own change with the power does not matter, so they are held."""
    link, beta, step = point.problem.likelihood.link, point.beta, 1e-4 * min(power - 1, 1.0)
    if point.problem.totals.least_y == 0:
        step = min(step, 1e-4 * (2 - power))

    def difference(block: Block) -> float:
        response, mean, totals = block.response, link.positive_mean(block.predictor(beta)), []
        for family in (Tweedie(power - step), Tweedie(power + step)):
            deviance = np.sum(scaled(family.deviance(response.y, mean), response.weight))
            totals.append(family.saturated_log_likelihood(response, phi) - deviance / (2 * phi))
        return float(totals[1] - totals[0])

    return point.problem.blocks.reduce(difference) / (2 * step)
