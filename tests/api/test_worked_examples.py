"""The figures of Leskovec, Rajaraman and Ullman, Mining of Massive Datasets, chapter 9."""

import numpy as np
import pandas as pd
import pytest

import longtail

PLAIN = {"shrinkage": 0, "min_support": 1}


def long_form(table, rows, columns):
    lines = [line.split() for line in table.strip().splitlines()]
    cells = [(row, c, int(cell)) for row, *line in lines for c, cell in enumerate(line, 1) if cell != "."]
    return pd.DataFrame(cells, columns=[rows, columns, "rating"])


FOUR_USERS = long_form(
    """
    A  4 . . 5 1 . .
    B  5 5 4 . . . .
    C  . . . 2 4 5 .
    D  . 3 . . . . 3
    """,
    "user_id",
    "item_id",
)
SIX_ITEMS = long_form(
    """
    M1  1 . 3 . . 5 . . 5 . 4 .
    M2  . . 5 4 . . 4 . . 2 1 3
    M3  2 4 . 1 2 . 3 . 4 3 5 .
    M4  . 2 4 . 5 . . 4 . . 2 .
    M5  . . 4 3 4 2 . . . . 2 5
    M6  1 . 3 . 3 . . 2 . . 4 .
    """,
    "item_id",
    "user_id",
)


def neighbors(found, of):
    rows = found[found.id == of]
    return dict(zip(rows.neighbor_id, rows.similarity, strict=True))


@pytest.mark.parametrize(
    ("measure", "b", "c"), [("jaccard", 0.2, 0.5), ("cosine", 0.38, 0.32), ("centered", 0.09, -0.56)]
)
def test_similarities_of_four_users(measure, b, c):
    found = longtail.similarity(FOUR_USERS, "users", measure, **PLAIN)
    assert neighbors(found, "A") == pytest.approx({"B": b, "C": c}, abs=0.005)


def test_a_row_without_variance_has_no_centered_neighbours():
    found = longtail.similarity(FOUR_USERS, "users", **PLAIN)
    assert {*found.id, *found.neighbor_id} == {"A", "B", "C"}


def test_by_default_one_shared_rater_never_yields_1():
    found = longtail.similarity(FOUR_USERS, "users", "msd")
    assert set(found.id) == {"A", "C"} and (found.support == 2).all()
    assert (
        longtail.similarity(FOUR_USERS, "users", "msd", shrinkage=3).similarity
    ).tolist() == pytest.approx([1 / (1 + 9) * 2 / (2 + 3)] * 2)


def test_centered_similarities_of_six_items():
    expected = {"M2": -0.18, "M3": 0.41, "M4": -0.10, "M5": -0.31, "M6": 0.59}
    assert neighbors(longtail.similarity(SIX_ITEMS, **PLAIN), "M1") == pytest.approx(expected, abs=0.005)


def test_item_knn_predicts_for_user_5():
    model = longtail.fit(SIX_ITEMS, "item_knn", k=2, aggregation="weighted", **PLAIN)
    assert model.predict(5, "M1") == pytest.approx(2.6, abs=0.05)
    assert model.similar_items("M1").neighbor_id.tolist() == ["M6", "M3"]


@pytest.mark.parametrize(
    ("ratings", "a", "b", "expected"),
    [
        (None, [1, 1, 1, 0, 0], [0, 0, 0, 1, 1], {"A": 0.6, "B": 0.4}),
        ([3, 1, 2, 5, 4], [0, 1, 1, 1, 0], [1, 0, 0, 0, 1], {"A": -1 / 3, "B": 0.5}),
        ([2, 4, 5, 3], [0, 1, 1, 0], [0, 0, 0, 0], {"A": 1.0}),
    ],
)
def test_content_profiles(ratings, a, b, expected):
    items = pd.DataFrame({"item_id": range(len(a)), "A": a, "B": b})
    seen = items[["item_id"]].assign(user_id="U", **({"rating": ratings} if ratings else {}))
    assert longtail.fit(seen, "content_profile", items=items).profile("U") == pytest.approx(expected)


@pytest.mark.parametrize("optimizer", ["lbfgs", "gradient_descent"])
def test_cofi_predicts_item_means_for_a_user_without_ratings(optimizer):
    model, means = (
        longtail.fit(SIX_ITEMS, "cofi", optimizer=optimizer),
        SIX_ITEMS.groupby("item_id").rating.mean(),
    )
    assert [model.predict("stranger", item) for item in means.index] == pytest.approx(means.tolist())


@pytest.mark.parametrize("blocks", [1, 3])
def test_item_features_from_stated_tastes(blocks):
    tastes = pd.DataFrame(np.random.default_rng(0).random((12, 2)), range(2, 14), ["romance", "action"])
    found = longtail.learn_item_features(SIX_ITEMS, tastes, 0.5, settings={"engine.blocks": blocks})
    assert list(found.columns) == ["romance", "action"]
    for item, rows in SIX_ITEMS.groupby("item_id"):
        design = tastes.reindex(rows.user_id, fill_value=0).to_numpy()
        targets = rows.rating - rows.rating.mean()
        expected = np.linalg.solve(design.T @ design + 0.5 * np.eye(2), design.T @ targets)
        assert found.loc[item].tolist() == pytest.approx(expected, abs=1e-4)
