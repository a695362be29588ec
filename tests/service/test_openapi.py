import json
import re
from pathlib import Path

import pytest

from service.app import create_app
from service.fit_request import EXAMPLE_FIT
from service.problems import STATUSES
from service.settings import Settings
from tests.service.helpers import fit, job_in, ok

ROOT = Path(__file__).parents[2]
DOCUMENT = create_app(Settings()).openapi()
OPERATIONS = {
    operation["operationId"]: (method, path, operation)
    for path, methods in DOCUMENT["paths"].items()
    for method, operation in methods.items()
}


def test_the_published_document_is_current():
    published = json.loads((ROOT / "openapi/openapi.json").read_text(encoding="utf-8"))
    assert published == DOCUMENT, "run: python -m service.cli openapi > openapi/openapi.json"


def test_every_operation_is_described_and_its_errors_are_typed():
    assert len(OPERATIONS) == sum(map(len, DOCUMENT["paths"].values()))
    for name, (_, _, operation) in OPERATIONS.items():
        assert operation["description"] and operation["tags"] and len(name) <= 32, name
        errors = [reply for status, reply in operation["responses"].items() if status != "200"]
        assert all(list(reply["content"]) == ["application/problem+json"] for reply in errors), name
    # Two schemas of one name get their modules' paths as names, which end up in generated clients.
    assert not [name for name in DOCUMENT["components"]["schemas"] if "__" in name]


@pytest.mark.parametrize("name", [name for name in OPERATIONS if name != "register_dataset"])  # That needs a root.
def test_the_example_runs(client, example, name):
    method, path, operation = OPERATIONS[name]
    parameters = [p for p in operation.get("parameters", ()) if p["required"]]
    values = {p["name"]: p["schema"]["examples"][0] for p in parameters if "examples" in p["schema"]}
    sent = {"params": {p["name"]: values[p["name"]] for p in parameters if p["in"] == "query"}}
    if path.startswith("/v1/datasets/"):
        values["id"] = example["dataset_id"]
    if path.startswith("/v1/jobs/"):
        values["id"] = job_in(client, ok(client.post("/v1/jobs", json={"fit": EXAMPLE_FIT}))["id"], "succeeded")["id"]
    if name in ("roll_back_alias", "delete_model"):
        ok(client.put("/v1/aliases/example", json={"model_id": fit(client)["id"]}))
        values["id"] = example["id"]
    for kind, body in operation.get("requestBody", {}).get("content", {}).items():
        if name == "import_model":
            sent["json"] = ok(client.get("/v1/models/example/export"))
        elif kind == "application/json":
            sent["json"] = DOCUMENT["components"]["schemas"][body["schema"]["$ref"].split("/")[-1]]["examples"][0]
        else:
            sent["content"] = body["example"]
    reply = client.request(method, path.format(**values), **sent)
    assert reply.status_code == 200, reply.text


def test_the_manual_lists_every_error_and_setting():
    errors = re.findall(r"^\| `(\w+)` \| (\d+) ", (ROOT / "docs/errors.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert {code: int(status) for code, status in errors} == STATUSES
    deployment = (ROOT / "docs/deployment.md").read_text(encoding="utf-8")
    assert [name for name in Settings.model_fields if f"`{name}`" not in deployment] == []
