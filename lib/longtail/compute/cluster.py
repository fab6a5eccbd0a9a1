"""Where tasks run.

Algorithms are written once, against `Cluster.map`. Tasks exchange arrays through files in the lake and
return only small values, so a lost executor loses no state and there is no lineage to cut.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from functools import cache, reduce
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from longtail import progress
from longtail.compute.failures import keep_traceback
from longtail.compute.stages import ClassicStages, ConnectStages, is_connect, stages_on
from longtail.compute.threads import one_blas_thread
from longtail.compute.worker import Refusal

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

Item = TypeVar("Item")
Result = TypeVar("Result")

_JOBS_AT_ONCE = 32
_BYTES_WORTH_A_START = 64 << 20
"""One core rewrites files of this size in about the time that Spark takes to start."""


class Sums(dict[str, Any]):
    """Named numbers and arrays that add up over tasks."""

    def __add__(self, other: Sums) -> Sums:
        return Sums({name: value + other[name] for name, value in self.items()})


class Job(NamedTuple):
    """Some work of many stages, and the keys of the jobs that it needs."""

    run: Callable[[Cluster], None]
    needs: Sequence[Hashable] = ()


class Cluster:
    """Runs tasks one after another in this process. A Spark task uses one for the work inside it."""

    @property
    def slots(self) -> int:
        """This many tasks can run at once. It may change between two readings, as executors come and go."""
        return 1

    def map(self, label: str, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Run `task` on each item. It may be retried, so it must give the same files when run twice."""
        with one_blas_thread():
            return [task(item) for item in items]

    def map_in_batches(
        self, label: str, task: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Result]:
        """Work as `map`, but with several items in one task, which then loads what they share only once."""
        batches = self.map(label, lambda batch: list(map(task, batch)), self._batches(items))
        return [result for batch in batches for result in batch]

    def total(self, label: str, task: Callable[[Item], Any], items: Iterable[Item]) -> Any:
        """Return the sum of the tasks' results. They are batched too, which bounds the driver's memory."""
        sums = self.map(label, lambda batch: reduce(operator.add, map(task, batch)), self._batches(items))
        return reduce(operator.add, sums)

    @property
    def _most_batches(self) -> int:
        return self.slots

    def _batches(self, items: Iterable[Item]) -> list[list[Item]]:
        items = list(items)
        count = min(len(items), self._most_batches) if len(items) > 1 else len(items)
        return [items[len(items) * n // count : len(items) * (n + 1) // count] for n in range(count)]

    def run_job(self, label: str, job: Callable[[Cluster], Result], small: bool) -> Result:
        """Run a job of many stages. A small one gets a single task, as stages would outlast it."""
        return self.map(label, lambda _: job(Cluster()), [0])[0] if small else job(self)

    def side_by_side(self, label: str, jobs: Mapping[Hashable, Job]) -> None:
        """Run each job once those that it needs are done. They must come before it among the jobs."""
        for job in jobs.values():
            job.run(self)

    def sparing(self, size: int) -> Cluster:
        """Return a cluster for light work on `size` bytes, which starts no Spark if they are few."""
        return self


class SparkCluster(Cluster):
    """Runs each `map` as one Spark stage, on classic Spark or Spark Connect. Spark starts at the first."""

    def __init__(self, start: Callable[[], SparkSession | SparkContext]) -> None:
        self._start = cache(start)
        self._stages = cache(lambda: stages_on(self._start()))

    @property
    def spark(self) -> SparkSession:
        """A session takes over a second to make, and stages need none. So a context gets one only here."""
        from pyspark.sql import SparkSession

        started = self._start()
        if isinstance(started, SparkSession) or is_connect(started):
            return cast(SparkSession, started)
        return SparkSession.builder.getOrCreate()

    @property
    def slots(self) -> int:
        """This counts the executors that dynamic allocation may add, so that work is cut up for them too."""
        return self._stages().slots()

    @property
    def _most_batches(self) -> int:
        """A platform adds executors only while tasks are waiting, so there they outnumber the slots."""
        return self.slots * (1 if self._stages().is_local else 2)

    def sparing(self, size: int) -> Cluster:
        is_running = self._start.cache_info().currsize
        return self if is_running or size > _BYTES_WORTH_A_START else _IdleSpark(self._start)

    def map(self, label: str, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        items = list(items)
        if not items:
            return []
        with progress.activity(label) as report:
            return _run_stage(self._stages(), label, task, items, lambda done: report(done, len(items)))

    def side_by_side(self, label: str, jobs: Mapping[Hashable, Job]) -> None:
        """Each job starts its stages from a thread of its own, so that a short stage leaves no core idle."""
        if len(jobs) < 2:
            return super().side_by_side(label, jobs)
        shared, futures = _SharedCluster(self), dict[Hashable, Future[None]]()
        with progress.activity(label) as report, ThreadPoolExecutor(_JOBS_AT_ONCE) as threads:
            for key, job in jobs.items():
                futures[key] = threads.submit(shared.run, job.run, [futures[need] for need in job.needs])
            try:
                for done, future in enumerate(as_completed(futures.values()), 1):
                    future.result()
                    report(done, len(jobs))
            finally:
                shared.is_stopped = True


class _IdleSpark(SparkCluster):
    """Runs tasks in this process, and starts Spark only for what needs the session, such as its catalog."""

    slots, _most_batches = Cluster.slots, Cluster._most_batches
    map, side_by_side = Cluster.map, Cluster.side_by_side


class _SharedCluster(SparkCluster):
    """Runs the stages of jobs that go side by side. After a failure, it starts no further stage."""

    def __init__(self, cluster: SparkCluster) -> None:
        # Spark starts here, since only the main thread can have it answer Ctrl-C.
        cluster._stages()
        self._start, self._stages, self.is_stopped = cluster._start, cluster._stages, False

    def run(self, job: Callable[[Cluster], None], needs: list[Future[None]]) -> None:
        for need in needs:
            need.result()
        self._go_on()
        job(self)

    def map(self, label: str, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        self._go_on()
        items = list(items)
        return _run_stage(self._stages(), label, task, items, lambda done: None) if items else []

    def _go_on(self) -> None:
        if self.is_stopped:
            raise CancelledError


def _run_stage(
    stages: ClassicStages | ConnectStages,
    label: str,
    task: Callable[[Item], Result],
    items: list[Item],
    report: Callable[[int], None],
) -> list[Result]:
    results = stages.run(label, task, items, report)
    for result in results:
        if isinstance(result, Refusal):
            keep_traceback(result.error, label, result.traceback)
            raise result.error
    return results
