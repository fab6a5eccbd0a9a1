"""A night first waits for the day's input, and a backfill also for its turn."""

from collections.abc import Sequence
from datetime import UTC, date
from typing import Any

from airflow.sdk import BaseSensorOperator, Context

from longtail.scheduling.project import Project


def day_of(context: Context) -> date:
    """Return the logical date in UTC. A run triggered without one takes the day of its trigger."""
    run = context["dag_run"]
    return (run.logical_date or run.run_after).astimezone(UTC).date()


class InputSensor(BaseSensorOperator):
    def __init__(self, *, project: Project, marker: str | None, **options: Any) -> None:
        super().__init__(mode="reschedule", poke_interval=60, **options)
        self.project, self.marker = project, marker

    def poke(self, context: Context) -> bool:
        from longtail.lake.location import Location
        from longtail.lake.runs import Lake
        from longtail.scheduling.waiting import awaited

        run, day = context["dag_run"], day_of(context)
        if run.run_type not in ("scheduled", "backfill") and day >= run.run_after.astimezone(UTC).date():
            # A person, another DAG or an asset asks for lists now, and today's file comes only tomorrow.
            return True
        if self.marker:
            marker = Location.parse(self.marker.replace("{date}", str(day)))
            reason = None if marker.exists() else f"{marker} is not there"
        else:
            reason = awaited(self.project.ratings, Lake.at(self.project.lake), day)
        if reason:
            self.log.info("Waiting: %s", reason)
        return reason is None


class TurnSensor(BaseSensorOperator):
    """A backfill starts up to ten dates at once, whatever `max_active_runs` says. Here they queue by date.

    Other runs pass at once, so that tonight's lists never wait for a backfill to end.
    """

    def __init__(self, *, jobs: Sequence[str], **options: Any) -> None:
        super().__init__(mode="reschedule", poke_interval=30, **options)
        self.jobs = list(jobs)

    def poke(self, context: Context) -> bool:
        task = context["ti"]
        if context["dag_run"].run_type != "backfill":
            return True
        if earlier := task.get_previous_dagrun(state="running"):
            self.log.info("Waiting for the DAG run %s", earlier.run_id)
            return False
        # A later date is at work if this backfill runs backwards, or if it is time for tonight's run.
        return not task.get_ti_count(
            self.dag_id, task_ids=self.jobs, states=["scheduled", "queued", "running"]
        )
