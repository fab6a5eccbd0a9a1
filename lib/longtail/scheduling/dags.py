"""These functions make the DAGs: the nightly refresh, tuning, rollback and the check of the lake's status."""

import logging
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from airflow.sdk import (
    DAG,
    Context,
    CronDataIntervalTimetable,
    CronTriggerTimetable,
    Param,
    TriggerRule,
    chain_linear,
)

from longtail.pipeline.steps.table import stages
from longtail.scheduling.assets import input_assets, lists_asset, store_assets
from longtail.scheduling.live_lists import AlertOperator, AnnounceOperator, StatusOperator
from longtail.scheduling.operators import (
    CleanupOperator,
    JobOperator,
    PublishOperator,
    RollbackOperator,
    StepOperator,
    WithdrawOperator,
)
from longtail.scheduling.project import Project
from longtail.scheduling.sensors import InputSensor, TurnSensor

__all__ = ["Project", "freshness_dag", "lists_asset", "nightly_dag", "rollback_dag", "tuning_dag"]
Callback = Callable[[Context], None]


def log_failure(context: Context) -> None:
    task = context.get("ti")
    name = f"{task.dag_id}.{task.task_id}" if task else context["dag"].dag_id
    logging.getLogger("airflow.task").error(
        "longtail: %s failed for good: %s", name, context.get("exception")
    )


def nightly_dag(
    project: Project,
    schedule: Any = "0 2 * * *",
    *,
    wait: timedelta = timedelta(hours=6),
    marker: str | None = None,
    on_failure: Callback = log_failure,
    **options: Any,
) -> DAG:
    """Return the DAG that refreshes the lists.

    `schedule` is cron in UTC, which dates a run by the day before it starts, or anything else that `DAG`
    takes, such as an asset. The run waits up to `wait` for its input, or for the file `marker`. `on_failure`
    is called when a task has failed for good or the run has timed out. `options` go to `DAG`.
    """
    force = Param(False, type="boolean", description="Override all that this night's checks find.")
    # Airflow's default for cron would name a run after the day that has only just begun.
    timetable = CronDataIntervalTimetable(schedule, timezone="UTC") if isinstance(schedule, str) else schedule
    params = {"settings": _settings_param(), "force": force}
    with _dag(f"{project.name}_nightly", timetable, params, on_failure, options) as dag:
        steps = [
            [StepOperator(task_id=step.name, project=project, job=step.name) for step in stage]
            for stage in stages()
        ]
        sensor = InputSensor(task_id="wait_for_input", project=project, marker=marker, timeout=wait)
        turn = TurnSensor(task_id="wait_for_turn", jobs=[step.task_id for stage in steps for step in stage])
        chain_linear(sensor, turn, *steps)
        steps[0][0].inlets = input_assets(project)
        (gate,) = steps[-1]
        publishes = [
            PublishOperator(task_id=f"publish_{name}", project=project, job="publish", stores={name: store})
            for name, store in project.stores().items()
        ]
        gate.set_downstream(publishes)
        # Airflow judges a run by its last tasks. `announce` is one of them, so a cleanup hides no failure.
        cleanup = CleanupOperator(
            task_id="cleanup", project=project, job="cleanup", trigger_rule=TriggerRule.ALL_DONE
        )
        alert = AlertOperator(task_id="alert", project=project, trigger_rule=TriggerRule.ALL_DONE)
        withdraw = WithdrawOperator(
            task_id="withdraw",
            project=project,
            job="withdraw",
            stores=project.stores(),
            trigger_rule=TriggerRule.ALL_DONE,
        )
        for last in (_announce(project, run_from="ingest"), alert, withdraw, cleanup):
            last.set_upstream(publishes or gate)
    return dag


def tuning_dag(
    project: Project,
    schedule: str | None = "0 12 * * 0",
    *,
    on_failure: Callback = log_failure,
    **options: Any,
) -> DAG:
    """Return the DAG that tunes on the live run and writes LAKE/tuned.toml, which the next night reads."""
    timetable = CronTriggerTimetable(schedule, timezone="UTC") if schedule else None
    with _dag(
        f"{project.name}_tuning", timetable, {"settings": _settings_param()}, on_failure, options
    ) as dag:
        JobOperator(task_id="tune", project=project, job="tune")
    return dag


def rollback_dag(project: Project, *, on_failure: Callback = log_failure, **options: Any) -> DAG:
    """Return the DAG, triggered by hand, that makes an earlier run live in the lake and in every store."""
    run = Param(
        None,
        type=["string", "null"],
        pattern=r"^\d{4}-\d\d-\d\d(\.\d+)?$",
        description="The run to make live. Unset: the one that the live run replaced.",
    )
    # It has no schedule, and a trigger in an emergency must not wait for someone to unpause it.
    options = {"is_paused_upon_creation": False} | options
    with _dag(f"{project.name}_rollback", None, {"run": run}, on_failure, options) as dag:
        # A second try without a named run might go back one run further.
        rollback = RollbackOperator(
            task_id="rollback", project=project, job="rollback", stores=project.stores(), retries=0
        )
        rollback.set_downstream(_announce(project, run_from="rollback"))
    return dag


def freshness_dag(
    project: Project,
    schedule: str | None = "0 * * * *",
    *,
    max_age: timedelta = timedelta(hours=36),
    max_event_age: timedelta | None = None,
    on_failure: Callback = log_failure,
    **options: Any,
) -> DAG:
    """Return the DAG that fails while the lake needs a person, as when its lists are older than `max_age`.

    It is a DAG of its own so that it also notices a nightly DAG that is paused, stuck or never scheduled.
    """
    timetable = CronTriggerTimetable(schedule, timezone="UTC") if schedule else None
    with _dag(f"{project.name}_freshness", timetable, {}, on_failure, options) as dag:
        StatusOperator(task_id="check_age", project=project, max_age=max_age, max_event_age=max_event_age)
    return dag


def _announce(project: Project, run_from: str) -> AnnounceOperator:
    outlets = [lists_asset(project), *store_assets(project)]
    return AnnounceOperator(task_id="announce", project=project, run_from=run_from, outlets=outlets)


def _settings_param() -> Param:
    return Param(
        [],
        type=["array", "null"],
        # Whoever may trigger a run may not choose what the cluster executes, or where the lists go.
        items={"type": "string", "pattern": r"^(?!spark|stores)[a-z][^=]*="},
        description="KEY=VALUE, as for --set, one a line; not for the sections spark and stores.",
    )


def _on_timeout(on_failure: Callback) -> Callback:
    """Return a DAG's callback. When a run times out, Airflow skips its tasks and calls none of theirs."""

    def report_timeout(context: Context) -> None:
        if context.get("reason") == "timed_out":
            error = TimeoutError(f"the DAG run took longer than {context['dag'].dagrun_timeout}")
            on_failure({**context, "exception": error})

    return report_timeout


def _dag(
    name: str, timetable: Any, params: dict[str, Param], on_failure: Callback, options: dict[str, Any]
) -> DAG:
    task_defaults = {
        "retries": 2,
        "retry_delay": timedelta(minutes=5),
        "execution_timeout": timedelta(hours=4),
        "on_failure_callback": on_failure,
    }
    defaults: dict[str, Any] = {"catchup": False, "dagrun_timeout": timedelta(hours=23), "tags": {"longtail"}}
    given = options.get("on_failure_callback") or []
    combined = {
        "default_args": task_defaults | options.get("default_args", {}),
        "on_failure_callback": [_on_timeout(on_failure), *(given if isinstance(given, list) else [given])],
    }
    return DAG(name, schedule=timetable, max_active_runs=1, params=params, **(defaults | options | combined))
