"""Generalized linear models: R's answers, right also where R fails, and fast.

>>> result = glmengine.fit("bought ~ age + income", frame, family="binomial")
>>> print(result.summary())
"""

from glmengine.analyses.predict import STATUSES, Prediction, predict
from glmengine.columns import Kind
from glmengine.errors import ErrorCode, GlmError, Notice
from glmengine.executors import Executor, LocalExecutor
from glmengine.families import FAMILIES, FAMILY_SYNONYMS, Family, make_family
from glmengine.fitting import estimate_memory, fit_table
from glmengine.limits import Limits
from glmengine.links import LINKS, Link, make_link
from glmengine.model import NUMERICAL_VERSION, Coefficient, Model, Ratio, Statistics
from glmengine.results import Result, fit, warm_up
from glmengine.runtime import Progress, Runtime
from glmengine.spec import Penalty, Spec, resolve
from glmengine.table import Table

__all__ = [
    "FAMILIES", "FAMILY_SYNONYMS", "LINKS", "NUMERICAL_VERSION", "STATUSES", "Coefficient", "ErrorCode", "Executor",
    "Family", "GlmError", "Kind", "Limits", "Link", "LocalExecutor", "Model", "Notice", "Penalty", "Prediction",
    "Progress", "Ratio", "Result", "Runtime", "Spec", "Statistics", "Table", "estimate_memory", "fit", "fit_table",
    "make_family", "make_link", "predict", "resolve", "warm_up",
]  # fmt: skip
