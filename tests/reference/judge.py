"""Our fit against R's. Likelihoods are worked out here to 40 digits, as R's own deviance is clipped in the tails."""

import mpmath as mp
import numpy as np
import pandas as pd

import glmengine

INVERSES = {
    "identity": lambda eta, _: eta,
    "log": lambda eta, _: mp.exp(eta),
    "inverse": lambda eta, _: 1 / eta,
    "inverse_squared": lambda eta, _: 1 / mp.sqrt(eta),
    "sqrt": lambda eta, _: eta**2,
    "power": lambda eta, options: eta ** (1 / mp.mpf(options["exponent"])),
    "logit": lambda eta, _: 1 / (1 + mp.exp(-eta)),
    "probit": lambda eta, _: mp.ncdf(max(-1e6, min(eta, 1e6))),
    "cauchit": lambda eta, _: mp.atan2(1, -eta) / mp.pi,
    "loglog": lambda eta, _: mp.exp(-mp.exp(min(-eta, 50))),
    "cloglog": lambda eta, _: -mp.expm1(-mp.exp(min(eta, 50))),
    "quantile": lambda eta, options: _student(eta, options["shapes"][0]),
}
MIRRORS = {"logit": "logit", "probit": "probit", "cauchit": "cauchit", "quantile": "quantile"}
MIRRORS |= {"loglog": "cloglog", "cloglog": "loglog"}
POWERS = {"gaussian": 0, "poisson": 1, "quasipoisson": 1, "gamma": 2, "inverse_gaussian": 3}


def _student(t, df):
    tail = mp.betainc(df / 2, 0.5, 0, df / (df + t * t), regularized=True) / 2
    return tail if t < 0 else 1 - tail


def _times_log(y, mu):
    return y * mp.log(mu) if y else 0


@mp.workdps(40)
def log_likelihood(problem, eta, theta):
    """Up to a constant and the dispersion, with a measure of its size."""
    options, columns = problem["options"], problem["columns"]
    family, link, shape = options["family"], options["link"], options.get("link_options")
    parts = []
    for i, value in enumerate(eta):
        value = mp.mpf(float(np.clip(value, -1e200, 1e200))) or mp.mpf(
            -1e-200 if link == "log" else 1e-200
        )  # Just inside an edge.
        y, mu = mp.mpf(columns["y"][i]), INVERSES[link](value, shape)
        power = POWERS.get(family, options.get("family_options", {}).get("variance_power"))
        if family in ("binomial", "quasibinomial"):
            complement = INVERSES[MIRRORS[link]](-value, shape) if link in MIRRORS else 1 - mu
            part = _times_log(y, mu) + _times_log(columns["f"][i] if "f" in columns else 1 - y, complement)
        elif family == "negative_binomial" and theta:
            part = mp.loggamma(y + theta) - mp.loggamma(theta) + _times_log(y, mu / (mu + theta))
            part -= theta * mp.log1p(mu / theta)
        elif power in (1, None):
            part = _times_log(y, mu) - mu
        elif power == 0:
            part = -((y - mu) ** 2) / 2
        elif power == 2:
            part = -y / mu - mp.log(mu / y)
        else:
            part = (y * mu ** (1 - power) / (1 - power) if y else 0) - mu ** (2 - power) / (2 - power)
        parts.append(part * columns.get("w", [1] * len(eta))[i])
    total = mp.fsum(parts)
    return (float(total) if mp.im(total) == 0 else -np.inf), float(mp.fsum(map(abs, parts)))


def is_interior(problem, answer):
    """Whether R settled at a maximum with every mean clear of the ends of its range, where R clips."""
    if not answer.get("settled") or (answer["theta"] or 0) > 1e5:
        return False
    options = problem["options"]
    mu = np.array(
        [float(mp.re(INVERSES[options["link"]](mp.mpf(eta), options.get("link_options")))) for eta in answer["eta"]]
    )
    if "binomial" in options["family"].split("_")[0]:
        return mu.min() > 1e-8 and mu.max() < 1 - 1e-8
    size = np.abs(problem["columns"]["y"]).mean()
    if (options["family"], options["link"]) == ("gaussian", "identity"):
        return True
    return 1e-7 * size < np.abs(mu).min() <= np.abs(mu).max() < 1e7 * size


def judge(problem, answer, fit=glmengine.fit):
    """An outcome. Those that start with FAULT count against us."""
    frame, options = pd.DataFrame(problem["columns"]), problem["options"]
    interior = is_interior(problem, answer)
    try:
        ours = fit(problem["formula"], frame, **options)
    except glmengine.GlmError as error:
        if error.field == "covariance" and "leverage 1" in error.detail:  # R gives NaN, or rounding over rounding.
            return judge(problem | {"options": options | {"covariance": "model"}}, answer | {"std_errors": None}, fit)
        return f"FAULT: refused with {error.code}: {error}" if interior else f"refused ({error.code}); R has no maximum"
    codes = {notice.code for notice in ours.warnings}
    if "error" in answer:
        return "fitted where R fails"
    prediction = glmengine.predict(ours.model, ours.table)
    eta = prediction.linear_predictor
    if (limits := np.isnan(eta)).any():
        eta = np.where(limits, ours.model.likelihood.link.link(np.clip(prediction.mean, 0, None)), eta)
    for edge in ours.model.likelihood.edges if "boundary" in codes else ():
        eta = np.where(np.abs(eta - edge.eta) < 1e-8 * np.abs(eta[np.isfinite(eta)]).max(), edge.eta, eta)
    (mine, size), (theirs, _) = (
        log_likelihood(problem, eta, ours.theta),
        log_likelihood(problem, answer["eta"], answer["theta"]),
    )
    if "perfect_fit" in codes:
        size = max(size, 1e-12 * np.square(frame.y).sum())
    if not mine >= theirs - 1e-9 * size:
        return f"FAULT: log-likelihood {mine} is below R's {theirs}"
    if not interior:
        kind = min(codes & {"boundary", "separation", "theta_unbounded"}, default="interior")
        return f"at least as likely as R's unfinished fit ({kind})"
    if mine > theirs + 1e-7 * size:
        return "higher than R's local maximum"
    differing = [name for name, agrees in _agreements(ours, answer, codes) if not agrees]
    return f"FAULT: {', '.join(differing)} differ" if differing else "same as R"


def _agreements(ours, answer, codes):
    def close(mine, theirs, floor=0.0):
        theirs = np.array(theirs, float)
        tolerance = 1e-5 * np.fmax(np.abs(theirs), floor)
        return (
            np.shape(mine) == theirs.shape
            and ((np.abs(mine - theirs) <= tolerance) | (np.isnan(mine) & np.isnan(theirs))).all()
        )

    yield "status", not codes & {"boundary", "separation"}
    yield "df", ours.df_residual == answer["df_residual"]
    if len(ours.estimates) != len(answer["estimates"]):
        yield "columns", False
        return
    scale = np.nanmax(np.abs(ours.estimates), initial=0) * 1e-6
    yield "estimates", close(ours.estimates, answer["estimates"], np.fmax(ours.std_errors, scale))
    if "perfect_fit" in codes:
        return
    if answer["std_errors"] is not None:
        errors = np.array(answer["std_errors"], float)
        exact = (np.isnan(errors) & ~np.isnan(ours.estimates)) | (errors < 1e-6 * np.nanmax(errors, initial=0)) * (
            ours.model.spec.covariance != "model"
        )
        yield "errors", close(ours.std_errors[~exact], errors[~exact])
    yield "dispersion", close(ours.dispersion, answer["dispersion"])
    if ours.aic is not None and answer["aic"] is not None:
        yield "aic", close(ours.aic, answer["aic"], 1)
    if ours.null_deviance is not None and answer["null_deviance"] is not None:
        # With an offset R's null model is a fit of its own, which may stop short.
        yield "null deviance", ours.null_deviance <= answer["null_deviance"] * (1 + 1e-5)
        if not ours.model.encoding.offsets and not ours.model.encoding.exposure:
            yield "null deviance", close(ours.null_deviance, answer["null_deviance"])
