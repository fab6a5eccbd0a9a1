from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from longtail.kernels.hashing import hash_ids
from tests.history.nights import NEW_YEAR, clicks, days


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
