"""Real servers that some tests need. Without one such a test is skipped, or fails where CI is set."""

import os
from importlib.util import find_spec
from secrets import token_hex

import pytest
from pyarrow import fs

from tests.scale.cluster import Cluster
from tests.scale.support import needs

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # So that no S3 client looks for credentials on the network.


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    needs(find_spec("distributed"), "Dask: install the extra `dask`")
    with Cluster(tmp_path_factory.mktemp("dask")) as running:
        yield running


@pytest.fixture(scope="session")
def dask(cluster):
    from glmengine.executors.dask import DaskExecutor

    executor = DaskExecutor(cluster.address)
    yield executor
    executor.close()


@pytest.fixture
def database():
    """The URL of an empty PostgreSQL schema."""
    url, schema = os.environ.get("TEST_POSTGRES_URL"), f"test_{token_hex(6)}"
    needs(url and find_spec("psycopg"), "PostgreSQL: install the extra `postgres`, and source .ci/services")
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        yield f"{url}?options=-csearch_path%3D{schema}"
        connection.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture
def s3():
    endpoint = os.environ.get("TEST_S3_ENDPOINT")
    needs(endpoint, "an S3 server: source .ci/services")
    return fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True)


@pytest.fixture
def bucket(s3):
    s3.create_dir(name := f"test-{token_hex(6)}")
    return name


@pytest.fixture
def shared(database, bucket):
    """The settings that replicas have in common."""
    endpoint = os.environ["TEST_S3_ENDPOINT"]
    return {"database_url": database, "files_location": f"s3://{bucket}/store", "s3_endpoint": endpoint}


@pytest.fixture(params=["embedded", "postgres and s3"])
def back_end(request, monkeypatch):
    """Runs a test on each kind of store, by way of the variables that `Settings` reads."""
    if request.param != "embedded":
        for name, value in request.getfixturevalue("shared").items():
            monkeypatch.setenv(f"GLMENGINE_{name.upper()}", value)
