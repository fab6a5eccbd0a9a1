"""Starting Spark: through Spark Connect, as submitted under `spark-submit`, or else with quiet defaults."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, Field

from longtail.compute.cluster import SparkCluster
from longtail.compute.connect import connect
from longtail.compute.java import find_java
from longtail.errors import InputError, LongtailError
from longtail.settings import Section

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

_DEFAULTS = {"spark.ui.showConsoleProgress": "false", "spark.sql.session.timeZone": "UTC"}
_LOCAL_DEFAULTS = {
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    # An empty stage takes 40 ms less than over TCP.
    "spark.python.unix.domain.socket.enabled": "true",
    # The JVM only schedules. Its optimising compiler would take the cores from the tasks.
    "spark.driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
}


def _dotted(value: Any, prefix: str = "") -> Any:
    """Return dotted names and strings, as TOML reads `spark.ui.port = 1` as nested tables."""
    if not isinstance(value, dict):
        return {prefix[:-1]: str(value).lower() if isinstance(value, bool) else value} if prefix else value
    return {k: v for key, inner in value.items() for k, v in _dotted(inner, f"{prefix}{key}.").items()}


class SparkSettings(Section):
    """These apply when `longtail` starts Spark. SPARK_REMOTE and `spark-submit` win over them."""

    master: str | None = None
    """Such as `local[4]`, `spark://host:7077` or, for Spark Connect, `sc://host`. Unset: all local cores."""
    conf: Annotated[dict[str, str], BeforeValidator(_dotted)] = Field(default_factory=dict)
    """Spark properties. They are never written to the lake."""


def spark_cluster(settings: SparkSettings) -> SparkCluster:
    """Return a cluster that starts Spark when it first needs it."""
    cluster = SparkCluster(lambda: start_spark(settings))
    if _is_submitted():
        # YARN fails an application that ends without ever having started Spark.
        cluster.slots  # noqa: B018
    return cluster


def _is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def start_spark(settings: SparkSettings) -> SparkSession | SparkContext:
    """Return the active session, or else start Spark."""
    _check_installation()
    from pyspark.sql import SparkSession

    if active := SparkSession.getActiveSession():
        return active
    remote = os.environ.get("SPARK_REMOTE") or settings.conf.get("spark.remote")
    if remote or (settings.master or "").startswith("sc://"):
        return connect(remote or str(settings.master), _DEFAULTS | settings.conf)
    return _join_submitted(settings) if _is_submitted() else _launch(settings)


def _check_installation() -> None:
    """Refuse `pyspark` beside another version of `pyspark-client`, as the two install the same files."""
    try:
        full, client = version("pyspark"), version("pyspark-client")
    except PackageNotFoundError:
        return
    if full != client and not _is_submitted():
        raise InputError(
            f"pyspark {full} and pyspark-client {client} have overwritten each other's files; run "
            f"`pip uninstall pyspark-client`, then `pip install --force-reinstall --no-deps pyspark=={full}`"
        )


def _join_submitted(settings: SparkSettings) -> SparkSession:
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    SparkContext._ensure_initialized()
    submitted = SparkConf()
    for key, value in (_DEFAULTS | settings.conf).items():
        submitted.setIfMissing(key, value)
    spark = SparkSession.builder.config(conf=submitted).getOrCreate()
    if not submitted.contains("spark.log.level"):
        spark.sparkContext.setLogLevel("WARN")
    return spark


def _launch(settings: SparkSettings) -> SparkContext:
    from pyspark import SparkConf, SparkContext

    os.environ["JAVA_HOME"] = str(find_java())
    master = settings.master or settings.conf.get("spark.master")
    properties = {"spark.app.name": "longtail", **_DEFAULTS}
    if master:
        properties["spark.master"] = master
    if (master or "local").startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        if master or not {"SPARK_HOME", "SPARK_CONF_DIR"} & os.environ.keys():
            properties |= _LOCAL_DEFAULTS
    with _stderr_to_log() as log:
        try:
            # Properties given at launch show on the command line, so the rest are set afterwards.
            launch = {key: value for key, value in (properties | settings.conf).items() if _at_launch(key)}
            SparkContext._ensure_initialized(conf=SparkConf(loadDefaults=False).setAll(list(launch.items())))
            return SparkContext.getOrCreate(SparkConf().setAll(list((properties | settings.conf).items())))
        except Exception as error:
            reason = str(error).strip().splitlines()[:2]
            raise LongtailError(f"Spark did not start: {' '.join(reason)} (its log: {log})") from None


def _at_launch(key: str) -> bool:
    return key.startswith(("spark.master", "spark.driver.", "spark.jars", "spark.files", "spark.archives"))


@contextmanager
def _stderr_to_log() -> Iterator[Path]:
    """Send stderr to a file for a while. A JVM that starts meanwhile writes its noise there for good."""
    descriptor, path = tempfile.mkstemp(prefix="longtail-spark-", suffix=".log")
    sys.stderr.flush()
    terminal = os.dup(2)
    os.dup2(descriptor, 2)
    try:
        yield Path(path)
    finally:
        os.dup2(terminal, 2)
        os.close(terminal)
        os.close(descriptor)
