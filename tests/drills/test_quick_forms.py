"""The long drills, cut short. Timings and memory are judged only in their full forms."""

import json

from tests.drills import kills, latency, soak
from tests.drills.server import ONE_ROW, Server, table_file, until


def test_kills_lose_nothing(tmp_path):
    assert kills.drill(tmp_path, 2)["jobs"] >= 2


def test_mixed_load_meets_no_server_error(tmp_path):
    replies, _ = soak.drill(tmp_path, 2)
    assert replies[200, "ok"] > soak.CLIENTS / 2


def test_predictions_go_on_during_fits(tmp_path):
    figures = latency.drill(tmp_path, 1, rows=50_000, columns=10)
    assert figures["fits"] >= latency.FITTERS
    assert figures["predictions"] > 100


def test_workers_share_one_store_and_their_metrics(tmp_path):
    with Server(tmp_path, workers=2) as server:
        dataset = server.upload(table_file(0, 400))
        models = [server.fit(dataset, link=link)["id"] for link in ("logit", "probit")]
        asked = 0

        def both_workers_have_answered():
            nonlocal asked
            for model in models:
                server.call("PUT", "/v1/aliases/live", json={"model_id": model})
                for _ in range(4):
                    reply = server.call(
                        "POST", "/v1/models/live/predict", json=ONE_ROW, headers={"Connection": "close"}
                    )
                    assert reply["model_id"] == model
                    asked += 1
            lines = map(json.loads, server.log.read_text().splitlines())
            return len({line["pid"] for line in lines if line.get("operation") == "predict"}) == 2

        until(both_workers_have_answered)
        until(lambda: server.metric('glmengine_request_seconds_count{operation="predict"') == asked)
