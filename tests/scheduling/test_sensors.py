"""Which DAG runs wait, and what the nightly DAG declares as its inputs."""

import json
from datetime import UTC, datetime

import pytest

DAG = """
from pathlib import Path
from airflow.sdk import DAG, Asset, BaseOperator
from longtail.scheduling.dags import Project, nightly_dag

HOME = Path(__file__).parents[1]
orders, products = Asset("orders", f"file://{HOME}/orders"), Asset("products", "s3://shop/products")
with DAG("export") as export:
    BaseOperator(task_id="write", outlets=[orders, products])
project = Project(ratings=[orders, "sql:SELECT 'hunter2'"], items="s3://shop/products", lake=HOME / "lake")
nightly = nightly_dag(project, schedule=orders, default_args={"retries": 0})
queued = nightly_dag(Project(ratings="table:ratings", lake=HOME / "lake", name="queued"))
"""
JOBS = "ingest|similarities|train|evaluate|recommend|gate|announce|alert|cleanup"
TODAY = str(datetime.now(UTC).date())
RUNS = {
    "by a DAG": {"dag": "longtail_nightly", "day": TODAY, "type": "operator_triggered"},
    "by an asset": {"dag": "longtail_nightly", "day": None, "type": "asset_triggered"},
    "for a past day": {"dag": "longtail_nightly", "day": "2024-03-01", "type": "operator_triggered"},
    "first": {"dag": "queued_nightly", "day": "2024-03-05", "type": "backfill", "stays": ["train"]},
    "later": {"dag": "queued_nightly", "day": "2024-03-06", "type": "backfill"},
    "earlier": {"dag": "queued_nightly", "day": "2024-03-04", "type": "backfill"},
    "tonight": {"dag": "queued_nightly", "day": "2024-03-07", "type": "scheduled"},
}


@pytest.fixture(scope="module")
def tasks(airflow):
    outcomes = airflow.run(DAG, *(run | {"marked": JOBS} for run in RUNS.values()))
    return {name: outcome.get("tasks", outcome) for name, outcome in zip(RUNS, outcomes, strict=True)}


def test_a_triggered_run_does_not_wait_for_todays_file(tasks):
    states = [tasks[name]["wait_for_input"] for name in ("by a DAG", "by an asset", "for a past day")]
    assert states == ["success", "success", "failed"]


def test_a_backfills_dates_take_turns_and_tonights_run_goes_ahead(tasks):
    states = [tasks[name]["wait_for_turn"] for name in ("first", "later", "earlier", "tonight")]
    assert states == ["success", "failed", "failed", "success"]


def test_inputs_are_assets_that_clash_with_none_of_the_users(airflow, tasks):
    program = """
import json, os, runpy
inlets = runpy.run_path(os.path.abspath("dags/shop.py"))["nightly"].get_task("ingest").inlets
print(json.dumps({asset.name: asset.uri for asset in inlets}))
"""
    assets = json.loads(airflow.python("-c", program).splitlines()[-1])
    assert (
        assets.pop("longtail_ratings_2").startswith("longtail://longtail/sql:")
        and "hunter2" not in airflow.output
    )
    assert assets == {
        "orders": f"file://{airflow.folder}/orders",
        "longtail_items": "s3://shop/products?asset=longtail_items",
    }
