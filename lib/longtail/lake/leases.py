"""Taking turns on a lake, without file locks.

A writer leaves a file and then lists the others. If it sees a live one that conflicts, it withdraws and tries
again. Two writers can both withdraw, but never both go ahead.
"""

import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from longtail import progress
from longtail.errors import LongtailError
from longtail.lake.location import Location
from longtail.lake.runs import Record, read_record

EVERYTHING = "everything"
"""The scope that conflicts with all others; any other scope conflicts only with itself."""
_RENEW_SECONDS = 10
_STALE_SECONDS = 180


@contextmanager
def lease(root: Location, scope: str, wait_seconds: float) -> Iterator[Callable[[], None]]:
    """Yield a function that raises if the lease has been lost: call it before a commit."""
    mine = root / f"lease-{uuid.uuid4().hex}.json"
    holder = {"scope": scope, "host": _machine(), "pid": os.getpid()}
    released, lost = threading.Event(), threading.Event()

    def renew() -> None:
        while not released.wait(_RENEW_SECONDS) and not lost.is_set():
            with suppress(OSError):
                mine.write_json(holder) if mine.exists() else lost.set()

    def confirm() -> None:
        if lost.is_set() or not mine.exists():
            raise LongtailError(f"another command took {root} over while this one stood still; run again")

    renewer = threading.Thread(target=renew, daemon=True)
    try:
        _acquire(mine, holder, wait_seconds)
        renewer.start()
        yield confirm
    finally:
        released.set()
        if renewer.is_alive():
            renewer.join()
        mine.delete()


def _acquire(mine: Location, holder: Record, wait_seconds: float) -> None:
    deadline, announced = time.monotonic() + wait_seconds, False
    while True:
        mine.write_json(holder)
        if not (rival := _rival(mine, holder["scope"])):
            return
        mine.delete()
        who = f"process {rival['pid']} on {rival['host'].partition(' ')[0]}"
        if time.monotonic() >= deadline:
            raise LongtailError(f"{mine.parent} is in use by {who}; try later, or raise lake.wait_seconds")
        if not announced:
            progress.note(f"Waiting for {who}, which is writing to the lake")
            announced = True
        time.sleep(random.uniform(0.2, 2))


def _rival(mine: Location, scope: str) -> Record | None:
    # Ages are taken on the storage's clock, as machines disagree.
    now = mine.info().mtime_ns
    for file in mine.parent.children():
        if file == mine or not file.name.startswith("lease-") or not (holder := read_record(file)):
            continue
        if (now - (file.info().mtime_ns or 0)) / 1e9 > _STALE_SECONDS or _is_dead(holder):
            file.delete()
        elif holder["scope"] == scope or EVERYTHING in (scope, holder["scope"]):
            return holder
    return None


def _machine() -> str:
    """Containers may share a host name but not their process numbers."""
    space = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {space.readlink() if space.is_symlink() else ''}"


def _is_dead(holder: Record) -> bool:
    if holder["host"] != _machine():
        return False
    try:
        os.kill(holder["pid"], 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    return False
