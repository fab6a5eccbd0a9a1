"""The Airflow of `longtail airflow`: a scheduler, an API server and a DAG processor, on loopback."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx

from tests.compute.standalone import process_group, wait_for
from tests.servers import free_port

SERVE = """
import pathlib, sys
from longtail.starter.local_airflow import serve

serve(pathlib.Path.cwd(), int(sys.argv[1]))
"""


class Airflow:
    """This drives it through its REST API, as its own pages do."""

    def __init__(self, folder, client):
        self.folder, self.client = folder, client

    def ask(self, method, path, **body):
        answer = self.client.request(method, f"/api/v2/{path}", json=body or None)
        assert answer.is_success, answer.text
        return answer.json()

    def unpause(self, dag):
        self.ask("PATCH", f"dags/{dag}", is_paused=False)

    def runs(self, dag):
        return self.ask("GET", f"dags/{dag}/dagRuns?order_by=run_after")["dag_runs"]

    def tasks(self, run):
        found = self.ask("GET", f"dags/{run['dag_id']}/dagRuns/{run['dag_run_id']}/taskInstances")
        return {task["task_id"]: task for task in found["task_instances"]}

    def wait_until(self, condition):
        return wait_for(lambda: time.sleep(2) or condition(), 1500)

    def ended_runs(self, dag, count):
        """Return the DAG's runs, or none until it has this many and all have ended."""
        runs = self.runs(dag)
        return runs if len(runs) == count and all(run["end_date"] for run in runs) else []

    def logs(self):
        return "".join(file.read_text() for file in (self.folder / ".airflow").rglob("*.log"))


@contextmanager
def running_airflow(folder, dags, **variables):
    (folder / "dags").mkdir()
    (folder / "dags" / "shop.py").write_text(f"# An Airflow DAG\n{dags}")
    port = free_port()
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW_")}
    with (
        process_group([sys.executable, "-c", SERVE, str(port)], folder, inherited | variables) as services,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
    ):
        try:
            wait_for(lambda: services.poll() is not None or "sign in" in (folder / "log").read_text())
            assert services.poll() is None, (folder / "log").read_text()
            passwords = folder / ".airflow" / "simple_auth_manager_passwords.json.generated"
            account = {"username": "admin", "password": json.loads(passwords.read_text())["admin"]}
            token = client.post("/auth/token", json=account).json()["access_token"]
            client.headers["Authorization"] = f"Bearer {token}"
            yield Airflow(folder, client)
        finally:
            # Airflow's tasks leave its process group, but not its session.
            session = subprocess.run(["pgrep", "-s", str(services.pid)], capture_output=True).stdout
            for process in map(int, session.split()):
                with suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)
