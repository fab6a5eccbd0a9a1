import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from longtail.dataset.build_blocks import EngineSettings
from longtail.dataset.splits import (
    HELD,
    Split,
    fold,
    hold_out,
    sample_users,
    settle_method,
    settle_nightly_method,
)
from longtail.errors import InputError
from longtail.feedback import Feedback
from longtail.times import DAY
from tests.dataset.matrices import COUNTS, HERE, build, frame_of, matrix_of, planted
from tests.kernels.dense import dense_of, rows_of

MATRIX = planted()
KNOWN, FRAME = MATRIX > 0, frame_of(MATRIX, timed=True)
TIMES = np.full(MATRIX.shape, np.nan)
TIMES[KNOWN] = FRAME.timestamp


def masks(train):
    return matrix_of(train) > 0, matrix_of(train, HELD) > 0


@pytest.mark.parametrize("method", ["time", "user_time", "last_n", "random"])
def test_a_split_depends_on_neither_blocks_nor_row_order(tmp_path, method):
    split, found = Split(method=method, share=0.2, last_n=2), []
    for frame, blocks in ((FRAME, 1), (FRAME.sample(frac=1, random_state=0), 7)):
        train = hold_out(HERE, build(tmp_path, frame, blocks), split, 3)
        found.append([*masks(train), *masks(hold_out(HERE, train, split, 3))])
    assert_array_equal(*found)
    kept, test, inner, validation = found[0]
    assert_array_equal(inner.astype(int) + validation + test, KNOWN)
    assert train.mean == pytest.approx(MATRIX[kept].mean())
    if method == "last_n":
        assert (test.sum(axis=1) == 2).all()
    else:
        assert [test.sum() / KNOWN.sum(), validation.sum() / kept.sum()] == pytest.approx([0.2] * 2, abs=0.04)
    if method != "random":
        axis = None if method == "time" else 1
        assert np.all(TIMES.max(axis, where=kept, initial=0) <= TIMES.min(axis, where=test, initial=np.inf))


def test_folds_share_out_the_ratings(tmp_path):
    def held(frame, blocks, seed):
        ratings = build(tmp_path, frame, blocks)
        return np.array([masks(fold(HERE, ratings, number, 3, seed))[1] for number in range(3)])

    folds = held(FRAME, 1, 0)
    assert_array_equal(folds.sum(axis=0), KNOWN)
    assert folds.sum(axis=(1, 2)) / KNOWN.sum() == pytest.approx([1 / 3] * 3, abs=0.05)
    assert_array_equal(folds, held(FRAME[::-1], 7, 0))
    assert (folds != held(FRAME, 1, 1)).any()


def test_a_random_split_of_a_pair_ignores_the_other_ratings(tmp_path):
    whole, part = (
        masks(hold_out(HERE, build(tmp_path, frame_of(matrix)), Split(method="random"), 0))[1]
        for matrix in (MATRIX, MATRIX[:30, :25])
    )
    assert_array_equal(whole[:30, :25], part)


@pytest.mark.parametrize("method", ["user_time", "last_n"])
def test_everyone_keeps_a_rating(tmp_path, method):
    train = hold_out(HERE, build(tmp_path, FRAME), Split(method=method, share=0.99, last_n=99), 0)
    assert (masks(train)[0].sum(axis=1) == 1).all()


def test_auto_takes_the_first_method_that_the_data_supports(tmp_path):
    def method(frame, asked="auto"):
        return settle_method(HERE, build(tmp_path, frame), Split(method=asked), 0).method

    assert method(frame_of(planted(900), timed=True)) == "time"
    assert method(FRAME) == "user_time"
    assert method(frame_of(MATRIX)) == "random"
    with pytest.raises(InputError, match=r"split\.method = time needs timestamps"):
        method(frame_of(MATRIX), "time")


def visits(users, daily, days=40):
    """Each day, `daily` of the users come, and have an event on that day's item."""
    random = np.random.default_rng(0)
    rows = [
        (f"u{user:04}", f"i{day:02}", 1, day * DAY + user)
        for day in range(days)
        for user in random.choice(users, daily, replace=False)
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "rating", "timestamp"])


@pytest.mark.parametrize("blocks", [1, 3])
@pytest.mark.parametrize(("daily", "days"), [(900, 1), (330, 3), (20, 4)], ids=["busy", "quiet", "thin"])
def test_next_day_tests_each_first_visit_after_the_last_midnight_with_enough_users(
    tmp_path, blocks, daily, days
):
    frame = visits(2000, daily)
    train = hold_out(HERE, build(tmp_path, frame, blocks, COUNTS), Split(method="next_day"), 0)
    kept, held = masks(train)
    late = frame[frame.timestamp >= (40 - days) * DAY]
    assert kept[:, : 40 - days].sum() == kept.sum() == len(frame) - len(late)
    first_visits = late.groupby("user_id").item_id.min().str[1:].astype(int)
    assert_array_equal(np.nonzero(held)[1], first_visits)


def test_a_night_is_measured_at_one_moment_unless_hardly_anyone_comes_back(tmp_path):
    def method(frame):
        return settle_nightly_method(HERE, build(tmp_path, frame, 1, COUNTS), Split(), 0).method

    assert method(visits(150, 30)) == "next_day"
    assert method(visits(9999, 10)) == "user_time"
    assert method(visits(150, 30).drop(columns="timestamp")) == "random"


def test_the_user_sample(tmp_path):
    frame, split, found = frame_of(planted(300), timed=True), Split(method="time", max_ratings=1000), []
    for blocks in (1, 7):
        ratings = build(tmp_path, frame, blocks)
        sample = sample_users(HERE, ratings, split, EngineSettings(blocks=min(blocks, 3)))
        train = hold_out(HERE, sample, split, 0)
        whole, taken, kept = (
            np.vstack([dense_of(some.users(block).rows, 40) for block in some.blocks])
            for some in (ratings, sample, train)
        )
        assert_array_equal(taken, whole[: len(taken)])
        assert sample.count == pytest.approx(1000, rel=0.1)
        assert_array_equal(sample.item_counts, (taken > 0).sum(axis=0))
        found.append(kept)
    assert_array_equal(*found)
    assert sample_users(HERE, sample, split, EngineSettings()) is sample


@pytest.mark.parametrize(
    ("feedback", "told", "lowest"),
    [
        (Feedback("explicit", 1, 5), None, 4),
        (Feedback("explicit", 0.5, 5), None, 4),
        (Feedback("explicit", 1, 10), None, 8),
        (Feedback("explicit", -10, 10), None, 5),
        (Feedback("explicit", -10, 10), 0, 0),
        (COUNTS, 4, -10),
    ],
)
def test_what_is_relevant(tmp_path, feedback, told, lowest):
    ratings, held = build(tmp_path, FRAME[:2], 1, feedback), rows_of(np.arange(-10, 10, 0.5)[None])
    assert Split(relevant_from=told).relevant(held, ratings).values.min() == lowest
