"""A real Airflow scheduler runs the nightly DAG, and each task goes through `spark-submit`."""

import os
from datetime import UTC, date, datetime, timedelta
from functools import partial
from itertools import pairwise
from urllib.parse import urlsplit

import psycopg
import pytest

from longtail.lake.results import IngestResult
from longtail.lake.runs import Lake
from tests.hosts.scheduler import running_airflow
from tests.pipeline.shop import DAY, LakeReader, ratings, write_csv
from tests.servers import postgres_server

pytestmark = pytest.mark.timeout(3000)
NIGHTLY = "longtail_nightly"
CONF = """
train.models = ["popular"]
serve.model = "popular"
lake.keep_runs = 1
"""
STORE = 'stores.shop = { kind = "postgres", connection = "shop_database" }'
PROJECT = """
from pathlib import Path
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, Asset
from longtail.scheduling.dags import Project, nightly_dag

HOME = Path(__file__).parents[1]
daily = Asset("daily", f"file://{HOME}/daily")
properties = {
    "spark.ui.enabled": "false",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
}
project = Project(ratings=daily, lake=HOME / "lake", conf=HOME / "shop.toml", spark={"conf": properties})
# A retry would hide a fault.
options = {"default_args": {"retries": 0}}
"""
TRIGGERED = """
nightly = nightly_dag(project, schedule=daily, **options)
with DAG("export") as export:
    TriggerDagRunOperator(task_id="trigger", trigger_dag_id="longtail_nightly", outlets=[daily])
"""


def deliver(folder, day, users):
    shift = (day - date(2024, 1, 1)).days * DAY
    rows = [(*row[:3], row[3] + shift) for row in ratings(users)]
    write_csv(file := folder / f"{day}.csv", rows)
    # A file that changed within the last minute would be waited for.
    os.utime(file, (rows[0][3], rows[0][3]))
    (folder / "daily").mkdir(exist_ok=True)
    file.rename(folder / "daily" / file.name)


def not_green(airflow, run):
    return {name: task["state"] for name, task in airflow.tasks(run).items() if task["state"] != "success"}


def test_a_night_runs_amid_a_backfill_and_no_date_harms_another(tmp_path):
    # The schedule last fired twelve hours ago, so it does not fire again during the test.
    fired = datetime.now(UTC) - timedelta(hours=12)
    *earlier, tonight = (fired.date() - timedelta(days=back) for back in (4, 3, 2, 1))
    for number, day in enumerate(earlier):
        deliver(tmp_path, day, range(30 * number, 30 * number + 30))
    (tmp_path / "shop.toml").write_text(CONF + STORE)
    dags = f"{PROJECT}nightly = nightly_dag(project, '0 {fired.hour} * * *', **options)"
    lake, users = Lake.at(str(tmp_path / "lake")), {}

    with (
        postgres_server("fsync=off") as url,
        running_airflow(tmp_path, dags, AIRFLOW_CONN_SHOP_DATABASE=url) as airflow,
    ):
        airflow.unpause(NIGHTLY)
        (night,) = airflow.wait_until(lambda: airflow.runs(NIGHTLY))
        first, last = (f"{day}T{fired.hour:02}:00:00Z" for day in (earlier[0], earlier[-1]))
        airflow.ask("POST", "backfills", dag_id=NIGHTLY, from_date=first, to_date=last)
        airflow.wait_until(lambda: airflow.tasks(night)["wait_for_input"]["state"] == "up_for_reschedule")
        deliver(tmp_path, tonight, range(90, 120))

        def watch():
            """Note what each run saw, before another's cleanup removes it."""
            for run in lake.passed_runs() if lake.exists else ():
                if run.name not in users:
                    users[run.name] = run.result(IngestResult).users
            return airflow.ended_runs(NIGHTLY, 4)

        runs = airflow.wait_until(watch)
        assert [(run["logical_date"][:10], run["run_type"], run["state"]) for run in runs] == [
            *((str(day), "backfill", "success") for day in earlier),
            (str(tonight), "scheduled", "success"),
        ]
        *backfill, night = runs
        assert not not_green(airflow, night)
        assert not_green(airflow, backfill[-1]) == {"announce": "skipped"}
        # Airflow started all dates at once, and yet each began its work only when the one before had ended.
        for before, after in pairwise(backfill):
            began = airflow.tasks(after)["ingest"]["start_date"]
            assert after["start_date"] < before["end_date"] < began
        assert night["end_date"] < backfill[-1]["end_date"]

        assert users == {str(day): 30 * number for number, day in enumerate([*earlier, tonight], 1)}
        assert lake.live().name == str(tonight)
        assert LakeReader(tmp_path / "lake").runs == [str(earlier[-1]), str(tonight)]
        with psycopg.connect(url) as database:
            stored = database.execute("SELECT user_id, item_id FROM longtail.recommendations").fetchall()
        live = LakeReader(tmp_path / "lake").rows("recommendations")
        assert sorted(stored) == sorted((row["user_id"], row["item_id"]) for row in live)
        assert "--store=shop" in airflow.logs() and urlsplit(url).password not in airflow.logs()


def test_runs_from_another_dag_and_from_an_asset_do_not_wait_for_todays_file(tmp_path):
    deliver(tmp_path, datetime.now(UTC).date() - timedelta(days=1), range(30))
    (tmp_path / "shop.toml").write_text(CONF)

    with running_airflow(tmp_path, PROJECT + TRIGGERED) as airflow:
        airflow.unpause(NIGHTLY)
        airflow.unpause("export")
        airflow.ask("POST", "dags/export/dagRuns", logical_date=None)

        def ingested(number):
            runs = airflow.runs(NIGHTLY)
            tasks = airflow.tasks(runs[number]) if len(runs) > number else None
            assert not tasks or tasks["wait_for_input"]["state"] not in ("up_for_reschedule", "failed")
            return tasks and tasks["ingest"]["end_date"] and (runs[number], tasks["ingest"]["state"])

        states = {}
        for number in range(2):
            run, state = airflow.wait_until(partial(ingested, number))
            states[run["run_type"]] = state
            # The rest is a night like any other, and the next run waits for its end.
            airflow.ask("PATCH", f"dags/{NIGHTLY}/dagRuns/{run['dag_run_id']}", state="failed")
        assert states == {"operator_triggered": "success", "asset_triggered": "success"}
        assert Lake.at(str(tmp_path / "lake")).run(run["run_after"][:10]).result(IngestResult).users == 30
