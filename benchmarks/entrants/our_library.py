"""glmengine, called as a library. It keeps no fits."""

import ctypes
import gc
import re
import sys
from pathlib import Path
from typing import Any

import pyarrow as pa

import glmengine
from benchmarks.variants import VARIANTS, mixed
from benchmarks.worker import Answer, Trial
from benchmarks.workloads import Skipped, dense, load, plain_name

glmengine.warm_up()


def fit(workload: str, **more: Any) -> Trial:
    w = load(workload)
    formula, options = w.formula, w.options | more
    return Trial(
        lambda: glmengine.fit(formula, w.frame, **options), lambda fit: w.answer(fit.estimates, fit.std_errors)
    )


def anova(workload: str) -> Trial:
    result = fit(workload).run()
    return Trial(lambda: result.anova(type=2), lambda table: {plain_name(t.term): [t.deviance] for t in table.terms})


def effects(workload: str, variables: list[str]) -> Trial:
    w, result = load(workload), fit(workload).run()

    def read(table: Any) -> Answer:
        codes = {(name, str(level)): k for name in w.factors for k, level in enumerate(w.frame[name].cat.categories)}
        return {
            e.variable if e.level is None else f"{e.variable} {codes[e.variable, e.level]}": [e.estimate, e.std_error]
            for e in table.effects
        }

    return Trial(lambda: result.effects(variables=variables), read)


def lasso(workload: str) -> Trial:
    w = load(workload)

    def read(result: Any) -> Answer:
        """Folds differ between packages, so they are compared at the strength that we chose."""
        estimates = dict(zip(w.names, result.estimates.tolist(), strict=True))
        return {name: [estimates[name]] for name in w.numbers} | {"strength": [result.model.shrinkage.strength]}

    return Trial(fit(workload, penalty={"l1_ratio": 1}).run, read)


def rows(design: str, n_rows: int) -> Trial:
    frame = dense(n_rows, 50) if design == "dense" else mixed(n_rows)[["y", "x0", "x1", "x2", "x3", "a", "b"]]
    return Trial(lambda: glmengine.fit("y ~ .", frame, family="binomial"))


def variant(name: str, n_rows: int) -> Trial:
    formula, options, change = VARIANTS[name]
    frame = change(mixed(n_rows))
    return Trial(lambda: glmengine.fit(formula, frame, **options))


def link_comparison(n_rows: int) -> Trial:
    return Trial(variant("baseline", n_rows).run().compare_links)


def memory(workload: str) -> Trial:
    """How far a fit raises the peak resident memory of a process that holds the table."""
    if sys.platform != "linux":
        raise Skipped("needs Linux")
    run = fit(workload).run

    def peak() -> int:
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    def growth() -> int:
        # Memory that loading freed but kept would hide some of the fit's.
        gc.collect()
        pa.default_memory_pool().release_unused()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before = peak()
        run()
        return peak() - before

    return Trial(growth, measures_itself=True)
