from contextlib import ExitStack

import pytest
from starlette.testclient import TestClient

from service.app import create_app
from service.settings import Settings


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
