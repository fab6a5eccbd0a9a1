"""The `longtail` command, with the driver's reads counted and, for a number of cores above 0, a trace.

python -m benchmarks.metered CORES TRACE_FILE ARGUMENTS...
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any

from benchmarks.counting_daemon import count_reads
from benchmarks.projection import Trace

_EMPTY_TASKS = 64


class Tracer:
    """Notes each stage with its tasks' processor time, the driver's work between stages, and their order."""

    def __init__(self) -> None:
        self.trace, self._thread, self._lock = Trace(), threading.local(), threading.Lock()
        self._resume([])

    def _clock(self) -> float:
        """The main thread works alone. Any other also waits for a core, which more cores would spare it."""
        is_main = threading.current_thread() is threading.main_thread()
        return time.perf_counter() if is_main else time.thread_time()

    def _resume(self, after: list[int]) -> None:
        self._thread.after, self._thread.since = after, self._clock()

    def pause(self) -> int:
        """Note the driver's work up to now in this thread."""
        with self._lock:
            return self.trace.add("driver", self._thread.after, driver=self._clock() - self._thread.since)

    def install(self, cores: int) -> None:
        from longtail.compute import cluster, stages

        run_stage, side_by_side = cluster._run_stage, cluster.SparkCluster.side_by_side

        def traced_stage(
            spark: Any, label: str, task: Callable[[Any], Any], items: list, report: Any
        ) -> list:
            def timed(item: Any) -> tuple[Any, float]:
                began = time.process_time()
                return task(item), time.process_time() - began

            before = self.pause()
            if not self.trace.stage_seconds:
                self._time_overheads(lambda call, count: run_stage(spark, "", call, [0] * count, report))
            results, seconds = zip(*run_stage(spark, label, timed, items, report), strict=True)
            with self._lock:
                self._resume([self.trace.add(label, [before], tasks=list(seconds))])
            return list(results)

        def traced_jobs(spark: Any, label: str, jobs: Mapping[Hashable, cluster.Job]) -> None:
            before, ends = self.pause(), {}

            def traced(key: Hashable) -> cluster.Job:
                def run(inner: cluster.Cluster) -> None:
                    self._resume([before, *(ends[need] for need in jobs[key].needs)])
                    jobs[key].run(inner)
                    ends[key] = self.pause()

                return jobs[key]._replace(run=run)

            side_by_side(spark, label, {key: traced(key) for key in jobs})
            self._resume([before, *ends.values()])

        cluster._run_stage, cluster.SparkCluster.side_by_side = traced_stage, traced_jobs
        stages.ClassicStages.slots = lambda _: cores

    def _time_overheads(self, stage: Callable[[Callable[[Any], Any], int], Any]) -> None:
        def seconds(call: Callable[[Any], Any], count: int) -> float:
            began = time.perf_counter()
            stage(call, count)
            return time.perf_counter() - began

        def warm_up(_: Any) -> None:
            import longtail.pipeline.runner  # noqa: F401

        here = os.cpu_count() or 1
        self.trace.start_seconds = seconds(warm_up, here)
        self.trace.task_seconds = seconds(abs, _EMPTY_TASKS) * here / _EMPTY_TASKS
        self.trace.stage_seconds = min(seconds(abs, 1) for _ in range(3))


def main() -> None:
    cores, file, *arguments = sys.argv[1:]
    count_reads()
    tracer = Tracer()
    if int(cores):
        tracer.install(int(cores))
    from longtail.cli import main as longtail

    try:
        longtail(arguments)
    finally:
        tracer.pause()
        tracer.trace.save(Path(file))


if __name__ == "__main__":
    main()
