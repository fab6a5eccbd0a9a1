import numpy as np
import pytest

from longtail.dataset.splits import Split
from longtail.evaluation.responses import between, responses_in
from tests.dataset.matrices import COUNTS, HERE, build, frame_of, planted


def test_a_sample_of_users_needs_only_its_blocks_and_does_not_depend_on_them(tmp_path):
    events = frame_of(planted(users=400), timed=True)
    whole, cut = (build(tmp_path, events, blocks, COUNTS) for blocks in (1, 8))
    for block in range(6):
        (cut.stored("user").folder / f"{block}.arrow").delete()
    one, other = (responses_in(HERE, ratings, Split(), between(0), 0.2) for ratings in (whole, cut))
    assert one.user_ids == other.user_ids and np.array_equal(one.items, other.items)
    assert len(one.user_ids) == pytest.approx(80, abs=25)
    assert len(one) == events.user_id.isin(one.user_ids.to_pylist()).sum()
