"""Runs DAGs of dags/shop.py through Airflow, and writes what happened to outcomes.json.

Each run is {"dag": its id, "day": a date or null, "params": {...}, "env": {...}, "marked": a
pattern of tasks that are marked as successes and not run, "type": what Airflow takes to have started
it, "stays": the tasks that are left running afterwards, with their DAG run}. A sensor that would wait fails.
"""

import json
import os
import sys
from datetime import UTC, datetime
from pathlib import Path

from airflow.dag_processing.dagbag import DagBag
from airflow.models.asset import AssetEvent
from airflow.models.dagrun import DagRun
from airflow.sdk import BaseSensorOperator
from airflow.utils.session import create_session
from sqlalchemy import event, select

bag = DagBag(Path("dags").resolve())
assert not bag.import_errors, bag.import_errors
for task in (task for dag in bag.dags.values() for task in dag.tasks):
    if isinstance(task, BaseSensorOperator):
        task.timeout = 0


@event.listens_for(DagRun, "before_insert")
def set_type(mapper, connection, dag_run):
    dag_run.run_type = run.get("type", dag_run.run_type)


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
        updated = {update.asset.name: update.extra["run"] for update in events}
        if "stays" in run:
            session.get(DagRun, done.id).state = "running"
            for name in run["stays"]:
                done.get_task_instance(name, session=session).state = "running"
    outcomes.append(
        {
            "state": done.state,
            "triggered": str(done.run_after.date()),
            "tasks": {task.task_id: task.state for task in tasks},
            "tries": {task.task_id: task.try_number for task in tasks},
            "announced": sorted(set(updated.values())),
            "updated": sorted(updated),
        }
    )
Path("outcomes.json").write_text(json.dumps(outcomes))
