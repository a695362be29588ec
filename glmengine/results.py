"""The library's front door: `fit`, and what it returns."""

from typing import Any

import msgspec
import numpy as np
import pandas as pd

from glmengine.analyses.predict import STATUSES, Interval, UnknownLevels, predict
from glmengine.errors import Notice
from glmengine.fitting import fit_table
from glmengine.model import Coefficient, Model, Statistics
from glmengine.numerics import Array
from glmengine.render.summary import summary
from glmengine.runtime import DEFAULT_RUNTIME, Runtime
from glmengine.spec import Spec
from glmengine.table import Table


class Result:
    """A fitted model, with the table that it was fitted to. Every field of `statistics` is an attribute too."""

    def __init__(self, model: Model, table: Table, runtime: Runtime = DEFAULT_RUNTIME) -> None:
        self.model, self.table, self.runtime = model, table, runtime
        self.estimates: Array = model.estimates
        self.std_errors: Array = model.std_errors
        self.statistics: Statistics = model.statistics
        self.deviance: float = model.statistics.deviance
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

    def summary(self) -> str:
        return summary(self.model)

    def __repr__(self) -> str:
        return self.summary()


def fit(formula: str, frame: pd.DataFrame, *, runtime: Runtime = DEFAULT_RUNTIME, **options: Any) -> Result:
    """Fit a generalized linear model. `options` are the fields of `Spec`, such as `family` and `link`."""
    table = Table.from_pandas(frame)
    return Result(fit_table(table, Spec.from_options({"formula": formula, **options}), runtime), table, runtime)


def warm_up() -> None:
    """Compile every kernel, or load it from Numba's cache, so that no caller waits for that."""
    x = np.arange(24.0)
    frame = pd.DataFrame({"x": x, "g": np.resize(list("abc"), 24), "y": np.resize([0, 1, 1, 0, 1], 24)})
    fit("y ~ ns(x, 2) + x + g", frame, family="binomial", link="probit").predict(frame)
