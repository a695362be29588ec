"""These checks need the generators, Node and minutes, so .ci/clients runs them and a plain pytest does not."""

import pytest

from tests.drills.server import Server, table_file

KEY = "a-key-for-the-checks"


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    (root / "part.parquet").write_bytes(table_file(seed=1, rows=50, format="parquet"))
    with Server(tmp_path_factory.mktemp("server"), api_keys=KEY, dataset_roots=root) as running:
        running.key = KEY
        running.http.headers["Authorization"] = f"Bearer {KEY}"
        yield running
