import json
import os

import pytest

from longtail.errors import LongtailError
from longtail.lake.leases import EVERYTHING, lease
from longtail.lake.location import Location


def test_scopes_conflict_with_themselves_and_with_everything(tmp_path):
    root = Location.parse(tmp_path)
    with lease(root, "models", 0), lease(root, "similarities", 0):
        for scope in ("models", EVERYTHING):
            with (
                pytest.raises(LongtailError, match=f"in use by process {os.getpid()}"),
                lease(root, scope, 0),
            ):
                pass
    assert not list(tmp_path.iterdir())


def test_a_lease_of_another_machine_holds_until_it_is_stale(tmp_path):
    root, theirs = Location.parse(tmp_path), tmp_path / "lease-1.json"
    theirs.write_text(json.dumps({"scope": EVERYTHING, "host": "elsewhere", "pid": 2**22 + 1}))
    with pytest.raises(LongtailError, match="on elsewhere"), lease(root, "models", 0):
        pass
    os.utime(theirs, (0, 0))
    with lease(root, "models", 0):
        assert not theirs.exists()


def test_a_writer_that_stood_still_may_not_commit(tmp_path):
    root = Location.parse(tmp_path)
    with lease(root, EVERYTHING, 0) as confirm:
        confirm()
        os.utime(next(tmp_path.iterdir()), (0, 0))
        with lease(root, EVERYTHING, 0), pytest.raises(LongtailError, match=r"took .* over"):
            confirm()
