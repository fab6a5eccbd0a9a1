"""These tasks each run one job through `spark-submit`."""

from __future__ import annotations

import os
import re
import sys
import uuid
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import Connection, Context
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException

from longtail.errors import AlertError, InputError
from longtail.readers.survey import source_name
from longtail.scheduling.connections import credentials_in_environment
from longtail.scheduling.project import Project
from longtail.scheduling.sensors import day_of
from longtail.stores.settings import StoreSettings

if TYPE_CHECKING:
    from longtail.lake.records import Record

_FINAL_EXIT_CODES = (InputError.exit_code, AlertError.exit_code)
_DRIVER_PYTHON = "spark.pyspark.driver.python"


def run_name(context: Context, task: str = "ingest") -> str:
    """Return the name of the run that an earlier task of this DAG run worked on."""
    if not (name := context["ti"].xcom_pull(task_ids=task)):
        raise AirflowFailException(f"{task} has not named a run; clear that task and those after it")
    return str(name)


class JobOperator(SparkSubmitOperator):
    """The task succeeds only if its job left a receipt of success, and returns the run's name."""

    # Paths and settings are the user's text, so nothing is rendered.
    template_fields = ()

    def __init__(
        self, *, project: Project, job: str, stores: Mapping[str, StoreSettings] | None = None, **options: Any
    ) -> None:
        # A retry submits afresh, since the job itself resumes from the lake.
        spark = {"name": f"{project.name}-{options['task_id']}", "durable": False, **project.spark}
        self.stores = dict(stores or {})
        if any(getattr(store, "connection", None) for store in self.stores.values()):
            # Only a driver on this machine inherits the task's environment.
            spark["deploy_mode"] = "client"
        super().__init__(application=f"{project.jobs}/{job}.py", **(options | spark))
        self.project, self.job, self.chosen_deploy_mode = project, job, spark.get("deploy_mode")

    def arguments(self, context: Context) -> list[str]:
        """Return the job's arguments, except for its receipt."""
        assignments = [f"--set={assignment}" for assignment in context["params"].get("settings") or ()]
        return [f"--out={self.project.lake}", *(f"--conf={file}" for file in self.project.conf), *assignments]

    def execute(self, context: Context) -> str | None:  # type: ignore[override]
        from longtail.lake.location import Location
        from longtail.lake.records import read_record

        # Where the connection is missing, the provider would submit to YARN.
        connection = Connection.get(self.project.spark["conn_id"])
        if (self.chosen_deploy_mode or connection.extra_dejson.get("deploy-mode")) != "cluster":
            self._choose_driver_python()
        name = f"{self.job}-{uuid.uuid4().hex}"
        file = Location.parse(self.project.lake) / "receipts" / f"{name}.json"
        self.application_args = [f"--receipt={name}", *self.arguments(context)]
        try:
            with credentials_in_environment(self.stores):
                super().execute(context)
        except AirflowException:
            if not ((receipt := read_record(file)) and receipt["message"]):
                raise
        else:
            receipt = read_record(file)
        finally:
            file.delete()
        return self._outcome(receipt)

    def _outcome(self, receipt: Record | None) -> str | None:
        """Return the name of the job's run, or raise the job's own message."""
        if receipt is None or (receipt["exit_code"] and not receipt["message"]):
            raise AirflowException(f"spark-submit exited 0, but {self.job} left no receipt of success")
        if receipt["exit_code"] == AlertError.exit_code and self.job == "gate":
            # What was sound, or else today's blocks, must still reach the stores. `alert` fails after that.
            self.log.warning("%s", receipt["message"])
        elif receipt["exit_code"]:
            # Bad input and a refusal would only happen again.
            kind = AirflowFailException if receipt["exit_code"] in _FINAL_EXIT_CODES else AirflowException
            raise kind(receipt["message"])
        return receipt["run"]

    def _get_hook(self) -> SparkSubmitHook:
        """Return a hook whose log and errors name a query by its hash, as the text may hold secrets."""
        hook = super()._get_hook()
        sources = (os.fspath(source) for source in self.project.inputs.values())
        queries = [source for source in sources if source.startswith("sql:")]
        # Spark's own output is logged line by line, and a secret is in a line with a quoted value.
        lines = [line.strip() for query in queries for line in query.splitlines() if re.search("['\"]", line)]
        stand_ins = dict.fromkeys(lines, "***") | {query: source_name(query) for query in queries}
        mask_command, log_output = hook._mask_cmd, hook._process_spark_submit_log

        def hide(text: str) -> str:
            for secret in sorted(stand_ins, key=len, reverse=True):
                text = text.replace(secret, stand_ins[secret])
            return text

        vars(hook).update(
            _mask_cmd=lambda words: mask_command(hide(words if isinstance(words, str) else " ".join(words))),
            _process_spark_submit_log=lambda output: log_output(map(hide, output)),
        )
        return hook

    def _choose_driver_python(self) -> None:
        """Give a driver on this worker our Python if the job's is packed, since nothing unpacks it here."""
        conf = dict(self.conf or {})
        if _DRIVER_PYTHON in conf:
            return
        # Spark looks for the driver's Python in this order.
        named = conf.get("spark.pyspark.python") or os.environ.get("PYSPARK_DRIVER_PYTHON")
        python = named or os.environ.get("PYSPARK_PYTHON", "")
        if "/" in python and not python.startswith("/"):
            self.conf = conf | {_DRIVER_PYTHON: sys.executable}

    def on_kill(self) -> None:
        """Stop the job when the task times out or is ended."""
        if (hook := self._hook) is None:
            return
        super().on_kill()
        # On YARN the provider only asks the resource manager's web address, which few connections have.
        # The hook also ends spark-submit, and runs `yarn application -kill`.
        if hook._is_yarn_cluster_mode and hook._yarn_application_id and not hook._yarn_track_via_rm_api:
            try:
                hook.on_kill()
            except FileNotFoundError:
                self.log.warning(
                    "%s goes on running unless the Spark connection has the extra "
                    "yarn_resourcemanager_webapp_address, since this worker has no `yarn` command",
                    hook._yarn_application_id,
                )


class StepOperator(JobOperator):
    """The task runs one step from `ingest` to `gate`, which must also have committed its manifest."""

    def arguments(self, context: Context) -> list[str]:
        project, arguments = self.project, super().arguments(context)
        # Ingest holds a bad delivery, and the gate refuses bad lists.
        if self.job in ("ingest", "gate") and context["params"]["force"]:
            arguments.append("--force")
        if self.job != "ingest":
            return [*arguments, f"--run={run_name(context)}"]
        tables = {"items": project.items, "users": project.users}
        arguments += [f"--{flag}={source}" for flag, source in tables.items() if source]
        return [*arguments, f"--date={day_of(context)}", *project.ratings]

    def execute(self, context: Context) -> str:  # type: ignore[override]
        from longtail.lake.runs import Lake

        name = super().execute(context) or run_name(context)
        run = Lake.at(self.project.lake).run(name)
        if not (run.step(self.job) or run.status == "refused"):
            raise AirflowException(f"spark-submit exited 0, but {self.job} committed no manifest")
        return name


class PublishOperator(JobOperator):
    """The task writes the night's run to its stores."""

    def arguments(self, context: Context) -> list[str]:
        stores = [f"--store={name}" for name in self.stores]
        return [*super().arguments(context), f"--run={run_name(context)}", *stores]


class CleanupOperator(JobOperator):
    """The task removes old runs, also after a night that failed before it had a run."""

    def arguments(self, context: Context) -> list[str]:
        name = context["ti"].xcom_pull(task_ids="ingest")
        return [*super().arguments(context), *([f"--run={name}"] if name else [])]

    def execute(self, context: Context) -> str | None:  # type: ignore[override]
        from longtail.lake.runs import Lake

        if not Lake.at(self.project.lake).run_folders():
            raise AirflowSkipException("the lake has no runs yet")
        return super().execute(context)


class WithdrawOperator(JobOperator):
    """After a night that never reached the gate, the task takes what is forbidden out of the live lists."""

    def execute(self, context: Context) -> str | None:  # type: ignore[override]
        from longtail.lake.runs import Lake

        lake, name = Lake.at(self.project.lake), context["ti"].xcom_pull(task_ids="ingest")
        live = lake.current()
        if not live or live.date > day_of(context) or (name and lake.run(str(name)).manifest):
            return None
        return super().execute(context)


class RollbackOperator(JobOperator):
    """The task makes an earlier run live in the lake and in every store."""

    def arguments(self, context: Context) -> list[str]:
        return [*super().arguments(context), *filter(None, [context["params"]["run"]])]
