"""Analysis of deviance: what each term adds to the terms that it is tested after."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Literal

import numpy as np
from msgspec import Struct, structs

from glmengine.analyses.fitted import caveats, required_covariance, training_blocks
from glmengine.analyses.hypothesis import Test, check_test_size, judge, name_of_test, wald_statistic
from glmengine.design.encoding import Design, Encoding, Term
from glmengine.errors import GlmError, Notice
from glmengine.model import Model
from glmengine.numerics import finite_or_none
from glmengine.runtime import DEFAULT_RUNTIME, Run, Runtime
from glmengine.solvers.maximise import maximise
from glmengine.solvers.problem import Problem
from glmengine.table import Table

Loss = Callable[[frozenset[int]], tuple[float, int]]
"""How much worse the fit is without some terms, and how many degrees of freedom that frees."""


class TermTest(Struct, frozen=True):
    term: str
    df: int | None
    deviance: float | None
    """The drop in deviance. Null for a Wald test."""
    statistic: float | None
    p_value: float | None


class Anova(Struct, frozen=True):
    type: int
    method: Literal["likelihood_ratio", "wald"]
    """Wald under robust covariance or Firth's method, where a drop in deviance is not chi-square."""
    test: Test
    df_residual: float | None
    """For F."""
    terms: list[TermTest]
    warnings: list[Notice]


def anova(model: Model, table: Table, type: int = 2, runtime: Runtime = DEFAULT_RUNTIME) -> Anova:
    """Type 1 tests each term after the earlier ones, 2 after all that do not contain it, and 3 after all others."""
    if type not in (1, 2, 3):
        raise GlmError("invalid_request", "type must be 1, 2 or 3.", field="type")
    required_covariance(model, "An analysis of deviance")
    by_wald = model.spec.covariance != "model" or model.spec.method != "ml"
    encoding = _with_sum_contrasts(model.encoding) if type == 3 else model.encoding
    _check(model, by_wald, recoded=encoding.terms != model.encoding.terms)
    scale, df_residual = 1.0 if by_wald else float(model.statistics.dispersion or 1), model.reference.df
    warnings, tests = list(_caveats(model)), []
    with runtime.start(table) as run:
        loss = cache(_wald_loss(model) if by_wald else _deviance_loss(run, model, encoding))
        for index, term in enumerate(encoding.terms):
            run.report("testing", index)
            label, absent = encoding.label(term), _tested_without(encoding, index, type)
            (larger, freed_before), (smaller, freed) = loss(absent), loss(absent | {index})
            drop, df = max(smaller - larger, 0.0), freed - freed_before
            if math.isnan(smaller - larger):
                reason = "its covariance is singular" if by_wald else "a model without it cannot be fitted"
                warnings.append(Notice("no_test", f"{label} has no test, because {reason}."))
                tests.append(TermTest(label, None, None, None, None))
            elif df == 0:
                warnings.append(Notice("no_test", f"{label} has no test, because it adds nothing to the other terms."))
                tests.append(TermTest(label, 0, None if by_wald else 0.0, None, None))
            else:
                statistic, p_value = map(finite_or_none, judge(drop / scale, df, df_residual))
                tests.append(TermTest(label, df, None if by_wald else drop, statistic, p_value))
    method: Literal["likelihood_ratio", "wald"] = "wald" if by_wald else "likelihood_ratio"
    return Anova(type, method, name_of_test(df_residual), df_residual, tests, warnings)


def _tested_without(encoding: Encoding, index: int, type: int) -> frozenset[int]:
    """The terms that neither side of a term's test has."""
    if type != 2:
        return frozenset(range(index + 1, len(encoding.terms)) if type == 1 else ())
    own = {variable for variable, _ in encoding.terms[index].parts}
    return frozenset(k for k, term in enumerate(encoding.terms) if own < {variable for variable, _ in term.parts})


def _with_sum_contrasts(encoding: Encoding) -> Encoding:
    """A main effect beside an intercept spans the same in either coding, so it keeps its cheap integer codes."""
    terms = [
        Term(tuple((index, "sum" if coding == "treatment" else coding) for index, coding in term.parts))
        if len(term.parts) > 1 or not encoding.intercept
        else term
        for term in encoding.terms
    ]
    return structs.replace(encoding, terms=tuple(terms))


def _deviance_loss(run: Run, model: Model, encoding: Encoding) -> Loss:
    recoded, statistics = encoding.terms != model.encoding.terms, model.statistics
    design = Design(encoding) if recoded else model.design
    problem = Problem.of(run, training_blocks(run, model, design), design, model.likelihood)
    columns, rank = design.term_columns(), statistics.rank
    near = None if recoded or model.divergence else model.beta

    def loss(absent: frozenset[int]) -> tuple[float, int]:
        if not absent:
            return 0.0, 0
        kept = problem.columns[~np.isin(problem.columns, [column for k in absent for column in columns[k]])]
        if len(kept) == encoding.intercept:
            null = math.nan if statistics.null_deviance is None else statistics.null_deviance
            return null - statistics.deviance, rank - len(kept)
        try:
            point = maximise(problem.with_columns(kept), near)
        except GlmError as error:
            if error.code not in ("not_converged", "separation"):
                raise
            return math.nan, 0
        return point.deviance - statistics.deviance, rank - len(point.problem.columns)

    return loss


def _wald_loss(model: Model) -> Loss:
    columns = model.design.term_columns()

    def loss(absent: frozenset[int]) -> tuple[float, int]:
        tested = [column for k in sorted(absent) for column in columns[k]]
        if not tested:
            return 0.0, 0
        check_test_size(model, len(tested))
        combinations = np.equal.outer(tested, np.arange(len(model.beta))).astype(float)
        return wald_statistic(model, combinations, model.beta[tested]), len(tested)

    return loss


def _check(model: Model, by_wald: bool, recoded: bool) -> None:
    kind = "method 'firth'" if model.spec.method != "ml" else f"covariance '{model.spec.covariance}'"
    if by_wald and (model.aliasing or model.divergence):
        detail = f"Under {kind} terms get Wald tests, which aliased or infinite coefficients do not have."
        raise GlmError("invalid_request", f"{detail} Merge levels or drop terms until all are estimated.")
    if by_wald and recoded:
        detail = f"Under {kind} terms get Wald tests, and this fit's coefficients are not sum contrasts. Use type 2."
        raise GlmError("invalid_request", detail, field="type")
    if recoded and model.aliasing:
        detail = "With aliased coefficients, as from an empty cell, type 3 tests have no one meaning. Use type 2."
        raise GlmError("invalid_request", detail, field="type")


def _caveats(model: Model) -> Iterator[Notice]:
    yield from caveats(model)
    for option in model.fitted_options.keys() - model.spec.family_options.keys():
        yield Notice("option_held", f"The tests hold {option} at its estimate. To refit it, compare two models.")
