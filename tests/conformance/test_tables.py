"""Delta and Iceberg tables are read from object stores, also while those fail."""

import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog

from longtail.errors import InputError, LongtailError
from longtail.lake import location, object_stores
from tests.conformance.conftest import KINDS, iceberg_properties, with_tables
from tests.readers.reading import Reader
from tests.readers.tables.writers import ratings, users_of

on_s3 = pytest.mark.parametrize("server", {"s3"} & set(KINDS), indirect=True)


@pytest.fixture
def reader(tmp_path):
    return Reader(tmp_path / "scratch")


@pytest.fixture
def delta(place):
    """User 0 is deleted, and the file that held it is still there."""
    write_deltalake(str(place), ratings(range(10)), partition_by="date", storage_options=place.delta_options)
    DeltaTable(str(place), storage_options=place.delta_options).delete("user_id = 'u0'")
    return place


@with_tables
def test_a_delta_table_or_its_partition_is_read(server, reader, delta):
    for source in (delta, delta / "date=2024-03-14"):
        assert users_of(reader.ingest(source)) == list(range(1, 10))


@with_tables
def test_an_iceberg_table_or_its_data_is_read(server, reader, place, tmp_path):
    uri = f"sqlite:///{tmp_path}/catalog.db"
    catalog = SqlCatalog("test", uri=uri, warehouse=str(place), **iceberg_properties(server))
    catalog.create_namespace("shop")
    table = catalog.create_table("shop.t", ratings([0]).schema)
    table.append(ratings(range(10)))
    table.delete("user_id = 'u0'")
    for source in ("shop/t", "shop/t/data"):
        assert users_of(reader.ingest(place / source)) == list(range(1, 10))


@on_s3
def test_a_few_failed_requests_for_the_log_are_tried_again(server, reader, delta):
    server.meter.refuse("_delta_log", 3)
    assert users_of(reader.ingest(delta)) == list(range(1, 10))


@on_s3
@pytest.mark.parametrize(
    ("part", "refused"),
    [("", "_delta_log"), ("/date=2024-03-14", "_delta_log"), ("", ".json"), ("", ".parquet")],
)
def test_an_outage_fails_so_that_the_night_is_retried(server, reader, delta, part, refused, monkeypatch):
    monkeypatch.setattr(object_stores, "_S3_ATTEMPTS", 1)
    monkeypatch.setattr(object_stores, "_DELTA_RETRIES", 1)
    location._connect.cache_clear()
    server.meter.refuse(refused, 10**6)
    try:
        with pytest.raises(LongtailError, match="cannot be read") as failure:
            reader.ingest(f"{delta}{part}")
    finally:
        server.meter.refuse("", 0)
        location._connect.cache_clear()
    assert not isinstance(failure.value, InputError)
    assert refused == "_delta_log" or "after 1 retries" in str(failure.value)
