"""Where tasks run.

Algorithms are written once, against `Cluster.map`. Tasks exchange arrays through files in the lake and
return only small values, so a lost executor loses no state and there is no lineage to cut.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from functools import cache, reduce
from typing import TYPE_CHECKING, Any, TypeVar

from longtail import progress
from longtail.compute.failures import keep_traceback
from longtail.compute.stages import ClassicStages, ConnectStages, is_connect
from longtail.compute.threads import one_blas_thread
from longtail.compute.worker import Refusal

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Item = TypeVar("Item")
Result = TypeVar("Result")

# A platform adds executors only while tasks are waiting, so a sum is never packed into fewer tasks than this.
_PARTIAL_SUMS = 32
_JOBS_AT_ONCE = 8


class Sums(dict[str, Any]):
    """Named numbers and arrays that add up over tasks."""

    def __add__(self, other: Sums) -> Sums:
        return Sums({name: value + other[name] for name, value in self.items()})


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

    def total(self, label: str, task: Callable[[Item], Any], items: Iterable[Item]) -> Any:
        """Return the sum of the tasks' results. Many items share tasks, which bounds the driver's memory."""
        items = list(items)
        count = min(len(items), max(self.slots, _PARTIAL_SUMS))
        groups = [items[start::count] for start in range(count)]
        partial_sums = self.map(label, lambda group: reduce(operator.add, map(task, group)), groups)
        return reduce(operator.add, partial_sums)

    def each(self, label: str, jobs: Sequence[Callable[[Cluster], Result]], small: bool) -> list[Result]:
        """Run independent jobs of many stages. A small one gets a single task, as stages would outlast it."""
        if small:
            return self.map(label, lambda job: job(Cluster()), jobs)
        return self._side_by_side(label, jobs)

    def _side_by_side(self, label: str, jobs: Sequence[Callable[[Cluster], Result]]) -> list[Result]:
        return [job(self) for job in jobs]


class SparkCluster(Cluster):
    """Runs each `map` as one Spark stage, on classic Spark or Spark Connect. Spark starts at the first."""

    def __init__(self, start: Callable[[], SparkSession]) -> None:
        self._start = cache(start)
        self._stages = cache(lambda: (ConnectStages if is_connect(self.spark) else ClassicStages)(self.spark))

    @property
    def spark(self) -> SparkSession:
        return self._start()

    @property
    def slots(self) -> int:
        """This counts the executors that dynamic allocation may add, so that work is cut up for them too."""
        return self._stages().slots()

    def map(self, label: str, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        items = list(items)
        if not items:
            return []
        with progress.activity(label) as report:
            return _run_stage(self._stages(), label, task, items, lambda done: report(done, len(items)))

    def _side_by_side(self, label: str, jobs: Sequence[Callable[[Cluster], Result]]) -> list[Result]:
        """Each job starts its stages from a thread of its own, so that a short stage leaves no core idle."""
        if len(jobs) < 2:
            return super()._side_by_side(label, jobs)
        shared = _SharedCluster(self._stages())
        with progress.activity(label) as report, ThreadPoolExecutor(_JOBS_AT_ONCE) as threads:
            futures = [threads.submit(shared.run, job) for job in jobs]
            try:
                for done, future in enumerate(as_completed(futures), 1):
                    future.result()
                    report(done, len(jobs))
            finally:
                shared.is_stopped = True
        return [future.result() for future in futures]


class _SharedCluster(Cluster):
    """Runs the stages of jobs that go side by side. After a failure, it starts no further stage."""

    def __init__(self, stages: ClassicStages | ConnectStages) -> None:
        self._stages, self.is_stopped = stages, False

    @property
    def slots(self) -> int:
        return self._stages.slots()

    def run(self, job: Callable[[Cluster], Result]) -> Result:
        self._go_on()
        return job(self)

    def map(self, label: str, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        self._go_on()
        items = list(items)
        return _run_stage(self._stages, label, task, items, lambda done: None) if items else []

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
