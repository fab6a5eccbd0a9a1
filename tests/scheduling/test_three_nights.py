"""Airflow, spark-submit, PostgreSQL and Redis together. The third night's file swaps users and items."""

import os
from datetime import UTC, datetime
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

from longtail.lake.results import IngestResult
from longtail.lake.runs import Lake
from longtail.starter.example import example_tables
from tests.servers import postgres_server, redis_server
from tests.stores.readers import PostgresReader, RedisReader

pytestmark = pytest.mark.timeout(900)
DAYS = ("2024-03-01", "2024-03-02", "2024-03-03")
CONF = """
train.models = ["popular", "ease"]
stores.shop = { kind = "postgres", connection = "shop_database" }
stores.cache = { kind = "redis", connection = "shop_cache" }
"""
DAG = """
from datetime import timedelta
from pathlib import Path
from longtail.scheduling.dags import Project, nightly_dag, rollback_dag

HOME = Path(__file__).parents[1]
properties = {
    "spark.ui.enabled": "false",
    # The event log holds all that the Spark UI would show.
    "spark.eventLog.enabled": "true",
    "spark.eventLog.compress": "false",
    "spark.eventLog.dir": str(HOME / "events"),
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
}
project = Project(
    ratings=HOME / "daily {{ 1 + 1 }} $(ratings)",
    lake=HOME / "my lake",
    conf=HOME / "shop.toml",
    spark={"conf": properties},
)

def page(context):
    with (HOME / "pager.txt").open("a") as pager:
        print(context["ti"].task_id, context["exception"], file=pager)

dag = nightly_dag(project, on_failure=page, default_args={"retries": 1, "retry_delay": timedelta(0)})
rollback = rollback_dag(project)
"""


def write_days(folder):
    folder.mkdir()
    ratings, _ = example_tables(users=120)
    users = ratings["user_id"].to_numpy()
    ratings = ratings.set_column(0, "user_id", pa.array(np.char.add("u", users.astype(str))))
    swapped = ratings[:1000].rename_columns({"user_id": "item_id", "item_id": "user_id"})
    tables = (ratings.filter(users <= 80), ratings.filter(users > 80), swapped.select(ratings.column_names))
    for day, rows in zip(DAYS, tables, strict=True):
        csv.write_csv(rows, file := folder / f"ratings-{day}.csv")
        os.utime(file, (written := datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp(), written))


@pytest.fixture(scope="module")
def servers():
    with postgres_server("fsync=off") as postgres, redis_server() as redis:
        yield postgres, redis


@pytest.fixture(scope="module")
def nights(airflow, servers):
    write_days(airflow.folder / "daily {{ 1 + 1 }} $(ratings)")
    (airflow.folder / "shop.toml").write_text(CONF)
    (airflow.folder / "events").mkdir()
    airflow.variables |= dict(
        zip(("AIRFLOW_CONN_SHOP_DATABASE", "AIRFLOW_CONN_SHOP_CACHE"), servers, strict=True)
    )
    # Each task starts a JVM, so only the second night runs them all. The gate's job does any missing step.
    brief = "similarities|train|evaluate|recommend|cleanup"
    runs = [{"day": day, "marked": None if day == DAYS[1] else brief} for day in DAYS]
    return airflow.run(DAG, *({"dag": "longtail_nightly", **run} for run in runs))


@pytest.fixture
def lake(airflow, nights):
    return Lake.at(str(airflow.folder / "my lake"))


def test_good_nights_are_green_and_announced(nights):
    for day, night in zip(DAYS[:2], nights, strict=False):
        assert night["state"] == "success", night
        assert set(night["tasks"].values()) == {"success"}
        assert max(night["tries"].values()) == 1
        assert night["announced"] == [day]


def test_a_night_sees_no_later_file(lake):
    assert [lake.run(day).result(IngestResult).users for day in DAYS[:2]] == [80, 120]


def test_the_broken_night_is_published_and_then_red_without_a_retry(nights, airflow):
    night = nights[2]
    assert (night["state"], night["announced"]) == ("failed", [DAYS[2]])
    assert [task for task, state in night["tasks"].items() if state != "success"] == ["alert"]
    assert max(night["tries"].values()) == 1
    (page,) = (airflow.folder / "pager.txt").read_text().splitlines()
    assert page.startswith("alert ")
    assert "ratings-2024-03-03.csv" in page


def test_the_stores_serve_day_three_without_its_file(lake, servers):
    assert (lake.live().name, lake.live().result(IngestResult).users) == (DAYS[2], 120)
    rows = pq.read_table(str(lake.live().folder / "recommendations")).sort_by("rank").to_pylist()
    postgres, redis = PostgresReader(servers[0]), RedisReader(servers[1], "longtail")
    with postgres.connection, redis.client:
        assert postgres.connection.execute("SELECT run FROM longtail.live_run").fetchall() == [(DAYS[2],)]
        assert redis.client.hget(redis.client.hget("longtail:current", "version"), "run") == DAYS[2]
        for user in ("u1", "u81", "u120"):
            expected = [row["item_id"] for row in rows if row["user_id"] == user]
            assert len(expected) == 10
            assert [row[0] for row in postgres.user(user)] == expected
            assert [row[0] for row in redis.user(user)] == expected


def test_the_rollback_dag_then_takes_the_stores_back_to_day_two(airflow, lake, servers):
    (rollback,) = airflow.run(DAG, {"dag": "longtail_rollback", "day": None})
    assert (rollback["state"], rollback["announced"], lake.live().name) == ("success", [DAYS[1]], DAYS[1])
    postgres, redis = PostgresReader(servers[0]), RedisReader(servers[1], "longtail")
    with postgres.connection, redis.client:
        assert postgres.rows("live_run") == [{"run": DAYS[1]}]
        assert redis.client.hget(redis.client.hget("longtail:current", "version"), "run") == DAYS[1]


def test_passwords_are_in_no_log_database_spark_event_or_lake_file(airflow, nights, servers):
    contents = {path: path.read_bytes() for path in airflow.folder.rglob("*") if path.is_file()}
    assert "--store=shop" in airflow.output
    assert any(b"--store=shop" in text for path, text in contents.items() if "events" in path.parts)
    for url in servers:
        assert [path for path, text in contents.items() if urlsplit(url).password.encode() in text] == []


def test_no_receipt_is_left(lake):
    assert (lake.root / "receipts").children() == []
