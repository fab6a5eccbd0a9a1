"""A late night reads no more claims than an early one."""

from collections import Counter

import pytest

from longtail.history import claims
from tests.history.nights import days


def test_a_night_reads_only_the_newest_claims(nights, monkeypatch):
    reads, read_arrays = Counter(), claims.read_arrays

    def counted(*arguments):
        reads[day] += 1
        return read_arrays(*arguments)

    monkeypatch.setattr(claims, "read_arrays", counted)
    for day in range(1, 13):
        assert nights.deliver(f"all-{day}.csv", days(1, day, 50)) == Counter(days(1, day, 50))
    assert reads[12] == reads[4] > 0


@pytest.mark.parametrize("content", [None, b"", b"ARROW1"])
def test_the_checkpoint_is_only_a_cache(nights, content):
    for day in (1, 2, 3):
        nights.deliver("all.csv", days(1, day, 50))
    file = nights.path / "history/checkpoint.arrow"
    file.unlink() if content is None else file.write_bytes(content)
    rows = days(1, 2, 50)[:70] + days(1, 4, 50)[80:]
    assert nights.deliver("all.csv", rows) == Counter(rows)
    nights.drop(4)
    assert nights.events() == Counter(days(1, 3, 50))
