"""Runs DAGs of dags/shop.py through Airflow, and writes what happened to outcomes.json.

Each run is {"dag": its id, "day": a date or null, "params": {...}, "env": {...}, "marked": a
pattern of tasks that are marked as successes and not run}.
"""

import json
import os
import sys
from datetime import UTC, datetime
from pathlib import Path

from airflow.dag_processing.dagbag import DagBag
from airflow.models.asset import AssetEvent
from airflow.utils.session import create_session
from sqlalchemy import select

bag = DagBag(Path("dags").resolve())
assert not bag.import_errors, bag.import_errors
outcomes = []
for run in json.loads(sys.argv[1]):
    os.environ.update(run.get("env", {}))
    day = run["day"] and datetime.fromisoformat(run["day"]).replace(tzinfo=UTC)
    try:
        done = bag.dags[run["dag"]].test(
            logical_date=day, run_conf=run.get("params"), mark_success_pattern=run.get("marked")
        )
    except Exception as error:
        outcomes.append({"state": "not started", "error": f"{type(error).__name__}: {error}"})
        continue
    tasks = done.get_task_instances()
    with create_session() as session:
        events = session.scalars(select(AssetEvent).where(AssetEvent.source_run_id == done.run_id))
        announced = [event.extra["run"] for event in events]
    outcomes.append(
        {
            "state": done.state,
            "triggered": str(done.run_after.date()),
            "tasks": {task.task_id: task.state for task in tasks},
            "tries": {task.task_id: task.try_number for task in tasks},
            "announced": announced,
        }
    )
Path("outcomes.json").write_text(json.dumps(outcomes))
