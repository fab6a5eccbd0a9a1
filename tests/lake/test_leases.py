import errno
import os
import subprocess
import sys
import threading

import pytest

from longtail.errors import LongtailError
from longtail.lake import leases
from longtail.lake.disk import Disk
from longtail.lake.leases import EVERYTHING, lease
from longtail.lake.location import Location

ABANDON = """
import os, socket, sys
from longtail.lake.leases import EVERYTHING, lease
from longtail.lake.location import Location

if sys.argv[2:]:
    socket.gethostname = lambda: sys.argv[2]
with lease(Location.parse(sys.argv[1]), EVERYTHING, 0):
    os._exit(0)
"""


@pytest.fixture
def root(tmp_path):
    return Location.parse(tmp_path)


def abandon_a_lease(folder, *host):
    subprocess.run([sys.executable, "-c", ABANDON, folder, *host], check=True)
    (file,) = folder.iterdir()
    return file


def test_scopes_conflict_with_themselves_and_with_everything(root, tmp_path):
    with lease(root, "models", 0), lease(root, "store a/b", 0):
        for scope in ("models", EVERYTHING):
            with (
                pytest.raises(LongtailError, match=f"in use by process {os.getpid()}"),
                lease(root, scope, 0),
            ):
                pass
    assert not list(tmp_path.iterdir())


def test_a_lease_of_a_process_that_ended_here_lapses_at_once(root, tmp_path):
    theirs = abandon_a_lease(tmp_path)
    with lease(root, "models", 0):
        assert not theirs.exists()


def test_a_lease_of_another_machine_holds_until_its_renewal_is_stale(root, tmp_path):
    theirs = abandon_a_lease(tmp_path, "node-7.example")
    renewal = tmp_path / f"{theirs.name}.renewed"
    os.utime(theirs, (0, 0))
    renewal.touch()
    with pytest.raises(LongtailError, match=r"on node-7\.example;"), lease(root, "models", 0):
        pass
    os.utime(renewal, (0, 0))
    with lease(root, "models", 0):
        pass
    assert not list(tmp_path.iterdir())


def test_a_stalled_renewal_does_not_bring_back_a_lease_that_was_taken_over(root, tmp_path, monkeypatch):
    stalled, resume, renewed = threading.Event(), threading.Event(), threading.Event()
    touch = Disk.touch

    def slow_touch(disk, path):
        if threading.current_thread() is threading.main_thread():
            return touch(disk, path)
        stalled.set()
        resume.wait()
        touch(disk, path)
        renewed.set()

    monkeypatch.setattr(Disk, "touch", slow_touch)
    monkeypatch.setattr(leases, "_RENEW_SECONDS", 0.01)
    with lease(root, EVERYTHING, 0) as confirm:
        try:
            stalled.wait()
            confirm()
            monkeypatch.setattr(leases, "_RENEW_SECONDS", 100)
            os.utime(next(tmp_path.iterdir()), (0, 0))
            with lease(root, EVERYTHING, 0) as confirm_successor:
                resume.set()
                renewed.wait()
                confirm_successor()
        finally:
            resume.set()
        with pytest.raises(LongtailError, match=r"took .* over"):
            confirm()
        with lease(root, EVERYTHING, 0):
            pass


def test_a_lease_is_taken_when_no_byte_can_be_written(root):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        with lease(root, EVERYTHING, 0) as confirm, pytest.raises(OSError) as full:
            confirm()
            (root / "file").write_bytes(b"1")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert full.value.errno == errno.EFBIG
