"""longtail as a user installs it: in an environment of its own, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import grimp
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

from longtail.compute.java import find_java
from longtail.starter.example import example_tables

ROOT = Path(__file__).parents[1]
SCRIPTS = Path(sysconfig.get_path("scripts"))
RUN = ["ratings.csv", "--out", "lake", "--set", "train.models=popular", "--date", "2024-01-01"]
# Every Python process of the new environment, Spark's workers too, notes where it found longtail.
WITNESS = """
import os, sys

class Witness:
    def find_spec(self, name, path, target=None):
        if name == "longtail.compute":
            role = "executor" if "pyspark.daemon" in sys.orig_argv else "driver"
            with open(os.path.join(sys.prefix, "witness.txt"), "a") as notes:
                print(role, *path, file=notes)

sys.meta_path.insert(0, Witness())
"""


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-5000:]
    return done.stdout


class Install:
    def __init__(self, folder, requirement):
        self.prefix, self.work = folder / "environment", folder / "empty"
        venv.create(self.prefix, symlinks=True)
        self.python = self.prefix / "bin" / "python"
        self.packages = next(self.prefix.glob("lib/*/site-packages"))
        call(SCRIPTS / "uv", "pip", "install", "--no-deps", "--python", self.python, requirement, cwd=folder)
        # A folder named in a .pth file lends its packages, but not its own .pth link to the checkout.
        (self.packages / "borrowed.pth").write_text(f"{sysconfig.get_path('purelib')}\nimport witness\n")
        (self.packages / "witness.py").write_text(WITNESS)
        self.work.mkdir()
        csv.write_csv(example_tables(users=40)[0], self.work / "ratings.csv")

    def call(self, *command):
        variables = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "PYSPARK"))}
        variables["PATH"] = f"{self.prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"
        variables |= {"JAVA_HOME": str(find_java()), "SPARK_LOCAL_IP": "127.0.0.1"}
        return call(*command, cwd=self.work, env=variables)

    def assert_ran(self):
        assert json.loads((self.work / "lake" / "current.json").read_text())["run"] == "2024-01-01"
        lists = pq.read_table(self.work / "lake" / "runs" / "2024-01-01" / "recommendations")
        assert lists.num_rows == 40 * 10
        notes = set((self.prefix / "witness.txt").read_text().splitlines())
        assert notes == {f"{role} {self.packages / 'longtail'}" for role in ("driver", "executor")}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("lib", "jobs", "dags", "conf"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
        call(*git, *command)
    return folder


def test_a_wheel_runs_the_main_job_that_init_writes(repository, tmp_path):
    call(SCRIPTS / "uv", "build", "--python", sys.executable, "--out-dir", tmp_path, repository)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert any(name.endswith("licenses/LICENSE") for name in archive.namelist())
    install = Install(tmp_path, wheel)
    install.call("longtail", "init")
    assert (install.work / "dags" / "longtail_dags.py").exists()
    submit = [SCRIPTS / "spark-submit", "--master", "local[1]", "--conf", "spark.ui.enabled=false"]
    install.call(*submit, "jobs/run.py", *RUN, "--conf", "conf/laptop.toml")
    install.assert_ran()


def test_an_install_from_git_runs_the_main_job(repository, tmp_path):
    install = Install(tmp_path, f"git+{repository.as_uri()}")
    install.call("longtail", "run", *RUN, "--set", "spark.master=local[1]")
    install.assert_ran()


# Typer itself loads pydantic to build a command's options.
@pytest.mark.parametrize(("command", "allowed"), [([], set()), (["run"], {"pydantic"})])
def test_help_imports_nothing_heavy(command, allowed):
    program = [sys.executable, "-X", "importtime", SCRIPTS / "longtail", *command, "--help"]
    done = subprocess.run(program, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "Usage: longtail" in done.stdout and "typer" in imported
    heavy = {"pyspark", "numba", "numpy", "scipy", "pandas", "pyarrow", "pydantic", "airflow", "matplotlib"}
    assert imported & heavy <= allowed


@pytest.mark.parametrize(
    ("version", "cause"), [(None, "there is no java on PATH"), ("1.8", "bin/java is Java 8")]
)
def test_a_missing_or_old_java_gets_one_line(tmp_path, version, cause):
    (tmp_path / "bin").mkdir()
    if version:
        java = tmp_path / "bin" / "java"
        java.write_text(f"#!/bin/sh\necho '    java.specification.version = {version}' >&2\n")
        java.chmod(0o755)
    csv.write_csv(example_tables(users=5)[0], tmp_path / "ratings.csv")
    # Another prefix, so that a Java which dev.py installed is not found.
    program = f"import sys, longtail.cli; sys.prefix = {str(tmp_path)!r}; longtail.cli.main()"
    variables = {k: v for k, v in os.environ.items() if k != "JAVA_HOME"} | {"PATH": str(tmp_path / "bin")}
    done = subprocess.run(
        [sys.executable, "-c", program, "run", *RUN],
        cwd=tmp_path,
        env=variables,
        capture_output=True,
        text=True,
    )
    (line,) = done.stderr.splitlines()
    assert line.startswith("longtail: Spark needs Java") and cause in line and "JAVA_HOME" in line
    assert (done.returncode, done.stdout) == (2, "")
    assert not (tmp_path / "lake").exists()


def test_no_two_files_import_each_other():
    graph = grimp.build_graph("longtail", cache_dir=None)
    imports = {(a, b) for a in graph.modules for b in graph.find_modules_directly_imported_by(a) if a != b}
    assert not imports & {(b, a) for a, b in imports}
