"""These tasks look at the live lists in the lake, and start no Spark job."""

from datetime import timedelta
from typing import Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException

from longtail.scheduling.operators import run_name
from longtail.scheduling.project import Project


class AnnounceOperator(BaseOperator):
    """The task updates its assets, unless the run is a backfill that left newer lists live."""

    def __init__(self, *, project: Project, run_from: str, **options: Any) -> None:
        super().__init__(**options)
        self.project, self.run_from = project, run_from

    def execute(self, context: Context) -> None:
        from longtail.lake.runs import Lake
        from longtail.stores.known import KnownStores

        lake = Lake.at(self.project.lake)
        name, live = run_name(context, self.run_from), lake.pointed_at()
        if live is None:
            raise AirflowFailException(f"{lake.root} has no live run")
        if live.name != name:
            raise AirflowSkipException(f"run {name} is kept, but {live.name} is live")
        known = KnownStores(lake)
        # A night has a task only for each configured store, whereas a rollback writes to all.
        if self.run_from == "ingest" and (stale := sorted({*known.names()} - {*self.project.stores()})):
            raise AirflowFailException(
                f"store {stale[0]} was not given run {name}, since the project's conf does not name it; "
                f"add it there, or delete {known.file(stale[0])} to retire it"
            )
        for asset in self.outlets:
            context["outlet_events"][asset].extra = {"run": name, "path": str(live.folder)}


class AlertOperator(BaseOperator):
    """The task fails if the night left anything out. By then, all that was sound is live."""

    def __init__(self, *, project: Project, **options: Any) -> None:
        super().__init__(**options)
        self.project = project

    def execute(self, context: Context) -> None:
        from longtail.lake.runs import Lake

        if not (name := context["ti"].xcom_pull(task_ids="ingest")):
            raise AirflowSkipException("the night has no run")
        run = Lake.at(self.project.lake).run(str(name))
        messages = [alert.message for alert in run.alerts]
        if run.status == "refused":
            messages.append(f"run {run.name} was refused; `longtail runs` says why")
        if messages:
            raise AirflowFailException(". ".join(messages))


class StatusOperator(BaseOperator):
    """The task fails while `longtail status` would, with these limits."""

    def __init__(
        self, *, project: Project, max_age: timedelta, max_event_age: timedelta | None, **options: Any
    ) -> None:
        super().__init__(**options)
        self.project, self.max_age, self.max_event_age = project, max_age, max_event_age

    def execute(self, context: Context) -> None:
        from longtail.lake.runs import Lake
        from longtail.pipeline.status import read_status

        if not (lake := Lake.at(self.project.lake)).exists:
            raise AirflowFailException(f"{lake.root} has no live lists")
        status = read_status(lake, self.max_age, self.max_event_age)
        if status.problems:
            # A store is behind for some minutes of every good night, so only that is worth a retry.
            may_pass = len(status.problems) == sum(store.is_stale for store in status.stores)
            raise (AirflowException if may_pass else AirflowFailException)("; ".join(status.problems))
