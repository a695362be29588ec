"""What is measured, against whom, and the targets. A suite's docstring is its method in the report."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.contest import Contestant, Outcome, contestant
from benchmarks.environment import Environment
from benchmarks.rows import Row
from benchmarks.variants import VARIANTS
from benchmarks.workloads import LARGE, Skipped, Workload, kept_file, load, plain_name

LONG_CAP = 60
PYTHON_FITTERS, R_FITTERS = ("glum", "rustystats", "statsmodels"), ("glm", "fastglm", "fixest")
EFFECTS_OF = {
    "diamonds": ["depth", "cut"],
    "flights": ["distance", "air_time", "origin"],
    "motor": ["ageph", "bm", "coverage"],
}
FOLDS = 10
WIDE_ROWS = 300_000


class Stage(ExitStack):
    """The contestants of one suite, which leave when it ends."""

    def __init__(self, environment: Environment, motor: Path | None, only: list[str]) -> None:
        super().__init__()
        self.environment, self.motor, self.only = environment, motor, only
        self.contestants: dict[str, Contestant] = {}

    def __getitem__(self, entrant: str) -> Contestant:
        if entrant not in self.contestants:
            self.contestants[entrant] = self.enter_context(contestant(self.environment.command(entrant)))
        return self.contestants[entrant]

    def wants(self, name: str) -> bool:
        return not self.only or any(word in name for word in self.only)

    def each(self, names: tuple[str, ...], rows: Callable[[Workload], Iterator[Row]]) -> Iterator[Row]:
        for name in filter(self.wants, names):
            try:
                yield from rows(load(name, self.motor))
            except Skipped as reason:
                yield Row(name, Outcome(skipped=str(reason)), {})


def fits(stage: Stage) -> Iterator[Row]:
    """From a data frame in memory, with factors already categorical, to estimates and standard errors. fixest absorbs
    the factors and gives them no standard errors."""

    def rows(w: Workload) -> Iterator[Row]:
        ours = stage["our_library"].measure(job("fit", w), LONG_CAP)
        expected, target = stage["our_library"].answer, {"small": 1, "levels": 2}.get(w.name, 5)
        cap = cap_for(ours, 2 * target)
        jobs = {name: ("python_peers", job(name, w)) for name in PYTHON_FITTERS}
        jobs |= {name: ("R", r_job(name, w)) for name in R_FITTERS}
        peers = {name: stage[entrant].measure(task, cap, expected=expected) for name, (entrant, task) in jobs.items()}
        yield Row(title(w), ours, peers, target)

    return stage.each(("small", *LARGE, "levels"), rows)


def upload(stage: Stage) -> Iterator[Row]:
    """One CSV file is uploaded and fitted, and the reply received. The table and the model are deleted between runs.
    H2O is warmed up first, and told the columns' types."""

    def rows(w: Workload) -> Iterator[Row]:
        ours = stage["our_service"].measure(job("upload_and_fit", w), LONG_CAP, budget=12)
        cap, expected = cap_for(ours, 6, least=30), stage["our_service"].answer
        yield Row(title(w), ours, {"H2O": stage["h2o_rest"].measure(job("upload_and_fit", w), cap, 6, expected)}, 5)

    return stage.each(("small", *LARGE), rows)


def serving(stage: Stage) -> Iterator[Row]:
    """The diamonds model on one worker, under wrk with 16 connections. Bulk prediction is over HTTP and includes
    standard errors; statsmodels gives only the means, in process. The Parquet and CSV files are as pyarrow writes them
    by default, and the Arrow file is uncompressed."""
    service, peers = stage["our_service"], stage["python_peers"]

    def rows(w: Workload) -> Iterator[Row]:
        ours = service.measure(job("one_row_predict", w), LONG_CAP, budget=3)
        plain = peers.measure(job("one_row_predict", w), LONG_CAP, 3, service.answer)
        yield Row("predict one row", ours, {"FastAPI over statsmodels": plain}, 15, unit="requests")

        empty = {"an empty FastAPI route": peers.measure(job("empty_route", w), LONG_CAP, budget=3)}
        for stacked in (1, 40):
            ours = service.measure(job("cache_hit", w, stacked=stacked), LONG_CAP, budget=3)
            yield Row(f"cache hit, {stacked * len(w.frame):,} rows", ours, empty, 3, at_most=True, unit="requests")

        bulk = job("bulk_predict", w, n_rows=1_000_000)
        for format, target in (("Arrow", 5), ("Parquet", 5), ("CSV", None)):
            ours = service.measure(bulk | {"format": format.lower()}, LONG_CAP)
            peer = peers.measure(bulk, LONG_CAP, expected=service.answer)
            yield Row(f"predict 1,000,000 rows, {format} in and out", ours, {"statsmodels": peer}, target)

    return stage.each(("diamonds",), rows)


def memory(stage: Stage) -> Iterator[Row]:
    """The rise in peak resident memory during the first fit of a process that already holds the table."""

    def rows(w: Workload) -> Iterator[Row]:
        ours = stage["our_library"].measure(job("memory", w), LONG_CAP, budget=0)
        stage["our_library"].stop()
        allowed = {"the columns and 150 MB": Outcome(float(w.frame.memory_usage(index=False).sum()) + 150e6)}
        yield Row(title(w), ours, allowed, 1, at_most=True, unit="bytes")

    return stage.each((*LARGE, "levels"), rows)


def scaling(stage: Stage) -> Iterator[Row]:
    """A logit fit to simulated rows, against the same fit to a tenth as many."""
    for design, n_rows in (("dense", 1_000_000), ("mixed", 5_000_000)):
        if stage.wants(design):
            tenth, whole = (
                stage["our_library"].measure({"task": "rows", "design": design, "n_rows": n}, LONG_CAP)
                for n in (n_rows // 10, n_rows)
            )
            yield Row(f"{design}, {n_rows:,} rows", whole, {"a tenth of the rows": tenth}, 12, at_most=True)


def analyses(stage: Stage) -> Iterator[Row]:
    """R starts from a fitted `glm`, and so do we, except that our robust errors include the whole fit. Marginal effects
    are for two or three variables, one of them a factor. diamonds has no target: R finishes it, so answers compare."""
    library = stage["our_library"]

    def rows(w: Workload) -> Iterator[Row]:
        for label, task, peer, options in (
            ("type 2 anova", "anova", "car", {}),
            ("HC3 errors", "fit", "sandwich", {"covariance": "HC3"}),
            ("marginal effects", "effects", "marginaleffects", {"variables": EFFECTS_OF[w.name]}),
        ):
            ours = library.measure(job(task, w, **options), LONG_CAP)
            target, cap = (None, LONG_CAP) if w.name == "diamonds" else (5, cap_for(ours, 6, least=5))
            theirs = stage["R"].measure(r_job(peer, w) | options, cap, expected=library.answer)
            yield Row(f"{label}, {w.name}", ours, {peer: theirs}, target)

    return stage.each(tuple(EFFECTS_OF), rows)


def lasso(stage: Stage) -> Iterator[Row]:
    """A path of 100 strengths with ten folds, each package at its default tolerance. Folds differ, so slopes are
    compared by an untimed fit at the strength that we chose. small has no target: the peers always finish it."""
    library = stage["our_library"]

    def rows(w: Workload) -> Iterator[Row]:
        ours = library.measure(job("lasso", w), LONG_CAP)
        options = {"folds": FOLDS, "strength": library.answer.pop("strength", [0.01])[0]}
        target, cap = (None, LONG_CAP) if w.name == "small" else (2, cap_for(ours, 2.5, least=10))
        peers = {
            "glmnet": stage["R"].measure(r_job("glmnet", w) | options, cap, expected=library.answer),
            "glum": stage["python_peers"].measure(job("glum_lasso", w, **options), cap, expected=library.answer),
        }
        yield Row(title(w), ours, peers, target)

    return stage.each(("small", "flights", "motor"), rows)


def wide(stage: Stage) -> Iterator[Row]:
    """Ours alone, on 300,000 simulated rows. The baseline is a logit fit to four numbers and factors of 10 and 50
    levels. Each row changes one thing, and its ratio is its time per row over the baseline's."""
    sized = {"n_rows": WIDE_ROWS}
    jobs = {name: ("our_library", {"task": "variant", "name": name, **sized}) for name in VARIANTS}
    jobs["link comparison"] = "our_library", {"task": "link_comparison", **sized}
    jobs["hashing the table"] = "our_service", {"task": "hashing", **sized}
    for layout in ("columns", "rows"):
        jobs[f"inline JSON {layout}, over HTTP"] = "our_service", {"task": "inline_fit", "layout": layout, **sized}
    baseline = {"baseline": stage["our_library"].measure(jobs.pop("baseline")[1], LONG_CAP)}
    for name, (entrant, task) in jobs.items():
        budget = 2 if entrant == "our_service" else 0.4  # Enough that a server's first, cold call is not its only one.
        if stage.wants(name):
            yield Row(name, stage[entrant].measure(task, 10, budget), baseline, at_most=True)
    if stage.wants("start-up"):
        yield Row("start-up of the service", stage["our_service"].measure({"task": "start_up"}, LONG_CAP), {})


SUITES = {suite.__name__: suite for suite in (fits, upload, serving, memory, scaling, analyses, lasso, wide)}


def cap_for(ours: Outcome, factor: float, least: int = 3) -> int:
    """Whole seconds, and enough that a peer which is stopped has shown the target to be met."""
    return max(least, int(factor * (ours.figure or 0)) + 1) if not ours.capped else least


def title(w: Workload) -> str:
    return f"{w.name}, {len(w.frame):,} × {w.n_coefficients:,}"


def job(task: str, w: Workload, **options: Any) -> dict[str, Any]:
    return {"task": task, "workload": w.name, **options}


def r_job(task: str, w: Workload) -> dict[str, Any]:
    """R gets the model in parts, and the columns as one file of doubles, which needs no package to read."""

    def write(path: Path) -> None:
        with path.open("wb") as file:
            for name, column in frame.items():
                (column.cat.codes if name in w.factors else column).to_numpy(float).tofile(file)

    frame = w.for_peers().frame
    table = {"file": str(kept_file(f"{w.name}.f64", write)), "columns": list(frame), "n_rows": len(frame)}
    model = {"response": w.response, "numbers": list(map(plain_name, w.numbers)), "factors": w.factors, **w.options}
    return {"task": task, "names": w.names, **table, **model}
