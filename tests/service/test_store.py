import gc
import struct
import sys
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import delete, text, update

from service.identity import dataset_id
from service.ingest import FileLimits, read_file, write_table
from service.problems import ServiceError
from service.settings import Settings
from service.store import Store, tables
from service.store.catalogue import FORMAT, MIGRATIONS
from service.store.datasets import ROW_GROUP
from tests.drills.server import table_file, until
from tests.service.helpers import AT_TEN, CSV, FLAT, LINE, fit, job_in, ok, refusal

pytestmark = pytest.mark.usefixtures("back_end")


@pytest.fixture
def store(tmp_path):
    store = Store(Settings(data_dir=tmp_path / "data"))
    yield store
    store.close()


def add(store, file=CSV, **limits):
    return store.datasets.add(read_file(file, limits=FileLimits(**limits)), lambda: None)


def read(store, name):
    with store.vault.files.filesystem.open_input_file(store.vault.files.path(name)) as file:
        return file.read()


def overwrite(store, name, content):
    with store.vault.files.filesystem.open_output_stream(store.vault.files.path(name)) as file:
        file.write(content)


def test_the_migrations_build_the_declared_tables(store):
    assert ScriptDirectory(str(MIGRATIONS)).get_current_head() == FORMAT
    with store.catalogue.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_a_store_of_a_later_format_is_left_alone(store, tmp_path):
    with store.catalogue.write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(ServiceError, match="format 9999"):
        Store(Settings(data_dir=tmp_path / "data"))


def test_a_long_table_has_one_id_whether_it_is_new_or_known(store):
    file, other = table_file(0, ROW_GROUP + 7), table_file(1, ROW_GROUP + 7)
    new, same_length = add(store, file), add(store, other)
    assert [new.id, same_length.id] == [dataset_id(read_file(each).table()) for each in (file, other)]
    assert add(store, file).file == new.file


def test_the_cache_does_not_keep_a_file_that_is_larger_than_it(tmp_path):
    table = pa.table({"x": [1.5, 2.5], "left_out": [[0.0] * 100_000] * 2})
    with closing(Store(Settings(data_dir=tmp_path / "data", table_cache_bytes=100_000))) as store:
        file = bytes(write_table(table, "arrow"))
        holders = sys.getrefcount(file)
        add(store, file)
        gc.collect()
        assert sys.getrefcount(file) == holders


def test_a_streamed_table_is_stored_like_one_in_memory(store):
    file = table_file(0, 2 * ROW_GROUP + 7)
    streamed = add(store, file, memory_bytes=1000)
    with store.vault.open(tables.datasets, streamed) as stored:
        layout = pq.ParquetFile(stored).metadata
    assert [layout.row_group(i).num_rows for i in range(layout.num_row_groups)] == [ROW_GROUP, ROW_GROUP, 7]
    assert add(store, file).file == streamed.file


def test_deleting_a_dataset_takes_its_rows_off_the_disk(client, store, tmp_path):
    def on_disk():
        try:
            local = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
            return b"Zebulon" in b"".join([*local, *(read(store, name) for name in store.vault.files.names())])
        except FileNotFoundError:  # The job's request went just then.
            return on_disk()

    job = ok(
        client.post("/v1/jobs", json={"fit": {"columns": {"y": [1, 2], "who": ["Zebulon", "Al"]}, "formula": "y ~ 1"}})
    )
    job_in(client, job["id"], "succeeded")
    assert on_disk()
    ok(client.delete(f"/v1/datasets/{ok(client.get('/v1/datasets'))['datasets'][0]['id']}"))
    until(lambda: not on_disk())


def test_the_quota_refuses_new_writes_and_says_what_to_delete(start):
    dataset = ok(start().post("/v1/datasets", content=table_file(0, 1000)))
    client = start(quota_bytes=dataset["size"])
    for reply in (client.post("/v1/datasets", content=CSV), client.post("/v1/jobs", json={"fit": LINE})):
        assert refusal(reply) == (507, "quota_exceeded")
        assert dataset["id"] in reply.json()["detail"]
    assert ok(client.post("/v1/datasets", content=table_file(0, 1000)))["id"] == dataset["id"]
    ok(client.delete(f"/v1/datasets/{dataset['id']}"))
    assert fit(client)["n_obs"] == 5


def test_writes_stop_short_of_filling_the_disk(start):
    assert refusal(start(min_free_bytes=2**62).post("/v1/datasets", content=CSV)) == (507, "disk_full")


def test_retention_spares_what_is_aliased_or_was_just_asked_for(start, store):
    client = start(retention_days=30)
    formulas = ["y ~ x", "y ~ 1", "y ~ log(x)", "y ~ sqrt(x)"]
    earlier, aliased, asked, _ = (fit(client, formula=formula) for formula in formulas)
    ok(client.post("/v1/datasets", content=b"a\n1\n"))
    for model in (earlier, aliased):
        ok(client.put("/v1/aliases/live", json={"model_id": model["id"]}))
    with store.catalogue.write() as connection:
        for table in tables.FILE_HOLDERS:
            connection.execute(update(table).values(renewed_at=table.c.renewed_at - 31 * 86_400))
    fit(client, {"dataset_id": asked["dataset_id"], "formula": formulas[2]})
    start(retention_days=30)
    until(lambda: ok(client.get("/v1/datasets"))["total"] == 1)
    assert {model["id"] for model in ok(client.get("/v1/models"))["models"]} == {
        m["id"] for m in (earlier, aliased, asked)
    }


def test_a_damaged_model_is_named_and_a_new_fit_repairs_it(start, store):
    first = start()
    model, other = fit(first), fit(first, FLAT)
    name = store.models.row(model["id"]).file
    overwrite(store, name, read(store, name).replace(b"x", b"z"))
    client = start()
    assert refusal(client.post(f"/v1/models/{model['id']}/predict", json=AT_TEN)) == (500, "damaged_file")
    ok(client.get(f"/v1/models/{other['id']}"))
    assert fit(client) == model
    ok(start().get(f"/v1/models/{model['id']}"))


def test_a_damaged_streamed_dataset_is_named_and_a_new_upload_repairs_it(start, store):
    client = start(stream_bytes=1)
    request = {"dataset_id": ok(client.post("/v1/datasets", content=CSV))["id"], "formula": "y ~ x"}
    name = store.datasets.get(request["dataset_id"]).file
    overwrite(store, name, read(store, name).replace(struct.pack("<d", 5), struct.pack("<d", 6)))
    assert refusal(client.post("/v1/models", json=request)) == (500, "damaged_file")
    store.vault.files.delete(name)
    assert refusal(client.post("/v1/models", json=request)) == (500, "damaged_file")
    ok(client.post("/v1/datasets", content=CSV))
    assert fit(client, request)["deviance"] == pytest.approx(3.6)


def test_any_character_may_be_in_a_name(client):
    model = fit(client, {"columns": {"y": [1, 3, 2], "a\0b": [1, 2, 3]}, "formula": "y ~ ."})
    assert [entry["id"] for entry in ok(client.get("/v1/models"))["models"]] == [model["id"]]


def test_the_sweep_takes_only_what_a_dead_worker_of_this_store_left(store, tmp_path):
    peer = Store(Settings(data_dir=tmp_path / "data"))
    kept = {add(store).file, f"ds_1.parquet-0-{peer.lease.worker}", "ds_2.parquet-0-anotherstore", "README"}
    for name in {*kept, f"ds_3.parquet-0-{store.catalogue.store_id}dead"}:
        overwrite(store, name, b"")
    with store.vault.spool() as in_progress:
        in_progress.touch()
        store.vault.sweep()
        assert in_progress.exists()
    assert set(store.vault.files.names()) == kept


def test_a_worker_taken_for_dead_cannot_record_a_file_that_may_be_swept(store):
    with store.catalogue.write() as connection:
        connection.execute(delete(tables.workers))
    with pytest.raises(ServiceError, match="stalled"):
        add(store)
    assert store.vault.files.names() == []
    store.lease.renew()
    assert add(store).n_rows == 5
