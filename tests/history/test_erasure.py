from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from longtail.kernels.hashing import hash_ids
from longtail.lake.location import DamagedFileError
from tests.history.nights import NEW_YEAR, clicks, days, save


def stored_text(nights):
    return str([pq.read_table(file).to_pylist() for file in nights.path.glob("history/**/*.parquet")])


def test_erased_users_stay_erased_and_the_claims_of_others_hold(nights):
    own = [
        ("ann@example.org", "i1", NEW_YEAR + 7),
        ("ann@example.org", "i2", "soon"),
        ("i1", "ann@example.org"),
    ]
    nights.deliver("a.csv", clicks(1)[:500] + own + clicks(1)[500:])
    nights.deliver("b.csv", own + clicks(1)[600:] + clicks(2))
    assert "ann@" in stored_text(nights)
    nights.forgotten = np.sort(hash_ids(pa.array(["ann@example.org", "nobody"])))
    assert nights.deliver("c.csv", own + clicks(3)) == Counter(days(1, 3))
    assert "ann@" not in stored_text(nights) and nights.rejects() == []
    nights.drop(1)
    assert nights.events() == Counter(clicks(1)[600:] + days(2, 3))


@pytest.mark.parametrize("header", ["user,item,timestamp", "timestamp,item,user"])
@pytest.mark.parametrize("forgotten_first", [False, True])
def test_an_id_in_a_row_that_lost_its_line_break_is_erased(nights, header, forgotten_first):
    rows = [*clicks(1)[:500], ("ann@example.org", "i1", NEW_YEAR + 7), *clicks(1)[500:]]
    file = save(nights.inbox / "a.csv", [row[:: 1 if header[0] == "u" else -1] for row in rows], header)
    file.write_text(file.read_text().replace("\nann@", "ann@").replace(".org\n", ".org"))
    if not forgotten_first:
        nights.ingest()
        assert "ann@" in stored_text(nights)
    nights.forgotten = hash_ids(pa.array(["ann@example.org"]))
    assert nights.ingest().total() == 999
    assert "ann@" not in stored_text(nights)


def test_nothing_is_received_once_the_list_of_erased_users_is_lost(nights):
    nights.forgotten = hash_ids(pa.array(["u1"]))
    nights.deliver("a.csv", clicks(1))
    nights.forgotten = nights.forgotten[:0]
    with pytest.raises(DamagedFileError, match="erased users would come back"):
        nights.deliver("b.csv", clicks(2))
