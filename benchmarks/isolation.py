"""Running one side of a comparison in a process of its own, with its own JVM."""

import multiprocessing
import os
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import psutil


def _work(answer: Connection, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    answer.send(function(*arguments))
    time.sleep(60)  # Until it is killed with its children.


def kill_tree(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        for process in [*psutil.Process(pid).children(recursive=True), psutil.Process(pid)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def isolated(function: Callable[..., Any], *arguments: Any, limit: float) -> Any:
    """Its result, or None if it takes more than `limit` seconds."""
    context = multiprocessing.get_context("spawn")
    result, answer = context.Pipe(duplex=False)
    process = context.Process(target=_work, args=(answer, function, arguments))
    os.sync()
    process.start()
    answer.close()
    try:
        return result.recv() if result.poll(limit) else None
    finally:
        kill_tree(process.pid)
        process.join()
