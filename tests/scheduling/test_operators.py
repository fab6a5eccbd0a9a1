"""Real Airflow and its Spark provider, set for YARN's cluster mode, over a scripted spark-submit."""

import json
import re
import shutil
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from longtail.shipped import SHIPPED

DAG = """
from datetime import timedelta
from pathlib import Path
from longtail.scheduling.dags import Project, nightly_dag, rollback_dag, tuning_dag

HOME = Path(__file__).parents[1]
packed = {"archives": "env.tar.gz#env", "conf": {"spark.pyspark.python": "./env/bin/python"}}
query = "sql:SELECT * FROM remote('jdbc:db://me:hunter2@db', password='x')\\nWHERE token = 'hunter3'"
places = {"ratings": ["table:ratings", query], "users": "table:customers", "lake": HOME / "lake"}
project = Project(**places, conf=HOME / "shop.toml", spark=packed)
nightly = nightly_dag(project, default_args={"retries": 1, "retry_delay": timedelta(0)})
tuning = tuning_dag(project)
rollback = rollback_dag(Project(**places, conf=[HOME / "shop.toml", HOME / "second.toml"]))
limits = {"retries": 0, "execution_timeout": timedelta(seconds=4)}
impatient = tuning_dag(Project(**places, name="impatient"), default_args=limits)
"""
TEXT = "items.title_column={{ 6 * 7 }} $(id); `id`"
NIGHTS = {
    "nothing": {"day": "2024-03-01"},
    "receipt alone": {"day": "2024-03-02"},
    "bad input": {"day": "2024-03-03"},
    "outage": {"day": "2024-03-04"},
    "success": {"day": None, "params": {"force": True, "settings": [TEXT]}},
    "backfill": {"day": "2024-03-05"},
    "tuning": {"day": "2024-03-06", "dag": "longtail_tuning"},
    "spark setting": {"day": "2024-03-07", "params": {"settings": ["spark.master=local"]}},
    "held": {"day": "2024-03-08", "marked": "similarities|train|evaluate|recommend"},
    "refused": {"day": "2024-03-09", "marked": "similarities|train|evaluate|recommend"},
    "store outage": {"day": "2024-03-10", "marked": "similarities|train|evaluate|recommend"},
    "stale store": {"day": "2024-03-11", "marked": "similarities|train|evaluate|recommend"},
    "rollback": {"day": "2024-03-12", "dag": "longtail_rollback", "params": {"run": "2024-03-05"}},
    "rollback flag": {"day": "2024-03-13", "dag": "longtail_rollback", "params": {"run": "--help"}},
    "crash": {"day": "2024-03-15", "marked": "cleanup"},
    "hang": {"day": "2024-03-14", "dag": "impatient_tuning"},
}


@pytest.fixture(scope="module")
def nights(airflow):
    script = airflow.folder / "bin" / "spark-submit"
    script.write_text(f"#!{sys.executable}\n{Path(__file__).with_name('spark_submit.py').read_text()}")
    script.chmod(0o755)
    assert shutil.which("spark-submit", path=airflow.variables["PATH"]) == str(script)
    (airflow.folder / "shop.toml").write_text(
        'stores.shop = { kind = "postgres", connection = "shop", url_env = "SHOP_URL" }'
    )
    (airflow.folder / "second.toml").write_text(
        'stores.eu-shop = { kind = "postgres", connection = "eu", url_env = "SHOP_URL" }'
    )
    (yarn := script.with_name("yarn")).write_text('#!/bin/sh\necho "$@" >> yarn.txt\n')
    yarn.chmod(0o755)
    spark = {"conn_type": "spark", "host": "yarn", "extra": {"deploy-mode": "cluster"}}
    shop = {"conn_type": "postgres", "host": "127.0.0.1", "port": 1, "login": "me", "schema": "shop"}
    shop |= {"password": "sesame@/#", "extra": {"sslmode": "require", "cursor": "dictcursor"}}
    airflow.variables |= {
        "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps(spark),
        "AIRFLOW_CONN_SHOP": json.dumps(shop),
        "AIRFLOW_CONN_EU": "postgres://me:sesame@127.0.0.1:1/eu",
    }
    runs = [{"dag": "longtail_nightly", "env": {"BEHAVIOUR": name}, **run} for name, run in NIGHTS.items()]
    outcomes = dict(zip(NIGHTS, airflow.run(DAG, *runs), strict=True))
    for call in map(json.loads, (airflow.folder / "calls.jsonl").read_text().splitlines()):
        outcomes[call["behaviour"]].setdefault("calls", {})[call["step"]] = call
    return outcomes


@pytest.mark.parametrize(
    ("behaviour", "tries", "message"),
    [
        ("nothing", 2, "ingest left no receipt of success"),
        ("receipt alone", 2, "ingest committed no manifest"),
        ("outage", 2, "failed for good: disk is away"),
        ("bad input", 1, "failed for good: no usable ratings"),
    ],
)
def test_exit_0_is_not_success(nights, airflow, behaviour, tries, message):
    night = nights[behaviour]
    assert (night["state"], night["tasks"]["ingest"], night["tries"]["ingest"]) == ("failed", "failed", tries)
    assert list(night["calls"]) == ["ingest"]
    assert night["tasks"]["publish_shop"] == "upstream_failed"
    assert message in airflow.output


def test_a_trigger_without_a_date_is_named_after_its_day(nights):
    night = nights["success"]
    assert (night["state"], night["announced"]) == ("success", [night["triggered"]])
    assert f"--date={night['triggered']}" in night["calls"]["ingest"]["arguments"]


def test_parameters_reach_the_jobs_as_text(nights):
    calls = nights["success"]["calls"]
    assert [step for step, call in calls.items() if "--force" in call["arguments"]] == ["ingest", "gate"]
    assert "--users=table:customers" in calls["ingest"]["arguments"]
    assert all(f"--set={TEXT}" in call["arguments"] for call in calls.values())


def test_a_trigger_cannot_set_spark_properties(nights):
    night = nights["spark setting"]
    assert night["state"] != "success"
    assert "calls" not in night


def test_only_the_publishing_driver_gets_the_url_and_not_as_an_argument(nights, airflow):
    calls = nights["success"]["calls"]
    assert {step: call["url"] for step, call in calls.items() if call["url"]} == {
        "publish": "postgresql://me:sesame%40%2F%23@127.0.0.1:1/shop?sslmode=require"
    }
    assert "--deploy-mode cluster" in " ".join(calls["train"]["arguments"])
    assert "--deploy-mode client" in " ".join(calls["publish"]["arguments"])
    assert "sesame" not in " ".join(calls["publish"]["arguments"]) + airflow.output


def test_a_driver_on_the_worker_does_not_look_for_the_packed_python(nights):
    calls, own = nights["success"]["calls"], f"spark.pyspark.driver.python={sys.executable}"
    assert [step for step, call in calls.items() if own in call["arguments"]] == ["publish"]
    assert all("spark.pyspark.python=./env/bin/python" in call["arguments"] for call in calls.values())


@pytest.mark.parametrize(
    ("behaviour", "task", "tries"),
    [("refused", "alert", 1), ("store outage", "publish_shop", 2)],
)
def test_a_failed_night_is_cleaned_up_and_stays_red(nights, behaviour, task, tries):
    night = nights[behaviour]
    assert (night["tasks"][task], night["tries"][task]) == ("failed", tries)
    assert (night["state"], night["tasks"]["cleanup"], night["announced"]) == ("failed", "success", [])


@pytest.mark.parametrize(
    ("behaviour", "message"), [("held", "the delivery is held"), ("refused", "run 2024")]
)
def test_a_night_with_exit_3_still_publishes_and_then_turns_red(nights, airflow, behaviour, message):
    night = nights[behaviour]
    assert [night["tasks"][task] for task in ("gate", "publish_shop", "alert")] == [
        "success",
        "success",
        "failed",
    ]
    assert night["state"] == "failed" and f"alert failed for good: {message}" in airflow.output


def test_a_query_reaches_its_job_but_no_log_or_error(nights, airflow):
    assert "hunter2" in nights["crash"]["calls"]["ingest"]["arguments"][-1]
    assert re.search(r"failed for good: Cannot execute: .* sql:[0-9a-f]{12}", airflow.output)
    assert "hunter" not in airflow.output


def test_the_stores_assets_are_updated_with_the_lists(nights):
    assert nights["success"]["updated"] == ["longtail_lists", "longtail_store_shop"]


def test_a_known_store_without_a_task_fails_the_night(nights, airflow):
    night = nights["stale store"]
    assert (night["state"], night["tasks"]["announce"], night["announced"]) == ("failed", "failed", [])
    assert "store unlisted was not given run 2024-03-11" in airflow.output


def test_a_rollback_gets_the_connection_of_every_store(nights):
    night = nights["rollback"]
    assert (night["state"], night["announced"]) == ("success", ["2024-03-05"])
    call = night["calls"]["rollback"]
    databases = {name: urlsplit(url).path for name, url in call["urls"].items()}
    assert databases == {"SHOP_URL_FOR_SHOP": "/shop", "SHOP_URL_FOR_EU_SHOP": "/eu"}
    assert "--deploy-mode client" in " ".join(call["arguments"])
    assert "calls" not in nights["rollback flag"]


def test_a_timeout_kills_the_yarn_application_and_spark_submit(nights, airflow):
    night = nights["hang"]
    assert night["state"] == "failed"
    assert (airflow.folder / "yarn.txt").read_text() == "application -kill application_1700000000000_0042\n"
    process = Path(f"/proc/{night['calls']['tune']['process']}/cmdline")
    assert not (process.exists() and process.read_bytes())


def test_a_backfill_is_green_and_announces_nothing(nights):
    night = nights["backfill"]
    assert (night["state"], night["tasks"]["announce"], night["announced"]) == ("success", "skipped", [])


def test_tuning_submits_its_job(nights, airflow):
    assert nights["tuning"]["state"] == "success"
    script, _receipt, *flags = nights["tuning"]["calls"]["tune"]["arguments"][-4:]
    assert script == str(SHIPPED / "jobs" / "tune.py")
    assert flags == [f"--out={airflow.folder}/lake", f"--conf={airflow.folder}/shop.toml"]


def test_the_shipped_dags_parse_without_spark_or_numba(airflow):
    program = f"""
import json, runpy, sys
dags = runpy.run_path({str(SHIPPED / "dags" / "longtail_dags.py")!r})
print(json.dumps({{
    "heavy": [name for name in ("pyspark", "numba") if name in sys.modules],
    "after": {{task.task_id: sorted(task.upstream_task_ids) for task in dags["nightly"].tasks}},
    "active": [dags[name].max_active_runs for name in ("nightly", "tuning", "rollback", "freshness")],
    "limits": [[task.retries, task.execution_timeout.seconds] for task in dags["nightly"].tasks],
}}))
"""
    parsed = json.loads(airflow.python("-c", program).splitlines()[-1])
    assert parsed["heavy"] == []
    assert parsed["active"] == [1, 1, 1, 1]
    assert parsed["limits"] == [[2, 4 * 3600]] * 12
    assert parsed["after"] == {
        "wait_for_input": [],
        "wait_for_turn": ["wait_for_input"],
        "ingest": ["wait_for_turn"],
        "similarities": ["ingest"],
        "train": ["ingest"],
        "evaluate": ["similarities", "train"],
        "recommend": ["evaluate"],
        "gate": ["recommend"],
        "announce": ["gate"],
        "alert": ["gate"],
        "cleanup": ["gate"],
        "withdraw": ["gate"],
    }
