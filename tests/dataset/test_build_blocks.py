import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from longtail.algorithms.neighbors import Matrix, Search, find_neighbors
from longtail.compute import exchange
from longtail.compute.exchange import Exchange
from longtail.dataset import gather
from longtail.times import NO_TIME
from tests.dataset.matrices import COUNTS, HERE, STARS, build, frame_of, matrix_of, planted
from tests.kernels.dense import dense_of

MATRIX = planted(10, 12, 0.6)


@pytest.mark.parametrize("blocks", [1, 7, 14])
def test_blocks_hold_the_matrix_both_ways(tmp_path, blocks):
    ratings = build(tmp_path, frame_of(MATRIX).sample(frac=1, random_state=0), blocks)
    assert_array_equal(matrix_of(ratings), MATRIX)
    by_user, by_item = (
        np.vstack([dense_of(matrix.rows(block), matrix.width) for block in ratings.blocks])
        for matrix in (Matrix.of_ratings(ratings, "user"), Matrix.of_ratings(ratings, "item"))
    )
    assert_array_equal(by_item, by_user.T)
    assert_array_equal(ratings.item_counts, (MATRIX > 0).sum(axis=0))
    assert_allclose([ratings.mean, ratings.deviation], [np.nanmean(MATRIX), np.nanstd(MATRIX)])

    found = np.zeros((3, 12))
    for positions, users in ratings.find_users(pa.array(["u0007", "stranger", "u0002"])):
        found[positions] = dense_of(users.rows, 12)
    assert_array_equal(found, [MATRIX[7], [np.nan] * 12, MATRIX[2]])


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
@pytest.mark.parametrize(("feedback", "expected"), [(STARS, [2, 4]), (COUNTS, [10, 5])])
def test_the_latest_rating_wins_and_events_add_up(tmp_path, order, feedback, expected):
    rows = [("u", "a", 5, 10), ("u", "b", 1, 7), ("u", "a", 2, 30), ("u", "a", 3, 20), ("u", "b", 4, 7)]
    frame = pd.DataFrame(rows[order], columns=["user_id", "item_id", "rating", "timestamp"])
    users = build(tmp_path, frame, feedback=feedback).users(0)
    assert (users.rows.values.tolist(), users.times.tolist()) == (expected, [30, 7])


def test_a_bot_links_each_item_to_a_sample_only(tmp_path):
    found = []
    for blocks in (1, 4):
        ratings = build(tmp_path, frame_of(np.full((1, 400), 4.0)), blocks)
        search = Search("cosine", 400, max_column=50)
        links = find_neighbors(HERE, Matrix.of_ratings(ratings, "item"), search, ratings.scratch / "links")
        found.append(np.vstack([dense_of(links.rows(block), 400) for block in ratings.blocks]))
    assert_array_equal(*found)
    assert set((found[0] > 0).sum(axis=1)) <= set(range(30, 70))


@pytest.mark.parametrize("values", [[1, 5, 2], [0.5, 4.5, 3], [0.1, 70_000, 1e-7], [-3, 127, 128]])
@pytest.mark.parametrize(
    "times",
    [[0, 2000, 1000], [NO_TIME] * 3, [NO_TIME, 0, 7 * 10**12], [1, 2, 2**40], [-1000, 2**32 * 1000, 0]],
)
def test_values_and_times_travel_unchanged(tmp_path, values, times):
    frame = pd.DataFrame({"user_id": "u", "item_id": list("abc"), "rating": values, "timestamp": times})
    ratings = build(tmp_path, frame, blocks=2)
    [(_, users)] = ratings.find_users(pa.array(["u"]))
    assert_array_equal(users.rows.values, np.float32(values))
    assert users.times.tolist() == times
    by_item = np.concatenate([ratings.block("item", block).rows.values for block in ratings.blocks])
    assert_array_equal(by_item, np.float32(values))


def test_blocks_are_the_same_through_relays(tmp_path, monkeypatch):
    monkeypatch.setattr(exchange, "_MOST_DIRECT_TASKS", 1)
    frame = frame_of(MATRIX)
    ratings = build(tmp_path, frame, blocks=5, test=frame[:9])
    assert_array_equal(matrix_of(ratings), MATRIX)
    assert_array_equal(ratings.item_counts, (MATRIX > 0).sum(axis=0))


def test_users_who_share_a_hash_stay_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(gather, "hash_ids", lambda ids: np.zeros(len(ids), np.uint64))
    frame = frame_of(MATRIX)
    ratings = build(tmp_path, frame, test=frame[::-1])
    assert ratings.user_ids.read(0)["ids"].to_pylist() == sorted(set(frame.user_id))
    assert_array_equal(dense_of(ratings.users(0).rows, 12), MATRIX)


def test_a_rating_travels_in_twelve_bytes_over_both_exchanges(tmp_path, monkeypatch):
    sent, send = [], Exchange.send

    def counted(self, sender, pieces):
        sent.extend(array.nbytes for piece in pieces for array in piece.values())
        send(self, sender, pieces)

    monkeypatch.setattr(Exchange, "send", counted)
    frame = frame_of(planted(600, 300, 0.8).round())
    build(tmp_path, frame.assign(timestamp=np.arange(len(frame)) * 60_000), blocks=2)
    assert sum(sent) < 12.5 * len(frame)
