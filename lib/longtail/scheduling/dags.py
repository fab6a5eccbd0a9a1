"""The nightly refresh and the weekly tuning."""

import logging
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from airflow.sdk import DAG, Asset, Context, CronDataIntervalTimetable, CronTriggerTimetable, Param, chain

from longtail.scheduling.operators import AnnounceOperator, StepOperator
from longtail.scheduling.project import Project
from longtail.scheduling.sensor import InputSensor

__all__ = ["Project", "lists_asset", "nightly_dag", "tuning_dag"]
Callback = Callable[[Context], None]


def lists_asset(project: Project) -> Asset:
    """Updated once a run is live in the lake and in every store."""
    return Asset(name=f"{project.name}_lists")


def log_failure(context: Context) -> None:
    task = context["ti"]
    logging.getLogger("airflow.task").error(
        "longtail: %s.%s failed for good: %s", task.dag_id, task.task_id, context.get("exception")
    )


def nightly_dag(
    project: Project,
    schedule: str | None = "0 2 * * *",
    *,
    wait: timedelta = timedelta(hours=6),
    marker: str | None = None,
    on_failure: Callback = log_failure,
    **options: Any,
) -> DAG:
    """`schedule` is cron in UTC. A run's logical date is the day before it starts. `options` go to `DAG`."""
    force = Param(False, type="boolean", description="Go live even if the gate refuses.")
    # Airflow's default for cron would name a run after the day that has only just begun.
    timetable = CronDataIntervalTimetable(schedule, timezone="UTC") if schedule else None
    with _dag(f"{project.name}_nightly", timetable, {"force": force}, on_failure, options) as dag:

        def step(name: str) -> StepOperator:
            return StepOperator(task_id=name, project=project, step=name)

        gate = step("gate")
        chain(
            InputSensor(task_id="wait_for_input", project=project, marker=marker, timeout=wait),
            step("ingest"),
            [step("similarities"), step("train")],
            step("evaluate"),
            step("recommend"),
            gate,
        )
        publishes = [
            StepOperator(task_id=f"publish_{name}", project=project, step="publish", store=name)
            for name in project.stores()
        ]
        gate.set_downstream(publishes)
        announce = AnnounceOperator(task_id="announce", project=project, outlets=[lists_asset(project)])
        for last in (announce, step("cleanup")):
            last.set_upstream(publishes or gate)
    return dag


def tuning_dag(
    project: Project,
    schedule: str | None = "0 12 * * 0",
    *,
    on_failure: Callback = log_failure,
    **options: Any,
) -> DAG:
    """Tunes on the live run and writes LAKE/tuned.toml, which the next night reads."""
    timetable = CronTriggerTimetable(schedule, timezone="UTC") if schedule else None
    with _dag(f"{project.name}_tuning", timetable, {}, on_failure, options) as dag:
        StepOperator(task_id="tune", project=project, step="tune")
    return dag


def _dag(
    name: str, timetable: Any, params: dict[str, Param], on_failure: Callback, options: dict[str, Any]
) -> DAG:
    settings = Param(
        [],
        type=["array", "null"],
        # Whoever may trigger a run may not choose what the cluster executes, or where the lists go.
        items={"type": "string", "pattern": r"^(?!spark|stores)[a-z][^=]*="},
        description="KEY=VALUE, as for --set, one a line; not for the sections spark and stores.",
    )
    task_defaults = {
        "retries": 2,
        "retry_delay": timedelta(minutes=5),
        "execution_timeout": timedelta(hours=4),
        "on_failure_callback": on_failure,
    }
    defaults: dict[str, Any] = {"catchup": False, "dagrun_timeout": timedelta(hours=23), "tags": {"longtail"}}
    return DAG(
        name,
        schedule=timetable,
        max_active_runs=1,
        params={"settings": settings, **params},
        **(defaults | options | {"default_args": task_defaults | options.get("default_args", {})}),
    )
