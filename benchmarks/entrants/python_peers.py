# mypy: disable-error-code="import-not-found"
"""glum, rustystats and statsmodels, each from a data frame to estimates and standard errors."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.entrants.serving import Server, read_means
from benchmarks.worker import Trial, sampled
from benchmarks.workloads import Skipped, Workload, load


def glum(workload: str) -> Trial:
    import tabmat
    from glum import GeneralizedLinearRegressor

    w = load(workload).for_peers()
    if w.link == "probit":
        raise Skipped("has no probit link")
    predictors, y = w.frame[w.numbers + w.factors], w.frame[w.response].to_numpy(float)
    dispersion = None if w.family == "gamma" else 1.0

    def run() -> Any:
        x, offset = tabmat.from_df(predictors, drop_first=True), _offset(w)
        model = GeneralizedLinearRegressor(
            family=w.family, link=w.link, alpha=0, gradient_tol=1e-7, robust=False, expected_information=True
        ).fit(x, y, offset=offset)
        return model, model.std_errors(x, y, offset=offset, dispersion=dispersion)

    # glum always inflates the covariance by n / (n − p).
    correction = np.sqrt(1 - w.n_coefficients / len(y))
    return Trial(run, lambda fit: w.answer([fit[0].intercept_, *fit[0].coef_], fit[1] * correction))


def glum_lasso(workload: str, folds: int, strength: float) -> Trial:
    from glum import GeneralizedLinearRegressor, GeneralizedLinearRegressorCV

    w = load(workload).for_peers()
    x, y = w.frame[w.numbers + w.factors], w.frame[w.response].to_numpy(float)
    lasso = {"family": w.family, "link": w.link, "l1_ratio": 1, "drop_first": True, "scale_predictors": True}

    def read(_: Any) -> Any:
        model = GeneralizedLinearRegressor(alpha=strength, gradient_tol=1e-7, **lasso).fit(x, y, offset=_offset(w))
        return {name: [float(model.coef_[j])] for j, name in enumerate(w.numbers)}

    search = GeneralizedLinearRegressorCV(cv=folds, min_alpha_ratio=1e-4, **lasso)
    return Trial(lambda: search.fit(x, y, offset=_offset(w)), read)


def rustystats(workload: str) -> Trial:
    import polars
    from rustystats import glm_dict

    w = load(workload).for_peers()
    if w.link == "probit":
        raise Skipped("has no probit link")
    w.check_dense_design()
    # It orders levels as text.
    padded = {name: w.frame[name].cat.codes.map("{:05}".format).astype("category") for name in w.factors}
    data = polars.from_pandas(w.frame.assign(**padded))
    terms = {name: {"type": "categorical" if name in padded else "linear"} for name in w.numbers + w.factors}

    def run() -> Any:
        model = glm_dict(w.response, terms, data, family=w.family, link=w.link, exposure=w.exposure).fit()
        return model.feature_names, model.params, model.bse()

    def read(fit: Any) -> Any:
        # It puts the factors before the numbers.
        order = sorted(range(len(fit[0])), key=lambda j: (j > 0, fit[0][j] not in w.numbers))
        return w.answer(fit[1][order], fit[2][order])

    return Trial(run, read)


def statsmodels(workload: str) -> Trial:
    from statsmodels.api import GLM

    w = load(workload).for_peers()
    w.check_dense_design()
    family = statsmodels_family(w)

    def run() -> Any:
        columns = [w.frame[w.numbers], *(pd.get_dummies(w.frame[name], drop_first=True) for name in w.factors)]
        x = np.column_stack([np.ones(len(w.frame)), *columns])
        fit = GLM(w.frame[w.response].to_numpy(float), x, family, offset=_offset(w), hasconst=True).fit()
        return fit.params, fit.bse

    return Trial(run, lambda fit: w.answer(*fit))


def bulk_predict(workload: str, n_rows: int) -> Trial:
    w = load(workload)
    model, rows = formula_model(w), w.new_rows(n_rows)
    return Trial(lambda: model.predict(rows), sampled)


def one_row_predict(workload: str) -> Trial:
    server = _plain_server(workload)
    return server.load("/predict", {"rows": load(workload).new_rows(1).to_dict("records")}, read_means)


def empty_route(workload: str) -> Trial:
    return _plain_server(workload).load("/empty", {}, lambda _: {})


@cache
def _plain_server(workload: str) -> Server:
    return Server.start("benchmarks.entrants.plain_fastapi", workload)


def formula_model(w: Workload) -> Any:
    from statsmodels.formula.api import glm

    return glm(w.formula.replace("log(", "np.log("), w.frame, family=statsmodels_family(w)).fit()


def statsmodels_family(w: Workload) -> Any:
    from statsmodels.api import families

    return getattr(families, w.family.title())(getattr(families.links, w.link.title())())


def _offset(w: Workload) -> Any:
    return np.log(w.frame[w.exposure].to_numpy()) if w.exposure else None
