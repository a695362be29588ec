"""These checks need the generators, Node and minutes, so .ci/clients runs them and a plain pytest does not."""

import pytest

from tests.drills.server import Server

KEY = "a-key-for-the-checks"


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), api_keys=KEY) as running:
        running.key = KEY
        running.http.headers["Authorization"] = f"Bearer {KEY}"
        yield running
