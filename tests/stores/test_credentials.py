import socket
import subprocess
import sys
import traceback
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from pydantic import ValidationError

from longtail.errors import InputError, LongtailError
from longtail.settings import Section
from longtail.stores.registry import open_store
from longtail.stores.settings import PostgresSettings, RedisSettings, StoreSettings
from tests.stores.runs import ThreeSlots, write_run

PASSWORD = "hunter2"


class Config(Section):
    store: StoreSettings


@pytest.fixture(
    params=[PostgresSettings(url_env="SHOP"), RedisSettings(url_env="SHOP")], ids=lambda s: s.kind
)
def settings(request):
    return request.param


@pytest.fixture
def dead_address():
    """A port of our own on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def assert_clear_and_secret(error):
    assert str(error).startswith("store shop: ")
    assert "\n" not in str(error)
    assert PASSWORD not in "".join(traceback.format_exception(error))


@pytest.mark.parametrize(
    ("kind", "key"), [("postgres", "url_env"), ("redis", "connection"), ("redis", "url"), ("files", "path")]
)
def test_a_pasted_url_is_refused_without_an_echo(kind, key):
    with pytest.raises(ValidationError) as refusal:
        Config(store={"kind": kind, key: f"{kind}://me:{PASSWORD}@host/0"})
    assert PASSWORD not in str(refusal.value)


def test_a_missing_variable_is_named(settings, monkeypatch):
    monkeypatch.delenv("SHOP", raising=False)
    with pytest.raises(InputError, match="set the environment variable SHOP"):
        open_store("shop", settings)


@pytest.mark.parametrize(
    "url",
    [
        "{password}",
        "mysql://me:{password}@{address}/0",
        "{kind}://me:a@{password}@{address}/0",
        "{kind}://me:{password}/a@{address}/0",
        "{kind}://me:{password}#a@{address}/0",
        "{kind}://me:{password}@{address}/0?nonsense=1",
        "{kind}://me:{password}@[{address}/0",
    ],
)
def test_a_malformed_url_is_refused_without_an_echo(settings, url, dead_address, monkeypatch):
    monkeypatch.setenv("SHOP", url.format(kind=settings.kind, password=PASSWORD, address=dead_address))
    with pytest.raises(InputError) as refusal:
        open_store("shop", settings)
    assert_clear_and_secret(refusal.value)


def test_a_store_that_is_down_is_one_line(settings, dead_address, monkeypatch, tmp_path):
    monkeypatch.setenv("SHOP", f"{settings.kind}://me:{PASSWORD}@{dead_address}/0")
    store = open_store("shop", settings)
    for call in [store.live_run, lambda: store.publish(ThreeSlots(), write_run(tmp_path, "monday"))]:
        with pytest.raises(LongtailError, match="refused") as failure:
            call()
        assert failure.value.exit_code == 1
        assert_clear_and_secret(failure.value)


def test_a_wrong_password_is_one_line(settings, request, monkeypatch):
    url = request.getfixturevalue(f"{settings.kind}_url")
    monkeypatch.setenv("SHOP", url.replace(urlsplit(url).password, PASSWORD))
    with pytest.raises(LongtailError, match="password") as failure:
        open_store("shop", settings).live_run()
    assert_clear_and_secret(failure.value)


def test_spark_writes_the_password_nowhere(postgres, spark_tasks, tmp_path):
    postgres.store.publish(spark_tasks, write_run(tmp_path, "monday"))
    context, password = spark_tasks.spark.sparkContext, urlsplit(postgres.url).password
    assert password not in str(context.getConf().getAll())
    scratch = [path for path in Path(context._temp_dir).parent.rglob("*") if path.is_file()]
    assert not [path for path in scratch if password.encode() in path.read_bytes()]


def test_a_missing_driver_names_its_extra():
    script = """
import sys; sys.modules["psycopg"] = None
from longtail.stores.registry import open_store
from longtail.stores.settings import PostgresSettings
open_store("shop", PostgresSettings())"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "InputError: store shop needs the package psycopg" in process.stderr
