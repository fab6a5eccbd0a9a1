import uuid

import pytest

from tests.servers import postgres_url, redis_url  # noqa: F401
from tests.stores.readers import FilesReader, PostgresReader, RedisReader


@pytest.fixture
def postgres(request, monkeypatch):
    url = request.getfixturevalue("postgres_url")
    monkeypatch.setenv("LONGTAIL_POSTGRES_URL", url)
    reader = PostgresReader(url)
    yield reader
    reader.connection.execute("DROP SCHEMA IF EXISTS longtail CASCADE")
    reader.connection.close()


@pytest.fixture
def redis(request, monkeypatch):
    url = request.getfixturevalue("redis_url")
    monkeypatch.setenv("LONGTAIL_REDIS_URL", url)
    reader = RedisReader(url, prefix=f"{uuid.uuid4().hex}[a-z]*")
    yield reader
    reader.client.close()


@pytest.fixture(params=["postgres", "redis", "csv", "jsonl", "parquet"])
def reader(request, tmp_path):
    if request.param in ("postgres", "redis"):
        return request.getfixturevalue(request.param)
    return FilesReader(tmp_path / "my export", request.param)
