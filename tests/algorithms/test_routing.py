import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from longtail.algorithms.routing import is_sent
from longtail.lake import arrays
from tests.dataset.matrices import build, fitted, frame_of, planted, predictions


def sparse_ratings(users, each=4):
    random = np.random.default_rng(users)
    pairs = {
        "user_id": np.repeat(np.arange(users), each).astype(str),
        "item_id": random.integers(users // 2, size=users * each).astype(str),
    }
    return pd.DataFrame(pairs).drop_duplicates().assign(rating=lambda rows: random.integers(1, 6, len(rows)))


@pytest.mark.parametrize("name", ["baseline", "als", "ials", "bmf"])
def test_sent_rows_give_the_same_fit_as_one_block(tmp_path, name):
    frame = frame_of(planted(90, 70, 0.04))
    one, many = build(tmp_path, frame), build(tmp_path, frame, 14)
    assert is_sent(many, "user") and is_sent(many, "item")
    model = fitted(many, name)
    assert_allclose(predictions(model), predictions(fitted(one, name)), atol=2e-3)
    assert not (model.folder / "sweeps").exists()


def test_rows_that_most_blocks_need_are_read_whole(tmp_path):
    ratings = build(tmp_path, frame_of(planted()), 7)
    assert not is_sent(ratings, "user") and not is_sent(ratings, "item")


def test_the_bytes_of_a_fit_grow_with_the_ratings_and_not_with_their_square(tmp_path, monkeypatch):
    unwrap, sizes = arrays._unwrap, []
    monkeypatch.setattr(arrays, "_unwrap", lambda array: sizes.append(array.nbytes) or unwrap(array))

    def bytes_read(blocks):
        ratings = build(tmp_path, sparse_ratings(200 * blocks, 2), blocks)
        sizes.clear()
        fitted(ratings, "als", iterations=1)
        return sum(sizes)

    assert bytes_read(42) < 3 * 1.5 * bytes_read(14)
