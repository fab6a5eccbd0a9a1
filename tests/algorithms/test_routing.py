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


@pytest.mark.parametrize("name", ["als", "ials"])
def test_a_bestseller_is_fitted_to_a_sample_of_its_users_however_they_are_sent(tmp_path, monkeypatch, name):
    frame = frame_of(planted(1500, 12, 0.3))
    exact = predictions(fitted(build(tmp_path, frame), name))
    monkeypatch.setattr("longtail.dataset.ratings.MAX_USERS", 300)
    monkeypatch.setattr("longtail.algorithms.routing._COST_OF_SENDING", 0)
    one, many = build(tmp_path, frame), build(tmp_path, frame, 3)
    sample = one.block("item", 0).sample()
    assert (abs(sample.rows.lengths - 300) < 50).all()
    assert_allclose(sample.scales * sample.rows.lengths, one.item_counts, rtol=1e-5)
    assert sum(len(many.block("user", n).sample().rows.values) for n in many.blocks) == len(
        sample.rows.values
    )
    sampled = predictions(fitted(one, name))
    assert_allclose(predictions(fitted(many, name)), sampled, atol=2e-3)
    assert 0 < np.std(sampled - exact) < 0.3 * np.std(exact)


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
