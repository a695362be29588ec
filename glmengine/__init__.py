"""Generalized linear models: R's answers, right also where R fails, and fast.

>>> result = glmengine.fit("bought ~ age + income", frame, family="binomial")
>>> print(result.summary())
"""

from glmengine.analyses.anova import Anova, anova
from glmengine.analyses.curves import EffectCurve, effect_curve
from glmengine.analyses.diagnostics import Diagnostics, diagnose
from glmengine.analyses.doses import Doses, doses
from glmengine.analyses.effects import Effects, effects
from glmengine.analyses.evaluation import Evaluation, evaluate
from glmengine.analyses.hypothesis import CovarianceMatrix, Hypothesis, covariance_matrix, hypothesis
from glmengine.analyses.link_comparison import LinkComparison, best_first, compare_links, fit_links
from glmengine.analyses.model_comparison import Fitted, ModelComparison, compare_models
from glmengine.analyses.predict import STATUSES, Prediction, predict, prediction_inputs
from glmengine.analyses.rating import RatingTable, rating_table
from glmengine.analyses.residual_shape import residual_shape
from glmengine.analyses.residuals import Residuals, residuals
from glmengine.columns import Kind
from glmengine.errors import ErrorCode, GlmError, Notice
from glmengine.executors import Executor, LocalExecutor
from glmengine.families import FAMILIES, FAMILY_SYNONYMS, Family, make_family
from glmengine.fitting import estimate_memory, fit_table
from glmengine.limits import Limits
from glmengine.links import LINKS, Link, make_link
from glmengine.model import NUMERICAL_VERSION, Coefficient, Model, Ratio, Statistics
from glmengine.parquet import read_parquet
from glmengine.results import Result, as_frame, fit, warm_up
from glmengine.runtime import Progress, Runtime
from glmengine.solvers.shrinkage import PathStep, Shrinkage
from glmengine.spec import Penalty, Spec, resolve
from glmengine.table import Table

__all__ = [
    "FAMILIES", "FAMILY_SYNONYMS", "LINKS", "NUMERICAL_VERSION", "STATUSES", "Anova", "Coefficient",
    "CovarianceMatrix", "Diagnostics", "Doses", "EffectCurve", "Effects", "ErrorCode", "Evaluation", "Executor",
    "Family", "Fitted", "GlmError", "Hypothesis", "Kind", "Limits", "Link", "LinkComparison", "LocalExecutor",
    "Model", "ModelComparison", "Notice", "PathStep", "Penalty", "Prediction", "Progress", "RatingTable", "Ratio",
    "Residuals", "Result", "Runtime", "Shrinkage", "Spec", "Statistics", "Table", "anova", "as_frame", "best_first",
    "compare_links", "compare_models", "covariance_matrix", "diagnose", "doses", "effect_curve", "effects",
    "estimate_memory", "evaluate", "fit", "fit_links", "fit_table", "hypothesis", "make_family", "make_link",
    "predict", "prediction_inputs", "rating_table", "read_parquet", "residual_shape", "residuals", "resolve",
    "warm_up",
]  # fmt: skip
