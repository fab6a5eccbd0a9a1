"""A real Airflow with a database of its own. It reads its home on import, so it runs in subprocesses."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from longtail.starter.local_airflow import environment


class Airflow:
    def __init__(self, folder):
        self.folder = folder
        (folder / "dags").mkdir(exist_ok=True)
        (folder / "bin").mkdir(exist_ok=True)
        inherited = environment(folder, port=0)
        self.variables = {k: v for k, v in inherited.items() if not k.startswith("AIRFLOW_CONN_")} | {
            "PATH": f"{folder / 'bin'}{os.pathsep}{inherited['PATH']}",
            "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": "local[2]"}),
        }
        self.output = ""

    def python(self, *arguments):
        done = subprocess.run(
            [sys.executable, *arguments], env=self.variables, cwd=self.folder, capture_output=True, text=True
        )
        self.output += done.stdout + done.stderr
        (self.folder / "output.log").write_text(self.output)
        assert done.returncode == 0, self.output[-5000:]
        return done.stdout

    def run(self, source, *runs):
        """Runs DAGs of this DAG file in turn; trigger.py says what goes in and comes out."""
        (self.folder / "dags" / "shop.py").write_text(f"# An Airflow DAG\n{source}")
        self.python(Path(__file__).with_name("trigger.py"), json.dumps(runs))
        return json.loads((self.folder / "outcomes.json").read_text())


@pytest.fixture(scope="session")
def migrated_database(tmp_path_factory):
    airflow = Airflow(tmp_path_factory.mktemp("migrated"))
    airflow.python("-m", "airflow", "db", "migrate")
    return airflow.folder / ".airflow" / "airflow.db"


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, migrated_database):
    folder = tmp_path_factory.mktemp("airflow")
    (folder / ".airflow").mkdir()
    for file in migrated_database.parent.glob("airflow.db*"):
        shutil.copy(file, folder / ".airflow")
    return Airflow(folder)
