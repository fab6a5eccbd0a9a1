"""Set up a fresh clone, with only Python and pip. Everything is installed under .venv.

python dev.py demo                        install, then run the job on a small generated example
python dev.py test [PYTEST ARGS]          install what the tests need, then run them
python dev.py conformance [PYTEST ARGS]   test a lake on disk and on S3, GCS and Azure servers on loopback
python dev.py hosts [PYTEST ARGS]         run nights under Airflow's scheduler, and on several hosts (as root)
python dev.py lowest [PYTEST ARGS]        test with the lowest declared versions, Spark 3.5 among them
python dev.py install                     install what `test` needs, and the benchmarks' peers
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
PROGRAMS = VENV / "programs"
PRIVATE_JAVA = PROGRAMS / "lib" / "jvm"
NODE_PACKAGES = VENV / "node"
LOWEST = VENV / "lowest"
OWN_PROGRAMS = (VENV / "bin", PROGRAMS / "bin", NODE_PACKAGES / "node_modules" / ".bin")
PATH = os.pathsep.join([*map(str, OWN_PROGRAMS), os.environ.get("PATH", os.defpath)])

OLDEST_PYTHON = (3, 11)
OLDEST_JAVA = 17
TEST_EXTRAS = ("airflow", "azure", "connect", "delta", "gcs", "iceberg", "postgres", "redis", "tune")
# Later releases need Node.js 22.
AZURITE = "azurite@3.35.0"
# Airflow needs Spark 4, and the tests of packaging and of the benchmarks say nothing about the bounds.
NOT_WITH_LOWEST = ("scheduling", "starter/test_local_airflow.py", "test_package.py", "benchmarks")
BROWSERS = ("chromium", "chromium-browser", "google-chrome", "chrome")

CONDA_INSTALL = """
import asyncio, os, sys
from rattler import VirtualPackage, install, solve

async def main(prefix, *specs):
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)

asyncio.run(main(*sys.argv[1:]))
os._exit(0)  # rattler's threads can crash an interpreter that is shutting down
"""


def say(message: str) -> None:
    print(f"dev.py: {message}", file=sys.stderr)


def run(*command: str | Path, **variables: str) -> None:
    environment = {**os.environ, "PATH": PATH, "VIRTUAL_ENV": str(VENV), **variables}
    if code := subprocess.run(command, cwd=ROOT, env=environment).returncode:
        sys.exit(code)


def install_packages(*arguments: str, python: Path = PYTHON) -> None:
    uv = VENV / "bin" / "uv"
    if not uv.exists():
        venv.create(VENV, with_pip=True, symlinks=True)
        run(PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "uv>=0.7")
    run(uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python, *arguments)


def install_project(extras: tuple[str, ...] = (), groups: tuple[str, ...] = ()) -> None:
    """Install longtail with these parts, unless they are installed already from this very pyproject.toml."""
    version = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    wanted = {version, *extras, *groups}
    record = VENV / "installed.txt"
    if record.exists() and wanted <= set(record.read_text().split()):
        return
    say("installing Python packages into .venv")
    project = f".[{','.join(extras)}]" if extras else "."
    install_packages("--editable", project, *(f"--group={group}" for group in groups))
    # Where PYTHONDONTWRITEBYTECODE is set, each Spark worker would otherwise compile the library anew.
    run(PYTHON, "-m", "compileall", "-q", "lib")
    record.write_text("\n".join(sorted(wanted)))


def install_programs(specs: list[str]) -> None:
    if not specs:
        return
    say(f"installing {', '.join(specs)} from conda-forge into .venv/programs")
    # An install makes the folder hold just what it is asked for, so earlier programs are named again.
    record = VENV / "programs.txt"
    specs = sorted({*specs, *(record.read_text().split() if record.exists() else ())})
    install_packages("py-rattler")
    run(PYTHON, "-c", CONDA_INSTALL, PROGRAMS, *specs)
    record.write_text("\n".join(specs))


def missing_java() -> list[str]:
    """Return the Java to install, if none is where longtail looks: its own, JAVA_HOME or PATH."""
    if (PRIVATE_JAVA / "bin" / "java").exists():
        return []
    home = os.environ.get("JAVA_HOME")
    if java := shutil.which("java", path=str(Path(home) / "bin") if home else PATH):
        banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
        if (version := re.search(r'version "(\d+)', banner)) and int(version[1]) >= OLDEST_JAVA:
            return []
    return ["openjdk=17"]


def missing_servers() -> list[str]:
    postgres = shutil.which("initdb", path=PATH) or any(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = {
        "postgresql": postgres,
        "redis-server": shutil.which("redis-server", path=PATH),
        "minio-server": shutil.which("minio", path=PATH),
    }
    return [spec for spec, program in found.items() if not program]


def install_for_tests(*groups: str) -> None:
    install_project(TEST_EXTRAS, ("dev", *groups))
    install_programs(missing_java() + missing_servers())
    if not any(shutil.which(browser, path=PATH) for browser in BROWSERS):
        say("the report's browser test needs chromium or google-chrome on PATH, and there is none")


def test_conformance(arguments: list[str]) -> None:
    install_for_tests("conformance")
    if not shutil.which("azurite-blob", path=PATH):
        install_programs([] if shutil.which("npm", path=PATH) else ["nodejs"])
        say("installing Azurite from npm into .venv/node")
        run("npm", "install", "--silent", "--prefix", NODE_PACKAGES, AZURITE)
    kinds = os.environ.get("LONGTAIL_TEST_STORAGE", "disk,s3,gcs,azure")
    tests = "tests/conformance", "tests/stores/test_object_storage.py"
    run(PYTHON, "-m", "pytest", *tests, *arguments, LONGTAIL_TEST_STORAGE=kinds)


def test_lowest(arguments: list[str]) -> None:
    """Test in an environment of its own, in which each direct dependency is as old as it may be."""
    install_programs(missing_java() + missing_servers())
    python = LOWEST / "bin" / "python"
    if not python.exists():
        venv.create(LOWEST, symlinks=True)
    say("installing the lowest versions into .venv/lowest")
    extras = ",".join(extra for extra in TEST_EXTRAS if extra != "airflow")
    install_packages("--resolution=lowest-direct", "--upgrade", "--editable", f".[{extras}]", python=python)
    # The test tools have no bounds to check, and leave what is installed as it is.
    install_packages("--group=test", python=python)
    variables = {"PATH": f"{LOWEST / 'bin'}{os.pathsep}{PATH}", "VIRTUAL_ENV": str(LOWEST)}
    # Two versions of Numba would keep overwriting each other's compiled kernels.
    variables["NUMBA_CACHE_DIR"] = str(LOWEST / "kernels")
    if PRIVATE_JAVA.exists():
        variables["JAVA_HOME"] = str(PRIVATE_JAVA)
    ignored = [f"--ignore=tests/{name}" for name in NOT_WITH_LOWEST]
    run(python, "-m", "pytest", *ignored, *arguments, **variables)


def demo() -> None:
    install_project()
    install_programs(missing_java())
    run("longtail", "example", "example")
    run("longtail", "run", "example/ratings.csv", "--items", "example/items.csv", "--out", "lake")


def main() -> None:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit("longtail needs Python {}.{} or later".format(*OLDEST_PYTHON))
    arguments = sys.argv[1:]
    if arguments == ["demo"]:
        demo()
    elif arguments == ["install"]:
        install_for_tests("benchmarks")
    elif arguments[:1] == ["test"]:
        install_for_tests()
        run(PYTHON, "-m", "pytest", *arguments[1:])
    elif arguments[:1] == ["conformance"]:
        test_conformance(arguments[1:])
    elif arguments[:1] == ["hosts"]:
        install_for_tests()
        run(PYTHON, "-m", "pytest", "tests/hosts", *arguments[1:], LONGTAIL_TEST_HOSTS="1")
    elif arguments[:1] == ["lowest"]:
        test_lowest(arguments[1:])
    else:
        print(__doc__, file=sys.stderr)
        sys.exit(0 if arguments in (["-h"], ["--help"]) else 2)


if __name__ == "__main__":
    main()
