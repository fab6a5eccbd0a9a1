"""Running a list of tasks as one Spark stage.

Spark Connect has no RDDs, so there a stage is a `mapInArrow`. On classic Spark an RDD's stage costs less.
"""

from __future__ import annotations

import pickle
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, cast

from longtail.compute.failures import stage_failure
from longtail.compute.worker import OWN_WORKERS, run_task

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark import RDD, SparkContext
    from pyspark.sql import SparkSession

# More blocks mean more traffic, so work is cut up for at most this many cores that are only promised.
_MOST_PROMISED_SLOTS = 64
_SECONDS_BETWEEN_CORE_COUNTS = 60
# A result travels in parts, as a message of Spark Connect may not pass 128 MB.
_RESULT_PART_BYTES = 2**20
_ENVIRONMENT_LOCK = threading.Lock()


def is_connect(spark: SparkSession | SparkContext) -> bool:
    """Return whether this session is a client of Spark Connect, which has no `sparkContext`."""
    return any(kind.__module__.startswith("pyspark.sql.connect") for kind in type(spark).__mro__)


def is_local(spark: SparkSession) -> bool:
    """Return whether tasks are sure to see this process's disk. A Connect server may be anywhere."""
    return stages_on(spark).is_local


def slots_allowed(cores_now: int, setting: Callable[[str, str], str | None]) -> int:
    """Return the cores that an application has now, or that dynamic allocation may soon give it."""
    if str(setting("spark.dynamicAllocation.enabled", "false")).lower() != "true":
        return cores_now
    executors = int(setting("spark.dynamicAllocation.maxExecutors", "0") or 0) or _MOST_PROMISED_SLOTS
    tasks_each = int(setting("spark.executor.cores", "1") or 1) // float(setting("spark.task.cpus", "1") or 1)
    return max(cores_now, min(executors * int(tasks_each), _MOST_PROMISED_SLOTS))


def stages_on(spark: SparkSession | SparkContext) -> ClassicStages | ConnectStages:
    from pyspark.sql import SparkSession

    if is_connect(spark):
        return ConnectStages(cast(SparkSession, spark))
    return ClassicStages(spark.sparkContext if isinstance(spark, SparkSession) else spark)


class ClassicStages:
    def __init__(self, context: SparkContext) -> None:
        self._context = context
        self.is_local = str(context.master).startswith("local")
        self._setting = self._context.getConf().get

    def slots(self) -> int:
        cores = self._context.defaultParallelism
        return cores if self.is_local else slots_allowed(cores, self._setting)

    def run(
        self, label: str, task: Callable[[Any], Any], items: list[Any], report: Callable[[int], None]
    ) -> list[Any]:
        """Return the tasks' results in order, and meanwhile call `report` with the number that are done."""
        from py4j.protocol import Py4JJavaError
        from pyspark.errors import PySparkException

        self._context.setJobDescription(label)
        finished = threading.Event()
        watcher = threading.Thread(target=self._watch, args=(report, finished), daemon=True)
        watcher.start()
        try:
            return self._on_own_workers(task, items).collect()
        except Py4JJavaError as error:
            raise stage_failure(label, str(error.java_exception.getMessage())) from None
        except PySparkException as error:
            # Once a session exists, PySpark turns some of the JVM's errors into its own.
            raise stage_failure(label, str(error)) from None
        finally:
            finished.set()
            watcher.join()

    def _on_own_workers(self, task: Callable[[Any], Any], items: list[Any]) -> RDD[Any]:
        """Spark keeps a pool of Python workers for each environment, so other UDFs never run in ours."""
        context = self._context
        stage = context.parallelize(items, len(items)).map(lambda item: run_task(task, item))
        with _ENVIRONMENT_LOCK:
            theirs, context.environment = context.environment, context.environment | OWN_WORKERS
            try:
                # The stage takes the environment when it is first named.
                stage.id()
            finally:
                context.environment = theirs
        return stage

    def _watch(self, report: Callable[[int], None], finished: threading.Event) -> None:
        tracker = self._context.statusTracker()
        while not finished.wait(1.0):
            for stage in tracker.getActiveStageIds():
                if info := tracker.getStageInfo(stage):
                    report(info.numCompletedTasks)


class ConnectStages:
    is_local = False

    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        self._slots, self._counted_at = 0, -float("inf")

    def slots(self) -> int:
        if time.monotonic() - self._counted_at > _SECONDS_BETWEEN_CORE_COUNTS:
            # A client cannot ask for the number of cores, but a range has one partition for each.
            partitions = self._spark.range(2**16).selectExpr("spark_partition_id() AS number")
            last = partitions.selectExpr("max(number)").collect()[0][0]
            self._slots, self._counted_at = slots_allowed(last + 1, self._setting), time.monotonic()
        return self._slots

    def _setting(self, key: str, default: str) -> str | None:
        from pyspark.errors import PySparkException

        try:
            return self._spark.conf.get(key, None) or default
        except PySparkException:
            # A managed service may hide its cluster's properties.
            return default

    def run(
        self, label: str, task: Callable[[Any], Any], items: list[Any], report: Callable[[int], None]
    ) -> list[Any]:
        """Return the tasks' results in order. A client hears nothing of a stage until it ends."""
        from pyspark import cloudpickle
        from pyspark.errors import PySparkException

        # Every task is sent all the items, but unpickles only its own.
        pickled = [cloudpickle.dumps(item) for item in items]

        def run_partition(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                for number in batch["id"].to_pylist():
                    result = run_task(task, pickle.loads(pickled[number]))
                    yield from _as_rows(number, cloudpickle.dumps(result))

        numbers = self._spark.range(0, len(items), 1, len(items))
        try:
            rows = numbers.mapInArrow(run_partition, _result_schema()).collect()
        except PySparkException as error:
            raise stage_failure(label, str(error)) from None
        parts = defaultdict(list)
        for number, _, content in sorted(rows, key=lambda row: row[:2]):
            parts[number].append(content)
        return [pickle.loads(b"".join(parts[number])) for number in range(len(items))]


def _result_schema() -> Any:
    from pyspark.sql.types import BinaryType, LongType, StructType

    # A schema given as text would cost a round trip to the server for each stage.
    return StructType().add("item", LongType()).add("start", LongType()).add("content", BinaryType())


def _as_rows(number: int, result: bytes) -> Iterator[pa.RecordBatch]:
    import pyarrow as pa

    for start in range(0, len(result), _RESULT_PART_BYTES):
        content = result[start : start + _RESULT_PART_BYTES]
        yield pa.record_batch({"item": [number], "start": [start], "content": [content]})
