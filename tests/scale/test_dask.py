"""Every estimator and analysis on a real cluster, and what happens when parts of it die."""

import socket
import time
from contextlib import closing

import pyarrow as pa
import pytest

import glmengine
from glmengine import GlmError, Runtime, Spec, Table, fit_table
from glmengine.parquet import Unreachable
from glmengine.serial import to_json
from tests.drills.server import until
from tests.scale.cluster import Cluster
from tests.scale.support import claims, on_disk

POISSON = {"formula": "count ~ ns(x, 3) + poly(z, 2) + region", "family": "poisson", "exposure": "time"}
LOGIT = {"formula": "hit ~ x + region", "family": "binomial"}
FITS = {
    "knots and levels": POISSON,
    "filter and frequencies": {**POISSON, "filter": "x < 1", "frequency_weights": "copies"},
    "theta": {"formula": "count ~ region", "family": "negative_binomial"},
    "power": {"formula": "cost ~ x", "family": "tweedie"},
    "firth": {**LOGIT, "method": "firth"},
    "profile": {**LOGIT, "formula": "hit ~ x", "intervals": "profile"},
    "sandwich": {**LOGIT, "covariance": "HC3"},
    "clusters": {**LOGIT, "covariance": "cluster", "cluster": "agent"},
    "penalty": {**LOGIT, "penalty": {"folds": 2, "l1_ratio": 0.5}},
    "separation": {**LOGIT, "formula": "I(hit & region != 'east') ~ x + region"},
    "aliasing": {"formula": "cost ~ x + I(2 * x) + cut(z, 3) + factor(agent)"},
    "boundary": {"formula": "I(x > 0 | hit) ~ x", "family": "binomial", "link": "log"},
}
ANALYSES = {
    "anova": lambda m, t, r: [glmengine.anova(m, t, type, r) for type in (1, 2, 3)],
    "effects": lambda m, t, r: [glmengine.effects(m, t, comparison=c, runtime=r) for c in ("difference", "ratio")],
    "curve": lambda m, t, r: glmengine.effect_curve(m, t, "x", runtime=r),
    "residuals": lambda m, t, r: glmengine.residuals(m, t, 480, 40, r),
    "shape": lambda m, t, r: glmengine.residual_shape(m, t, r),
    "diagnostics": lambda m, t, r: glmengine.diagnose(m, t, r),
    "evaluation": lambda m, t, r: glmengine.evaluate(m, t, ["x", "region"], runtime=r),
    "prediction": lambda m, t, r: glmengine.predict(m, t, "prediction", runtime=r),
}


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """The same rows on disk and in memory."""
    frame = claims()
    return on_disk(frame, tmp_path_factory.mktemp("claims"), 170), Table.from_arrow(pa.table(frame), 170)


@pytest.fixture
def both(tables, dask):
    def same(compute):
        passes = dask.traffic["passes"]
        assert to_json(compute(tables[0], Runtime(dask))) == to_json(compute(tables[1], Runtime()))
        assert dask.traffic["passes"] > passes

    return same


def fit(table, runtime, options=POISSON):
    return fit_table(table, Spec.from_options(options), runtime)


def sites(dask):
    return sum(map(len, dask.client().has_what().values()))


@pytest.mark.parametrize("name", FITS)
def test_a_fit_is_the_same_to_the_last_digit(both, name):
    both(lambda table, runtime: fit(table, runtime, FITS[name]))


@pytest.mark.parametrize("options", [POISSON, LOGIT], ids=["poisson", "logit"])
@pytest.mark.parametrize("name", ANALYSES)
def test_an_analysis_is_the_same_to_the_last_digit(both, tables, name, options):
    model = fit(tables[1], Runtime(), options)
    both(lambda table, runtime: ANALYSES[name](model, table, runtime))


def test_tables_and_comparisons_are_the_same_to_the_last_digit(both):
    def compare(table, runtime):
        def result(options):
            return glmengine.Result(fit(table, runtime, options), table, runtime)

        small, large = result({**POISSON, "formula": "count ~ x + z + region"}), result(POISSON)
        return small.rating_table(), small.compare(large), result(LOGIT).compare_links(["logit", "probit"])

    both(compare)


def test_no_rows_travel(dask, tmp_path):
    def traffic(rows):
        before = dask.traffic.copy()
        fit(on_disk(claims(rows), tmp_path, rows // 4), Runtime(dask), LOGIT)
        used = dask.traffic - before
        return (used["sent"] + used["received"]) / used["passes"]

    assert traffic(100_000) < 1.25 * traffic(1000) < 20_000


def test_the_first_bad_row_is_named_and_stays_out_of_the_logs(dask, cluster, tmp_path):
    frame = claims()
    frame.loc[[400, 600], "count"] = -987654
    with pytest.raises(GlmError, match="-987654") as caught:
        fit(on_disk(frame, tmp_path, 100), Runtime(dask))
    assert caught.value.row == 401
    assert "987654" not in cluster.log()


def test_cancelling_stops_the_workers_and_frees_what_they_kept(dask, tmp_path):
    marks = tmp_path / "marks"
    marks.mkdir()

    def slowly(rows):
        (marks / str(rows.start)).touch()
        time.sleep(0.2)
        return 1

    def cancel(_):
        if list(marks.iterdir()):
            raise TimeoutError

    table = on_disk(claims(), tmp_path, 10)
    with pytest.raises(TimeoutError), Runtime(dask, watch=cancel).start(table) as run:
        run.partitions.reduce(slowly)
    fit(table, Runtime(dask), LOGIT)  # It has to wait for the workers' threads.
    assert len(list(marks.iterdir())) < len(table.partitions) / 2
    until(lambda: not sites(dask), 10)


def test_workers_may_die_in_mid_fit(dask, tables, tmp_path):
    def kill(progress):
        if progress.iteration == 2 and own.workers[0].poll() is None:
            own.kill(own.workers[0])
        if progress.iteration == 3 and own.workers[1].poll() is None:
            own.kill(own.workers[1])
            own.add_workers(1)

    with Cluster(tmp_path) as own, closing(type(dask)(own.address)) as executor:
        model = fit(tables[0], Runtime(executor, watch=kill))
        assert [worker.poll() for worker in own.workers] == [-9, -9, None]
        assert model.statistics.iterations > 3
        assert model.to_json() == fit(tables[1], Runtime()).to_json()

        executor.patience = 1
        with pytest.raises(Unreachable):
            fit(tables[0], Runtime(executor, watch=lambda at: at.iteration == 2 and own.kill(own.scheduler)))


def test_an_absent_scheduler_is_named(dask, tables):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(Unreachable, match="scheduler"):
            fit(tables[0], Runtime(type(dask)(f"tcp://127.0.0.1:{deaf.getsockname()[1]}", patience=0.3)))
