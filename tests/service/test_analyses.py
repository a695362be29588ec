"""What the routes add to the library's analyses: the cache, jobs, files, pictures and errors."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
import vl_convert
from scipy import stats

from service.fit_request import EXAMPLE_FIT
from tests.service.helpers import COLUMNS, FLAT, fit, job_in, ok, refusal

ODD = 'a\\" + b'


def test_three_tests_of_one_slope_agree_with_least_squares(client):
    line, flat = fit(client)["id"], fit(client, FLAT)["id"]
    found = (
        ok(client.post(f"/v1/models/{line}/anova", json={}))["terms"][0],
        ok(client.post(f"/v1/models/{line}/hypothesis", json={"constraints": ["x = 0"]})),
        ok(client.post("/v1/model-comparisons", json={"models": [flat, line]}))["models"][1]["against_previous"],
    )
    assert [test["p_value"] for test in found] == pytest.approx([stats.linregress(*COLUMNS.values()).pvalue] * 3)
    assert ok(client.get(f"/v1/models/{line}/covariance?terms=x"))["matrix"] == [[pytest.approx(1.2 / 10)]]
    page = ok(client.get(f"/v1/models/{line}/residuals?offset=3&limit=5"))
    assert (page["total"], page["row"], page["leverage"]) == (5, [4, 5], pytest.approx([0.3, 0.6]))
    assert "Residual deviance: 3.6  on 3" in client.get(f"/v1/models/{line}/summary").text


def test_models_are_comparable_across_datasets_only_if_their_responses_agree(client):
    flat = fit(client, FLAT)["id"]
    for y, status in ((COLUMNS["y"], 200), ([1, 3, 2, 5, 5], 422)):
        other = fit(client, columns=COLUMNS | {"y": y, "z": [0] * 5})["id"]
        reply = client.post("/v1/model-comparisons", json={"models": [flat, other]})
        assert reply.status_code == status
    assert refusal(reply) == (422, "not_comparable")


def test_link_comparison_goes_through_the_cache_and_runs_as_a_job(client):
    request = EXAMPLE_FIT | {
        "links": ["probit", "logit", "sqrt"],
        "predict_at": {"rows": [{"age": 9, "region": "north"}]},
    }
    found = ok(client.post("/v1/link-comparisons", json=request))
    for one, prediction in zip(found["fits"], found["predictions"], strict=True):
        model = fit(client, EXAMPLE_FIT, link=one["link"])
        assert (model["id"], model["cached"], model["aic"]) == (one["model_id"], True, one["aic"])
        assert (
            prediction["mean"]
            == ok(client.post(f"/v1/models/{model['id']}/predict", json=request["predict_at"]))["mean"]
        )
    assert [failed["link"] for failed in found["failed"]] == ["sqrt"]
    job = job_in(client, ok(client.post("/v1/jobs", json={"compare_links": request}))["id"], "succeeded", "failed")
    assert ok(client.get(f"/v1/jobs/{job['id']}/result"))["compare_links"] == found
    assert refusal(client.post("/v1/link-comparisons", json=request | {"formula": "no ~ age"})) == (
        422,
        "unknown_column",
    )


def test_prediction_intervals_read_the_weights_of_new_rows(client):
    path = f"/v1/models/{fit(client, columns=COLUMNS | {'w': [1] * 5}, weights='w')['id']}/predict"
    found = ok(client.post(path, json={"rows": [{"x": 3, "w": 4}], "interval": "prediction"}))
    upper = 3 + stats.t.ppf(0.975, 3) * np.sqrt(1.2 * (1 / 5 + 1 / 4))
    assert found["upper"] == [pytest.approx(upper)]
    bulk = client.post(f"{path}/bulk?interval=prediction", content=b"x,w\n3,4\n")
    assert pd.read_csv(io.StringIO(bulk.text)).upper[0] == pytest.approx(upper)
    assert refusal(client.post(path, json={"rows": [{"x": 3}], "interval": "prediction"})) == (422, "unknown_column")


def test_without_the_training_rows_an_analysis_says_so(client):
    model = fit(client)
    ok(client.delete(f"/v1/datasets/{model['dataset_id']}"))
    reply = client.post(f"/v1/models/{model['id']}/effects", json={})
    assert refusal(reply) == (404, "not_found") and "deleted" in reply.json()["detail"]
    assert ok(client.post(f"/v1/models/{model['id']}/evaluation", json={"columns": COLUMNS}))[
        "deviance"
    ] == pytest.approx(3.6)


def test_the_rating_tables_csv_stays_text(client):
    levels = ["+1", "-a", "=1+1", '@b,"c"']
    model = fit(client, columns={"y": [1, 2, 3, 4], "g": levels}, formula="y ~ g", family="poisson")
    _, *rows = csv.DictReader(io.StringIO(client.get(f"/v1/models/{model['id']}/rating-table.csv").text))
    assert [row["level"] for row in rows] == [f"'{level}" for level in levels]
    assert [float(row["relativity"]) for row in rows] == pytest.approx([1, 2, 3, 4])


def test_every_plot_renders_at_a_bounded_size_and_keeps_names_as_text(client):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({ODD: random.normal(size=40_000), "g": random.choice([f"g{k}" for k in range(70)], 40_000)})
    frame["y"] = random.poisson(np.exp(frame[ODD] / 2))
    dataset = ok(client.post("/v1/datasets", content=frame.to_parquet()))["id"]
    request = {"dataset_id": dataset, "formula": "y ~ .", "family": "poisson"}
    path = f"/v1/models/{fit(client, request)['id']}/plots"
    replies = [
        client.get("/v1/plots/links?links=log&links=power&exponent=-0.5"),
        *(client.get(f"{path}/{name}") for name in ("coefficients", "residuals", "qq", "calibration")),
        *(client.post(f"{path}/effect", json={"variable": name}) for name in (ODD, "g")),
        client.post("/v1/link-comparisons/plot", json=EXAMPLE_FIT | {"variable": "region"}),
        client.post("/v1/link-comparisons/plot", json=request | {"links": ["log", "inverse"], "variable": ODD}),
    ]
    for reply in replies:
        spec = ok(reply)["spec"]
        assert len(reply.content) < 100_000
        drawn = vl_convert.vegalite_to_svg(spec)
        assert spec["title"]["text"].split()[0] in drawn and drawn.count("role-mark") >= len(spec["layer"])
        assert "NaN" not in drawn
        assert not [
            line
            for line in json.dumps(vl_convert.vegalite_to_vega(spec), indent=0).splitlines()
            if '"signal"' in line and " + b" in line
        ]
