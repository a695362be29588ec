"""Schemathesis finds no 500, and no reply that departs from the OpenAPI document."""

import json
import os
import re
import subprocess
from pathlib import Path

from service.fit_request import EXAMPLE_FIT
from tests.drills.server import ROOT

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
FITS = [
    {"formula": "bought ~ age + log(income) + region", "family": "binomial"},
    {"formula": "income ~ ns(age, 3) + region", "family": "gamma", "link": "log"},
    {"formula": "age ~ income * region", "family": "poisson", "penalty": {"strength": 0.01}},
    {"formula": "I(region == 'north' | income > 60) ~ age + I(2 * age) + region", "family": "binomial"},  # Separated.
    {"formula": "income ~ age + region"},
]


def test_replies_follow_the_document(server, tmp_path):
    dataset = server.upload((ROOT / "examples/life-insurance.csv").read_bytes())
    fits = [{"dataset_id": dataset, **fit} for fit in FITS]
    models = [server.call("POST", "/v1/models", json=fit)["id"] for fit in fits]
    example, rates = (
        server.call("POST", "/v1/models", json=EXAMPLE_FIT | {"family": family})["id"]
        for family in ("binomial", "poisson")
    )
    for alias, model in [("example", example), ("rates", rates), *(("spare", model) for model in models)]:
        server.call("PUT", f"/v1/aliases/{alias}", json={"model_id": model})
    jobs = [server.call("POST", "/v1/jobs", json={"fit": fits[0] | fault})["id"] for fault in ({}, {"formula": "~"})]
    stored = {
        "fits": fits,
        "root": str(server.settings["dataset_roots"]),
        "/v1/models": models,
        "/v1/datasets": [dataset],
        "/v1/jobs": jobs,
        "/v1/aliases": ["spare"],
        "export": server.call("GET", f"/v1/models/{models[0]}/export"),
    }
    command = [
        *("schemathesis", "run", f"{server.url}/openapi.json", f"--header=Authorization: Bearer {server.key}"),
        *(f"--checks={CHECKS}", "--warnings=off", "--suppress-health-check=all", "--generation-database=none"),
        *(f"--seed={os.environ.get('SEED', 1)}", f"--max-examples={os.environ.get('EXAMPLES', 50)}"),
        *(
            f"--phases={os.environ.get('PHASES', 'examples,fuzzing')}",
            "--request-timeout=120",
            "--no-shrink",
            "--continue-on-failure",
        ),
    ]
    environment = os.environ | {
        "SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("hooks.py")),
        "STORED": json.dumps(stored),
    }
    # Deletions come last, or they would take away what the other calls work on.
    for selection in ("--exclude-method=DELETE", "--include-method=DELETE"):
        assert subprocess.run([*command, selection], cwd=tmp_path, env=environment).returncode == 0

    # A call that only ever refused has not had its reply checked.
    paths = server.call("GET", "/openapi.json")["paths"].values()
    operations = {
        operation["operationId"] for path in paths for method, operation in path.items() if method != "delete"
    }
    answered = re.findall(r'operation="(\w+)",status="200"', server.http.get("/metrics").text)
    assert operations - set(answered) == set()
    assert "internal_error" not in server.log.read_text()  # A job that crashes sends no 500.
