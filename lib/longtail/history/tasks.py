"""Sharing many small jobs among a few tasks."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from longtail.compute.cluster import Cluster

INLINE_BYTES = 16 << 20
ROW_BYTES = 8
"""A stored row costs about as much to read as this much text."""
_TASK_BYTES = 48 << 20

Job = TypeVar("Job")
Result = TypeVar("Result")


def in_groups(jobs: Iterable[Job], sizes: Iterable[int], most: int) -> list[list[Job]]:
    """Join neighbouring jobs for as long as their sizes add up to no more than `most`."""
    groups: list[list[Job]] = []
    room = 0
    for job, size in zip(jobs, sizes, strict=True):
        if size > room or not groups:
            groups.append([])
            room = most
        groups[-1].append(job)
        room -= size
    return groups


def spread(
    cluster: Cluster, label: str, task: Callable[[Job], Result], jobs: Sequence[Job], sizes: Sequence[int]
) -> list[Result]:
    """Work as `cluster.map`, but let small jobs share a task, and skip a stage that would outlast them."""
    if sum(sizes) <= INLINE_BYTES:
        return [task(job) for job in jobs]
    groups = in_groups(jobs, sizes, min(_TASK_BYTES, sum(sizes) // cluster.slots))
    done = cluster.map(label, lambda group: list(map(task, group)), groups)
    return [result for group in done for result in group]
