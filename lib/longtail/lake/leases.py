"""Taking turns on a lake, without file locks.

A writer leaves a lease file and then lists the others. If it sees a live one that conflicts, it withdraws and
tries again. Two writers can both withdraw, but never both go ahead.

A lease file is empty and its name says who holds it, so it fits on a full disk and has no content to damage.
Its holder renews it by touching a second file. The lease file itself is never written again, so a renewal
that stalls cannot bring back a lease that another writer has removed.
"""

import hashlib
import logging
import os
import random
import re
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from longtail.errors import LongtailError
from longtail.lake.location import Location

logger = logging.getLogger(__name__)

EVERYTHING = "everything"
"""This scope conflicts with all others. Any other scope conflicts only with itself."""
_RENEW_SECONDS = 10
_STALE_SECONDS = 180
_RENEWED = ".renewed"
_NAME = re.compile(r"lease-\w+-(?P<scope>\w+)-(?P<machine>\w+)-(?P<pid>\d{1,9})-(?P<host>.*)\.held")


class _Holder(NamedTuple):
    scope: str
    """The scope and the machine are digests, which fit in a file name."""
    machine: str
    pid: int
    host: str


@contextmanager
def lease(root: Location, scope: str, wait_seconds: float) -> Iterator[Callable[[], None]]:
    """Hold a lease, and yield a function that raises if it has been lost. Call that before each commit."""
    host = re.sub(r"[^A-Za-z0-9.-]", "_", socket.gethostname())[:64]
    holder = _Holder(_digest(scope), _digest(_machine()), os.getpid(), host)
    mine = root / f"lease-{uuid.uuid4().hex[:16]}-{'-'.join(map(str, holder))}.held"
    released = threading.Event()

    def renew() -> None:
        while not released.wait(_RENEW_SECONDS):
            with suppress(OSError):
                _renewal(mine).touch()

    def confirm() -> None:
        if not mine.exists():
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
        # A lease that cannot be removed lapses by itself, and must not hide how the command ended.
        with suppress(OSError):
            mine.delete()
            _renewal(mine).delete()


def _renewal(file: Location) -> Location:
    return file.parent / (file.name + _RENEWED)


def _acquire(mine: Location, holder: _Holder, wait_seconds: float) -> None:
    deadline, announced = time.monotonic() + wait_seconds, False
    while True:
        mine.touch()
        if not (rival := _rival(mine, holder)):
            return
        mine.delete()
        who = f"process {rival.pid} on {rival.host}"
        if time.monotonic() >= deadline:
            raise LongtailError(f"{mine.parent} is in use by {who}; try later, or raise lake.wait_seconds")
        if not announced:
            logger.info("Waiting for %s, which is writing to the lake", who)
            announced = True
        time.sleep(random.uniform(0.2, 2))


def _rival(mine: Location, me: _Holder) -> _Holder | None:
    """Return the holder of a live lease that conflicts with mine, and remove the leases that have lapsed."""
    listing = mine.parent.files()
    times = {file: info.mtime_ns / 1e9 for file, info in listing.items() if file.name.startswith("lease-")}
    if mine not in times:
        raise LongtailError(f"{mine.parent} does not list a file that was just written; run again")
    # Ages are taken on the storage's clock, as machines disagree.
    now = times.pop(mine)
    for file, written in times.items():
        holder = _holder_of(file)
        is_stale = now - max(written, times.get(_renewal(file), written)) > _STALE_SECONDS
        if is_stale or (holder and holder.machine == me.machine and _has_ended(holder.pid)):
            file.delete()
            _renewal(file).delete()
        elif holder and (holder.scope == me.scope or _digest(EVERYTHING) in (me.scope, holder.scope)):
            return holder
    return None


def _holder_of(file: Location) -> _Holder | None:
    if name := _NAME.fullmatch(file.name):
        return _Holder(name["scope"], name["machine"], int(name["pid"]), name["host"])
    return None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _machine() -> str:
    """Name this set of processes. Containers may share a host name, but not their process numbers."""
    space = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {space.readlink() if space.is_symlink() else ''}"


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    return False
