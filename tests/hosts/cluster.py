"""A driver, three Spark workers, and a host with MinIO and PostgreSQL, on a `Network`."""

import os
import shutil
import signal
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from longtail.compute.java import find_java
from tests.compute.standalone import SPARK_HOME, python_without_longtail, wait_for
from tests.hosts.network import Network
from tests.servers import program

REPOSITORY = Path(__file__).parents[2]
WORKERS = ("worker-1", "worker-2", "worker-3")
MASTER = "spark://driver:7077"
DELAY_MS = 1
_USER, _PASSWORD = "tester", "not-a-secret"
# Other BLAS routines than the local run's would round differently, and the blend's ranker magnifies that.
# Numba's folder spares each host the compiling of all kernels.
_INHERITED = ("OPENBLAS_", "NUMBA_")


class Hosts:
    def __init__(self, network):
        self.network, self.hosts = network, network.build(["driver", "storage", *WORKERS], DELAY_MS)
        self.driver, self.storage = self.hosts["driver"], self.hosts["storage"]
        self.credentials = {
            "AWS_ENDPOINT_URL": f"http://{self.storage.address}:9000",
            "AWS_ACCESS_KEY_ID": _USER,
            "AWS_SECRET_ACCESS_KEY": _PASSWORD,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.database = {"SHOP_DATABASE_URL": f"postgresql://{_USER}@storage/postgres"}
        # The hosts have the libraries, as an image would. longtail itself reaches them through Spark.
        self.spark = self.credentials | {
            "JAVA_HOME": str(find_java()),
            "SPARK_HOME": str(SPARK_HOME),
            "SPARK_DAEMON_MEMORY": "256m",
            "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
            "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            "PYSPARK_PYTHON": str(python_without_longtail(network.folder / "python")),
        }
        self.spark |= {name: value for name, value in os.environ.items() if name.startswith(_INHERITED)}

    def start(self):
        self._start_storage()
        shutil.make_archive(self.driver.disk / "longtail", "zip", REPOSITORY / "lib", "longtail")
        self._spark_daemon("master", self.driver, "master.Master", "--port", 7077)
        for name in WORKERS:
            self.start_worker(name)

    def _start_storage(self):
        (self.storage.disk / "objects" / "shop").mkdir(parents=True)
        settings = {"ROOT_USER": _USER, "ROOT_PASSWORD": _PASSWORD, "BROWSER": "off", "UPDATE": "off"}
        variables = {f"MINIO_{name}": value for name, value in settings.items()}
        self.storage.start(
            "minio", "minio", "server", "objects", "--quiet", "--address", ":9000", **variables
        )
        # PostgreSQL refuses to run as root.
        initdb, nobody = program("initdb").resolve(), ("setpriv", "--reuid=nobody")
        (data := self.storage.disk / "database").mkdir()
        shutil.chown(data, "nobody")
        made = self.storage.run(*nobody, initdb, "-D", "database", "-U", _USER, "-E", "UTF8", "--no-locale")
        assert not made.returncode, made.stderr
        (data / "pg_hba.conf").write_text("host all all samenet trust\n")
        self.storage.start(
            "postgres", *nobody, initdb.with_name("postgres"), "-D", "database", "-h", "*", "-k", ""
        )
        wait_for(lambda: "ready to accept" in self.network.log("postgres").read_text())

    def start_worker(self, name, label=None):
        limits = "--cores", 1, "--memory", "1g", "--work-dir", self.network.disks / "work"
        self._spark_daemon(label or name, self.hosts[name], "worker.Worker", MASTER, *limits)
        wait_for(lambda: "Successfully registered" in self.network.log(label or name).read_text())

    def _spark_daemon(self, label, host, kind, *arguments):
        command = SPARK_HOME / "bin" / "spark-class", f"org.apache.spark.deploy.{kind}", "--host", host.name
        host.start(label, *command, *arguments, **self.spark)

    def submit(self, label, properties, script, *arguments):
        """Start a script of this repository. Only the driver is told where the database is."""
        settings = {"ui.enabled": "false", "log.level": "INFO", "executor.memory": "600m"} | properties
        flags = [word for key, value in settings.items() for word in ("--conf", f"spark.{key}={value}")]
        command = (
            SPARK_HOME / "bin" / "spark-submit",
            "--master",
            MASTER,
            *flags,
            "--py-files",
            "longtail.zip",
        )
        return self.driver.start(
            label, *command, REPOSITORY / script, *arguments, **self.spark, **self.database
        )

    def on_driver(self, script, *arguments):
        """Return what a Python script prints on the driver's host, which alone leads to the storage."""
        variables = self.credentials | self.database | {"PYTHONPATH": str(REPOSITORY / "lib")}
        done = self.driver.run(sys.executable, "-c", script, *arguments, **variables)
        assert not done.returncode, done.stderr
        return done.stdout

    def copy(self, source, target):
        script = "import sys; from longtail.lake.location import Location as L; "
        self.on_driver(script + "L.parse(sys.argv[1]).copy_to(L.parse(sys.argv[2]))", source, target)

    def query(self, text):
        script = (
            "import json, os, sys, psycopg; database = psycopg.connect(os.environ['SHOP_DATABASE_URL']); "
        )
        return self.on_driver(script + "print(json.dumps(database.execute(sys.argv[1]).fetchall()))", text)

    def signal(self, name, number, pattern=""):
        for process in self.hosts[name].processes(pattern):
            with suppress(ProcessLookupError):
                os.kill(process, number)


@contextmanager
def running_hosts():
    # The hosts' programs would outlive a process that is ended without unwinding.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="longtail-hosts-") as folder:
        Path(folder).chmod(0o755)
        with Network(Path(folder)) as network:
            hosts = Hosts(network)
            hosts.start()
            yield hosts
