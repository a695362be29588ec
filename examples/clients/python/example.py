"""Upload, fit, predict, read a derivation and handle an error. docs/clients.md says how to generate the client."""

import os
import sys
from pathlib import Path
from typing import TypeVar

from glmengine_client import AuthenticatedClient
from glmengine_client.api.datasets import upload_dataset
from glmengine_client.api.derivations import derive_family
from glmengine_client.api.models import fit
from glmengine_client.api.prediction import predict
from glmengine_client.models import FitRequest, PredictRequest, Problem, Row
from glmengine_client.types import File

Reply = TypeVar("Reply")


def answer(reply: Reply | Problem | None) -> Reply:
    if reply is None or isinstance(reply, Problem):
        sys.exit(f"The call failed: {reply}")
    return reply


url, key = os.environ.get("API_URL", "http://127.0.0.1:8000"), os.environ.get("API_KEY", "none")
client = AuthenticatedClient(url, token=key, raise_on_unexpected_status=True)

with Path(sys.argv[1]).open("rb") as file:
    dataset = answer(upload_dataset.sync(client=client, body=File(file)))
print(f"rows: {dataset.n_rows}")

request = FitRequest(dataset_id=dataset.id, formula="bought ~ age + log(income) + region", family="binomial")
model = answer(fit.sync(client=client, body=request))
print(f"deviance: {model.deviance:.4f}")

rows = [Row.from_dict({"age": 40, "income": 55, "region": "north"})]
prediction = answer(predict.sync(model.id, client=client, body=PredictRequest(rows=rows)))
print(f"probability: {prediction.mean[0]:.4f}")

derivation = answer(derive_family.sync("poisson", client=client))
print(f"cumulant: {derivation.b.text}")

refusal = fit.sync(client=client, body=FitRequest(dataset_id=dataset.id, formula="bought ~ agee", family="binomial"))
if isinstance(refusal, Problem) and refusal.code == "unknown_column":
    print(f"no such column: {refusal.column}")
