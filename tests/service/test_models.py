import gc
import gzip
import io
import json
import math
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from pytest import approx

from glmengine import Penalty, Spec, Statistics, Table
from service import fit_request
from service.fit_request import FitFields
from service.routes.models import FittedModel
from tests.drills.server import FIT, table_file, until
from tests.service.helpers import AT_TEN, COLUMNS, CSV, FLAT, LINE, fit, ok, refusal


def as_file(columns, format):
    file, table = io.BytesIO(), pa.table(columns)
    if format == "arrow":
        with pa.ipc.new_stream(file, table.schema) as writer:
            writer.write_table(table)
    else:
        (pq.write_table if format == "parquet" else pyarrow.csv.write_csv)(table, file)
    return file.getvalue()


READERS = {"arrow": lambda f: pa.ipc.open_stream(f).read_all(), "parquet": pq.read_table, "csv": pyarrow.csv.read_csv}


def test_a_fit_and_its_prediction_match_least_squares(client):
    model = fit(client)
    assert [c["estimate"] for c in model["coefficients"]] == approx([0.6, 0.8])
    assert (model["n_obs"], model["df_residual"], model["deviance"]) == (5, 3, approx(3.6))
    assert model["inputs"] == [{"name": "x", "type": "number"}]
    assert ok(client.get(f"/v1/models/{model['id']}")) == {**model, "cached": True}
    first, from_memory = (ok(client.post(f"/v1/models/{model['id']}/predict", json=AT_TEN)) for _ in range(2))
    assert first == from_memory
    assert first["mean"] == approx([8.6])
    assert first["std_error"] == approx([math.sqrt(1.2 * (1 / 5 + 49 / 10))])


def test_the_schemas_have_every_field_of_the_engine():
    for schema, struct in [(FitFields, Spec), (fit_request.Penalty, Penalty), (FittedModel, Statistics)]:
        assert set(schema.model_fields) >= set(struct.__struct_fields__)


def test_a_cross_validated_fit_reports_its_path_and_its_request_can_be_sent_again(client):
    dataset = {"dataset_id": ok(client.post("/v1/datasets", content=table_file(0, 200)))["id"]}
    model = fit(client, dataset | FIT, penalty={"folds": 3})
    assert model["shrinkage"]["strength"] in [step["strength"] for step in model["shrinkage"]["path"]]
    assert fit(client, dataset | model["request"])["id"] == model["id"]


def test_one_table_and_request_have_one_id_however_spelt(client):
    model = fit(client)
    datasets = {ok(client.post("/v1/datasets", content=as_file(COLUMNS, format)))["id"] for format in READERS}
    assert datasets == {model["dataset_id"]}
    rows = [{"x": float(x), "y": y} for x, y in zip(*COLUMNS.values(), strict=True)]
    by_id = {"dataset_id": model["dataset_id"]}
    respelt = [{"rows": rows, "formula": "y~x", "link": "identity"}, by_id | model["request"]]
    for request in respelt + 3 * [by_id | {"formula": "y ~ ."}]:
        assert fit(client, request) == {**model, "cached": True}
    assert not model["cached"]
    assert fit(client, confidence_level=0.9)["id"] != model["id"]


def test_identical_requests_at_once_share_one_fit(client, held):
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(fit, client) for _ in range(4)]
        until(lambda: held.started and "glmengine_calls 4.0" in client.get("/metrics").text)
        ok(client.get("/healthz"))
        held.go.set()
    assert len(held.started) == 1
    assert sorted(call.result()["cached"] for call in calls) == [False, True, True, True]


def test_a_deletion_by_one_worker_holds_at_once_for_another(start):
    one, other = start(), start()
    model = fit(one)
    request = {"dataset_id": model["dataset_id"], "formula": "y ~ x"}
    for _ in range(2):
        fit(other, request)
        ok(other.post(f"/v1/models/{model['id']}/predict", json=AT_TEN))
    ok(one.delete(f"/v1/datasets/{model['dataset_id']}"))
    assert refusal(other.post("/v1/models", json=request)) == (404, "not_found")
    assert ok(other.post(f"/v1/models/{model['id']}/predict", json=AT_TEN))["mean"] == approx([8.6])
    ok(one.delete(f"/v1/models/{model['id']}"))
    assert refusal(other.post(f"/v1/models/{model['id']}/predict", json=AT_TEN)) == (404, "not_found")


def test_nothing_depends_on_the_caches(start):
    client = start(table_cache_bytes=0, model_cache_bytes=0)
    model = fit(client)
    assert ok(client.post(f"/v1/models/{model['id']}/predict", json=AT_TEN))["mean"] == approx([8.6])


def test_lists_are_paged_newest_first(client):
    ids = [fit(client, request)["id"] for request in (LINE, FLAT)]
    page = ok(client.get("/v1/models?limit=1&offset=1"))
    assert (page["total"], [model["id"] for model in page["models"]]) == (2, ids[:1])
    assert ok(client.get("/v1/models?dataset_id=ds_other"))["total"] == 0


@pytest.mark.parametrize("sent", READERS)
@pytest.mark.parametrize("wanted", [None, *READERS])
def test_bulk_prediction_in_every_format(client, sent, wanted):
    path = f"/v1/models/{fit(client)['id']}/predict/bulk?interval=confidence" + (f"&format={wanted}" if wanted else "")
    reply = client.post(path, content=as_file({"id": ["a", "b", "c"], "x": [10, None, 0]}, sent))
    found = READERS[wanted or sent](io.BytesIO(reply.content)).to_pydict()
    assert found["mean"] == [approx(8.6), None, approx(0.6)]
    assert found["status"] == ["ok", "missing", "ok"]
    assert found["lower"][0] < 8.6 < found["upper"][0]


def test_a_call_that_fails_lets_go_of_its_table_at_once(client):
    def count_tables():
        return sum(type(each) is Table for each in gc.get_objects())

    path = f"/v1/models/{fit(client, {'columns': {'y': [1, 2, 4], 'g': list('aab')}, 'formula': 'y ~ g'})['id']}"
    gc.collect()
    gc.disable()
    try:
        before = count_tables()
        assert refusal(client.post(f"{path}/predict/bulk", content=b"g\nnew\n")) == (422, "unknown_level")
        until(lambda: count_tables() == before, 2)
    finally:
        gc.enable()


def test_bulk_prediction_for_a_dataset(client):
    model = fit(client)
    path = f"/v1/models/{model['id']}/predict/bulk?dataset_id={model['dataset_id']}"
    reply = client.post(path, headers={"Accept": "application/vnd.apache.parquet"})
    assert pq.read_table(io.BytesIO(reply.content))["mean"].to_pylist() == approx([1.4, 2.2, 3, 3.8, 4.6])
    assert refusal(client.post(path, content=CSV)) == (422, "invalid_request")


def test_a_fit_repeats_the_warning_that_na_was_read_as_a_code(client):
    dataset = ok(client.post("/v1/datasets", content=b"y,country\n1,NA\n2,DE\n3,FR\n5,NA\n4,DE\n7,FR\n"))["id"]
    model = fit(client, {"dataset_id": dataset, "formula": "y ~ ."})
    assert "na_is_code" in [warning["code"] for warning in model["warnings"]]
    assert not fit(client, {"dataset_id": dataset, "formula": "y ~ 1"})["warnings"]
    reply = client.post(f"/v1/models/{model['id']}/predict/bulk", content=b"country\nNA\n")
    assert pyarrow.csv.read_csv(io.BytesIO(reply.content))["mean"].to_pylist() == approx([3])


def test_an_imported_model_predicts_alike_and_never_stands_in_for_a_fit(start, tmp_path):
    home, away = start(), start(data_dir=tmp_path / "away")
    model = fit(home)
    document = ok(home.get(f"/v1/models/{model['id']}/export"))
    imported = ok(away.post("/v1/models/import", json=document))
    assert (imported["coefficients"], imported["dataset_id"]) == (model["coefficients"], None)
    assert ok(away.post("/v1/models/import", json=document))["id"] == imported["id"] != model["id"]
    here, there = (
        ok(c.post(f"/v1/models/{m['id']}/predict", json=AT_TEN)) for c, m in [(home, model), (away, imported)]
    )
    assert {**there, "model_id": model["id"]} == here
    assert not fit(away)["cached"]
    for name in document["model"]:
        broken = {**document, "model": {**document["model"], name: [[["?"]]]}}
        assert refusal(away.post("/v1/models/import", json=broken))[0] == 422


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (json.dumps({**LINE, "wieghts": "x"}), "wieghts"),
        (json.dumps({**LINE, "family_options": {"tetha": 1}}), "family_options.tetha"),
        (json.dumps({**LINE, "confidence_level": "0.9"}), "confidence_level"),
        (json.dumps({**LINE, "confidence_level": math.nan}), "NaN"),
        (json.dumps({**LINE, "dataset_id": "ds_1"}), "exactly one"),
        (json.dumps({**LINE, "family": "poison"}), "poison"),
        (json.dumps({"columns": 0, "formula": "y ~ x"}), "columns"),
        (json.dumps({"columns": COLUMNS}), "formula"),
        ("[1]", "JSON object"),
        (CSV, "/v1/datasets"),
        (b'{"formula": "\xe9"}', "UTF-8"),
        (gzip.compress(b"{}")[:-3], "gzip"),
    ],
)
def test_a_bad_request_names_its_fault(client, body, named):
    reply = client.post("/v1/models", content=body)
    assert refusal(reply) == (422, "invalid_request")
    assert named in reply.json()["detail"]


@pytest.mark.parametrize("wrap", [bytes, gzip.compress, lambda body: b"\xef\xbb\xbf" + body])
def test_json_is_taken_as_curl_and_editors_send_it(client, wrap):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert ok(client.post("/v1/models", content=wrap(json.dumps(LINE).encode()), headers=form))["n_obs"] == 5


def test_options_in_the_wrong_place_are_refused_not_ignored(client):
    path = f"/v1/models/{fit(client)['id']}/predict"
    ok(client.post(path, json=AT_TEN))
    assert refusal(client.post(f"{path}?interval=confidence", json=AT_TEN)) == (422, "invalid_request")


def test_an_empty_list_of_missing_values_leaves_every_word_a_word(client):
    file = b"answer\nyes\nN/A\nno\n"
    replies = [ok(client.post(f"/v1/datasets{query}", content=file)) for query in ("", "?missing_values=")]
    assert [reply["columns"][0]["n_missing"] for reply in replies] == [1, 0]


def test_the_frameworks_own_errors_are_problems_too(client):
    assert refusal(client.get("/v1/nothing")) == (404, "not_found")
    assert refusal(client.get("/v1/models/%00")) == (404, "not_found")
    assert refusal(client.put("/v1/models")) == (405, "method_not_allowed")
    assert refusal(client.get("/v1/models?limit=0")) == (422, "invalid_request")
    assert refusal(client.post("/v1/datasets?delimeter=;", content=CSV)) == (422, "invalid_request")
