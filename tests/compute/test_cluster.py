import gc
import logging
import os
import time
from itertools import cycle

import pyarrow as pa
import pytest
from threadpoolctl import threadpool_limits

from longtail.compute.cluster import Cluster, Job
from longtail.compute.failures import TaskFailedError
from longtail.compute.stages import slots_allowed
from longtail.compute.threads import one_blas_thread, thread_pools
from longtail.compute.worker import run_task
from longtail.errors import InputError


class Elastic(Cluster):
    """Executors come and go between any two readings of `slots`."""

    def __init__(self):
        self.sizes, self.tasks = cycle([40, 2, 70]), []

    @property
    def slots(self):
        return next(self.sizes)

    def map(self, label, task, items):
        self.tasks.append(len(items))
        return super().map(label, task, items)


def test_a_total_counts_each_item_once_while_executors_come_and_go():
    cluster = Elastic()
    for _ in range(3):
        assert sorted(cluster.total("Adding", lambda item: [item], range(100))) == list(range(100))
    assert cluster.tasks == [40, 2, 70]


@pytest.mark.parametrize(
    ("properties", "slots"),
    [
        ({"dynamicAllocation.enabled": "false", "dynamicAllocation.maxExecutors": "9"}, 2),
        ({"dynamicAllocation.maxExecutors": "3", "executor.cores": "2"}, 6),
        ({"dynamicAllocation.maxExecutors": "3", "executor.cores": "5", "task.cpus": "2"}, 6),
        ({}, 64),
        ({"dynamicAllocation.maxExecutors": "10000", "executor.cores": "4"}, 64),
    ],
)
def test_slots_count_the_executors_that_may_be_added(properties, slots):
    given = {f"spark.{k}": v for k, v in ({"dynamicAllocation.enabled": "true"} | properties).items()}
    assert slots_allowed(2, given.get) == slots


def test_tasks_in_this_process_get_one_blas_thread_and_the_callers_number_comes_back():
    def threads(_=None):
        return {pool["num_threads"] for pool in thread_pools().select(user_api="blas").info()}

    thread_pools()
    with threadpool_limits(2):
        assert Cluster().map("Counting", threads, [0]) == [{1}]
        with one_blas_thread():
            Cluster().map("Counting", threads, [0])
            assert threads() == {1}
        assert threads() == {2}


def check_failures(cluster, caplog):
    url, query = "postgresql://me:hunter2@db/shop", "SELECT secret"

    def crash(_):
        try:
            raise KeyError(query)
        except KeyError:
            raise ValueError(f"no way to {url}\nat all") from None

    def refuse(_):
        raise InputError("row 3 is bad")

    with caplog.at_level(logging.DEBUG, "longtail"):
        with pytest.raises(TaskFailedError) as crashed:
            cluster.map("Sending", crash, [0])
        with pytest.raises(InputError) as refused:
            cluster.map("Reading", refuse, [0])
    assert str(crashed.value) == "Sending failed on Spark: ValueError: no way to postgresql://***@db/shop"
    assert str(refused.value) == "row 3 is bad"
    assert "in crash" in crashed.value.task_traceback and "in refuse" in refused.value.__notes__[0]
    logged = "\n".join(r.getMessage() for r in caplog.records if r.name.startswith("longtail"))
    assert crashed.value.task_traceback in logged and "in refuse" in logged
    assert "hunter2" not in logged and query not in logged


def test_a_failed_task_gives_one_line_and_keeps_its_traceback(spark_tasks, caplog):
    check_failures(spark_tasks, caplog)


def test_the_users_own_functions_never_get_our_workers_settings(spark_tasks):
    def state(_):
        return os.getpid(), gc.get_freeze_count() > 0, "MALLOC_MMAP_MAX_" in os.environ

    ours = spark_tasks.map("Looking", state, range(4))
    theirs = spark_tasks.spark.sparkContext.parallelize(range(4), 4).map(state).collect()
    assert {row[1:] for row in ours} == {(True, True)} and {row[1:] for row in theirs} == {(False, False)}
    assert not {row[0] for row in ours} & {row[0] for row in theirs}


def test_a_shared_worker_is_left_as_it_was_found():
    """Spark Connect runs our tasks in the same processes as the user's."""

    def state(_=None):
        return pa.cpu_count(), [pool["num_threads"] for pool in thread_pools().info()], gc.get_freeze_count()

    before = state()
    assert run_task(state, 0)[0] == 1
    assert state() == before


def test_independent_jobs_run_side_by_side(spark_tasks, tmp_path):
    def meet(name):
        (tmp_path / name).touch()
        deadline = time.monotonic() + 60
        while len(list(tmp_path.iterdir())) < 2 and time.monotonic() < deadline:
            time.sleep(0.02)
        return name, len(list(tmp_path.iterdir()))

    met = []
    jobs = {
        name: Job(lambda cluster, name=name: met.extend(cluster.map("Meeting", meet, [name])))
        for name in "ab"
    }
    spark_tasks.side_by_side("Meeting", jobs | {"c": Job(lambda cluster: met.append(len(met)), needs="ab")})
    assert sorted(met[:2]) == [("a", 2), ("b", 2)] and met[2] == 2


def test_a_failed_job_stops_those_beside_it(spark_tasks):
    def endless(cluster):
        while True:
            cluster.map("Going on", abs, [0])

    def refuse(_):
        raise InputError("row 3 is bad")

    jobs = {"a": Job(endless), "b": Job(lambda cluster: cluster.map("Reading", refuse, [0]))}
    with pytest.raises(InputError, match="row 3"):
        spark_tasks.side_by_side("Fitting", jobs | {"c": Job(lambda cluster: 1 / 0, needs="b")})
