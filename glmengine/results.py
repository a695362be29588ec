"""The library's front door: `fit`, and what it returns."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import msgspec
import numpy as np
import pandas as pd

from glmengine.analyses.anova import anova
from glmengine.analyses.curves import effect_curve
from glmengine.analyses.diagnostics import diagnose
from glmengine.analyses.doses import doses
from glmengine.analyses.effects import effects
from glmengine.analyses.evaluation import Evaluation, evaluate
from glmengine.analyses.hypothesis import covariance_matrix, hypothesis
from glmengine.analyses.link_comparison import LinkComparison, compare_links, fit_links
from glmengine.analyses.model_comparison import Fitted, ModelComparison, compare_models
from glmengine.analyses.predict import STATUSES, Interval, UnknownLevels, predict
from glmengine.analyses.rating import rating_table
from glmengine.analyses.residual_shape import residual_shape
from glmengine.analyses.residuals import Residuals, residuals
from glmengine.errors import Notice
from glmengine.fitting import fit_table
from glmengine.model import Coefficient, Model, Statistics
from glmengine.numerics import Array
from glmengine.render.summary import summary
from glmengine.runtime import DEFAULT_RUNTIME, Runtime
from glmengine.solvers.shrinkage import Shrinkage
from glmengine.spec import Spec
from glmengine.table import Table

P = ParamSpec("P")
R = TypeVar("R")


def _of_model(analysis: Callable[Concatenate[Model, P], R]) -> Callable[Concatenate["Result", P], R]:
    @wraps(analysis)
    def method(self: "Result", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return analysis(self.model, *args, **kwargs)

    return method


def _of_rows(analysis: Callable[Concatenate[Model, Table, P], R]) -> Callable[Concatenate["Result", P], R]:
    @wraps(analysis)
    def method(self: "Result", /, *args: P.args, **kwargs: P.kwargs) -> R:
        kwargs.setdefault("runtime", self.runtime)
        return analysis(self.model, self.table, *args, **kwargs)

    return method


class Result:
    """A fitted model, with the table that it was fitted to. Every field of `statistics` is an attribute too."""

    def __init__(self, model: Model, table: Table, runtime: Runtime = DEFAULT_RUNTIME) -> None:
        self.model, self.table, self.runtime = model, table, runtime
        self.estimates: Array = model.estimates
        self.std_errors: Array = model.std_errors
        self.statistics: Statistics = model.statistics
        self.deviance: float = model.statistics.deviance
        self.shrinkage: Shrinkage | None = model.shrinkage
        self.warnings: tuple[Notice, ...] = model.warnings

    def __getattr__(self, name: str) -> Any:
        if name in Statistics.__struct_fields__:
            return getattr(self.statistics, name)
        raise AttributeError(f"A fit's result has no attribute {name!r}")

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.model.encoding.names()]

    @property
    def coefficients(self) -> pd.DataFrame:
        rows = map(msgspec.structs.astuple, self.model.coefficients())
        return pd.DataFrame(rows, columns=Coefficient.__struct_fields__).drop(columns="ratio").set_index("name")

    def predict(
        self,
        frame: pd.DataFrame,
        interval: Interval = "none",
        confidence_level: float = 0.95,
        unknown_levels: UnknownLevels = "error",
    ) -> pd.DataFrame:
        """One row for each of the frame's, under the same index."""
        table = Table.from_pandas(frame)
        prediction = predict(self.model, table, interval, confidence_level, unknown_levels, self.runtime)
        columns = {name: values for name, values in prediction._asdict().items() if values is not None}
        columns["status"] = pd.Categorical.from_codes(prediction.status, STATUSES, validate=False)
        return pd.DataFrame(columns, index=frame.index, copy=False)

    covariance_matrix = _of_model(covariance_matrix)
    hypothesis = _of_model(hypothesis)
    doses = _of_model(doses)
    anova = _of_rows(anova)
    effects = _of_rows(effects)
    effect_curve = _of_rows(effect_curve)
    rating_table = _of_rows(rating_table)
    residuals = _of_rows(residuals)
    residual_shape = _of_rows(residual_shape)
    diagnose = _of_rows(diagnose)

    def evaluate(self, frame: pd.DataFrame | Table, **options: Any) -> Evaluation:
        """On held-out rows. `options` are `by`, `bins` and `unknown_levels`."""
        return evaluate(self.model, _as_table(frame), runtime=self.runtime, **options)

    def compare(self, *others: "Result") -> ModelComparison:
        fits = [Fitted(str(place), result.model, result.table) for place, result in enumerate((self, *others), 1)]
        return compare_models(fits, self.runtime)

    def compare_links(
        self, links: Sequence[str] | None = None, predict_at: pd.DataFrame | None = None
    ) -> LinkComparison:
        """This model beside the same one under other links."""

        def refit(spec: Spec) -> Model:
            return self.model if spec == self.model.spec else fit_table(self.table, spec, self.runtime)

        rows = None if predict_at is None else Table.from_pandas(predict_at)
        return compare_links(fit_links(self.model.spec, links, refit), self.table, rows, runtime=self.runtime)

    def summary(self) -> str:
        return summary(self.model)

    def __repr__(self) -> str:
        return self.summary()


def fit(formula: str, frame: pd.DataFrame | Table, *, runtime: Runtime = DEFAULT_RUNTIME, **options: Any) -> Result:
    """Fit a generalized linear model. `options` are the fields of `Spec`, such as `family` and `link`."""
    table = _as_table(frame)
    return Result(fit_table(table, Spec.from_options({"formula": formula, **options}), runtime), table, runtime)


def _as_table(frame: pd.DataFrame | Table) -> Table:
    return frame if isinstance(frame, Table) else Table.from_pandas(frame)


def as_frame(rows: Sequence[msgspec.Struct] | Residuals) -> pd.DataFrame:
    """A list from an analysis, such as `anova().terms`, or the residuals, as a DataFrame."""
    if isinstance(rows, Residuals):
        return pd.DataFrame({k: v for k, v in msgspec.structs.asdict(rows).items() if isinstance(v, np.ndarray)})
    return pd.DataFrame(list(map(msgspec.structs.asdict, rows)))


def warm_up() -> None:
    """Compile every kernel, or load it from Numba's cache, so that no caller waits for that."""
    x = np.arange(24.0)
    frame = pd.DataFrame({"x": x, "g": np.resize(list("abc"), 24), "y": np.resize([0, 1, 1, 0, 1], 24)})
    result = fit("y ~ ns(x, 2) + x + g", frame, family="binomial", link="probit")
    result.predict(frame)
    result.effects()
    fit("y ~ x + g", frame, family="binomial", penalty={"folds": 2})
    fit("y ~ I(x * y)", frame, family="binomial", link="identity")  # Its maximum is on an edge.
    fit("x ~ g", frame, family="tweedie", family_options={"variance_power": 1.5})
