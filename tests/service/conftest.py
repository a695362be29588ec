from contextlib import ExitStack

import pytest
from starlette.testclient import TestClient

from service.app import create_app
from service.fit_request import EXAMPLE_FIT
from service.settings import Settings
from tests.service.helpers import HeldFits


@pytest.fixture
def start(tmp_path):
    """Starts a service with the given settings. Those of one test share a store, as workers do."""
    with ExitStack() as stack:

        def client(**settings):
            app = create_app(Settings(**{"data_dir": tmp_path / "data", **settings}))
            return stack.enter_context(TestClient(app, base_url="http://127.0.0.1"))

        yield client


@pytest.fixture
def client(start):
    return start()


@pytest.fixture
def example(client):
    """The model that the OpenAPI examples use, under the alias `example`. `rates` is its Poisson twin."""
    model = client.post("/v1/models", json=EXAMPLE_FIT).raise_for_status().json()
    client.put("/v1/aliases/example", json={"model_id": model["id"]}).raise_for_status()
    rates = client.post("/v1/models", json={**EXAMPLE_FIT, "family": "poisson"}).raise_for_status().json()
    client.put("/v1/aliases/rates", json={"model_id": rates["id"]}).raise_for_status()
    return model


@pytest.fixture
def held(monkeypatch):
    fits = HeldFits(monkeypatch)
    yield fits
    fits.go.set()
