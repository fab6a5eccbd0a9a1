"""The tasks: one step through `spark-submit`, and the announcement of new lists."""

from __future__ import annotations

import uuid
from typing import TYPE_CHECKING, Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import BaseOperator, Connection, Context
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException

from longtail.errors import GateRefusedError, InputError
from longtail.scheduling.connections import credentials_in_environment
from longtail.scheduling.project import Project
from longtail.scheduling.sensor import day_of

if TYPE_CHECKING:
    from longtail.lake.runs import Record

_WITHOUT_MANIFEST = ("publish", "cleanup", "tune")
_FINAL_EXIT_CODES = (InputError.exit_code, GateRefusedError.exit_code)


def _run_name(context: Context) -> str:
    if not (name := context["ti"].xcom_pull(task_ids="ingest")):
        raise AirflowFailException("ingest has not named a run; clear that task and those after it")
    return str(name)


class StepOperator(SparkSubmitOperator):
    """Succeeds on what the step left in the lake, and returns the run's name."""

    # Paths and settings are the user's text, so nothing is rendered.
    template_fields = ()

    def __init__(self, *, project: Project, step: str, store: str | None = None, **options: Any) -> None:
        # A retry submits afresh, since the step itself resumes from the lake.
        spark = {"name": f"{project.name}-{options['task_id']}", "durable": False, **project.spark}
        self.store_settings = project.stores()[store] if store else None
        if getattr(self.store_settings, "connection", None):
            # Only a driver on this machine inherits the task's environment.
            spark["deploy_mode"] = "client"
        super().__init__(application=f"{project.jobs}/{step}.py", **(options | spark))
        self.project, self.step, self.store = project, step, store

    def execute(self, context: Context) -> str:  # type: ignore[override]
        from longtail.lake.runs import Lake, read_record

        # Where the connection is missing, the provider would submit to YARN.
        Connection.get(self.project.spark["conn_id"])
        lake, name = Lake.at(self.project.lake), f"{self.step}-{uuid.uuid4().hex}"
        file = lake.root / "receipts" / f"{name}.json"
        self.application_args = [f"--receipt={name}", *self._arguments(context)]
        try:
            with credentials_in_environment(self.store_settings):
                super().execute(context)
        except AirflowException:
            _raise_failure(read_record(file))
            raise
        else:
            receipt = read_record(file)
        finally:
            file.delete()
        _raise_failure(receipt)
        if receipt is None or receipt["exit_code"]:
            raise AirflowException(f"spark-submit exited 0, but {self.step} left no receipt of success")
        if self.step not in _WITHOUT_MANIFEST and not lake.run(receipt["run"]).step(self.step):
            raise AirflowException(f"spark-submit exited 0, but {self.step} committed no manifest")
        return str(receipt["run"])

    def _arguments(self, context: Context) -> list[str]:
        project, params = self.project, context["params"]
        arguments = [f"--out={project.lake}", *(f"--conf={file}" for file in project.conf)]
        arguments += [f"--set={assignment}" for assignment in params["settings"] or ()]
        if self.step == "tune":
            return arguments
        if self.step == "ingest":
            items = [f"--items={project.items}"] if project.items else []
            return [*arguments, f"--date={day_of(context)}", *items, *project.ratings]
        arguments.append(f"--run={_run_name(context)}")
        if self.step == "gate" and params["force"]:
            arguments.append("--force")
        if self.store:
            arguments.append(f"--store={self.store}")
        return arguments


def _raise_failure(receipt: Record | None) -> None:
    """The step's own message, if it left one. Bad input and a refusal would only happen again."""
    if receipt and receipt["message"]:
        kind = AirflowFailException if receipt["exit_code"] in _FINAL_EXIT_CODES else AirflowException
        raise kind(receipt["message"]) from None


class AnnounceOperator(BaseOperator):
    """Updates its asset, unless the run is a backfill that left newer lists live."""

    def __init__(self, *, project: Project, **options: Any) -> None:
        super().__init__(**options)
        self.project = project

    def execute(self, context: Context) -> None:
        from longtail.lake.runs import Lake

        name, live = _run_name(context), Lake.at(self.project.lake).live()
        if live.name != name:
            raise AirflowSkipException(f"run {name} is kept, but {live.name} is live")
        context["outlet_events"][self.outlets[0]].extra = {"run": name, "path": str(live.folder)}
