from itertools import combinations
from math import log2

import numpy as np
import pytest

from longtail.dataset.splits import Split, held_out_counts
from longtail.evaluation.metrics import measure
from longtail.evaluation.predictions import predict_held_out
from longtail.evaluation.results import all_metrics, details
from longtail.evaluation.settings import EvaluationSettings
from longtail.outputs.settings import ServeSettings
from tests.dataset import matrices
from tests.dataset.matrices import COUNTS, HERE, build, fitted, frame_of, planted

K = 5
TRUTH = planted(50, 30, 0.5)
IS_TEST = np.random.default_rng(0).random(TRUTH.shape) < 0.3
IS_TEST[:6], IS_TEST[:, :4] = True, True
TRAIN, TEST = np.where(IS_TEST, np.nan, TRUTH), np.where(IS_TEST, TRUTH, np.nan)
COLD_USERS, COLD_ITEMS = np.isnan(TRAIN).all(axis=1), np.isnan(TRAIN).all(axis=0)
FEATURES = np.random.default_rng(1).uniform(-1, 1, (30, 6))


def evaluated(models, **settings):
    return predict_held_out(HERE, models, Split(), ServeSettings(), EvaluationSettings(k=K, **settings))


def plain_ranking(listed, relevant):
    ranks = [rank for rank, item in enumerate(listed, 1) if item in relevant]
    ideal = min(K, len(relevant))
    return {
        "ndcg": sum(1 / log2(rank + 1) for rank in ranks) / sum(1 / log2(n + 2) for n in range(ideal)),
        "precision": len(ranks) / K,
        "recall": len(ranks) / len(relevant),
        "map": sum(hits / rank for hits, rank in enumerate(ranks, 1)) / ideal,
        "mrr": 1 / ranks[0] if ranks else 0,
        "hit_rate": bool(ranks),
    }


@pytest.mark.parametrize("blocks", [1, 3])
def test_every_metric_against_a_plain_reference(tmp_path, blocks):
    ratings = build(tmp_path, frame_of(TRAIN), blocks, features=FEATURES, test=frame_of(TEST))
    model = fitted(ratings, "content_regression", regularization=0.05)
    predictions, popular = evaluated([model, fitted(ratings, "popular")])

    predicted, expected = matrices.predictions(model), {}
    assert (np.abs(predicted[TEST > 0] - 3) > 2.1).any()
    errors = predicted.clip(1, 5) - TEST
    for prefix, some in {
        "": errors,
        "cold_user_": errors[COLD_USERS],
        "cold_item_": errors[:, COLD_ITEMS],
    }.items():
        expected |= {f"{prefix}rmse": np.nanmean(some**2) ** 0.5, f"{prefix}mae": np.nanmean(np.abs(some))}

    everyone = [int(name.as_py()[1:]) for b in ratings.blocks for name in ratings.user_ids.read(b)["ids"]]
    relevant = {user: set(np.flatnonzero(TEST[user] >= 4)) for user in everyone if (TEST[user] >= 4).any()}
    lists = dict(zip(relevant, predictions.lists.tolist(), strict=True))
    assert all(np.isnan(TRAIN[user, listed]).all() for user, listed in lists.items())
    by_user = {user: plain_ranking(lists[user], relevant[user]) for user in lists}
    ranking = {name: [one[name] for one in by_user.values()] for name in plain_ranking([], {0})}
    served, rated = predictions.lists.ravel(), (TRAIN > 0).astype(float)
    counts = rated.sum(axis=0)
    cosines = rated.T @ rated / np.sqrt(np.outer(counts, counts)).clip(1)
    ranking |= {
        "coverage": len(set(served)) / 30,
        "novelty": -np.log2(counts[served].clip(1) / (~COLD_USERS).sum()),
        "long_tail_share": [item not in np.argsort(-counts, kind="stable")[:6] for item in served],
        "diversity": [1 - cosines[pair] for listed in lists.values() for pair in combinations(listed, 2)],
        "cold_user_ndcg": [one["ndcg"] for user, one in by_user.items() if COLD_USERS[user]],
        "cold_item_recall": [i in lists[user] for user in lists for i in relevant[user] if COLD_ITEMS[i]],
    }
    expected |= {f"{name}@{K}": np.mean(values) for name, values in ranking.items()}
    assert min(expected.values()) > 0
    assert all_metrics(HERE, {"ours": predictions, "popular": popular})["ours"] == pytest.approx(
        expected, 1e-5
    )

    found = details(predictions, popular).model_dump(by_alias=True)
    leads = [
        by_user[user]["ndcg"] - plain_ranking(listed, relevant[user])["ndcg"]
        for user, listed in zip(relevant, popular.lists, strict=True)
    ]
    error = np.std(leads, ddof=1) / len(leads) ** 0.5
    assert found["lead_over_popular"] == pytest.approx(
        {"mean": np.mean(leads), "error": error, "count": len(leads)}
    )
    assert sum(band["count"] for band in found["ndcg_by_user_activity"]) == len(lists)
    assert sum(band["count"] for band in found["recall_by_item_popularity"]) == (TEST >= 4).sum()


def test_a_short_list_is_judged_on_all_k_places(tmp_path):
    train, test = np.array([[5, np.nan], [5, 5]]), np.array([[np.nan, 5]])
    ratings = build(tmp_path, frame_of(train), test=frame_of(test))
    found = measure(*evaluated([fitted(ratings, "popular")]))
    assert (found["ndcg@5"], found["precision@5"], found["coverage@5"]) == (1, 1 / K, 0.5)
    assert not any("rmse" in name or "cold" in name for name in found)


def test_counts_have_no_rmse_and_every_interaction_is_relevant(tmp_path):
    ratings = build(tmp_path, frame_of(TRAIN), 1, COUNTS, test=frame_of(TEST))
    (predictions,) = evaluated([fitted(ratings, "baseline")])
    assert len(predictions.relevant.indices) == (TEST > 0).sum()
    assert "rmse" not in measure(predictions)


def test_max_users_bounds_the_lists_but_not_the_errors(tmp_path):
    found = []
    for blocks in (1, 3):
        model = fitted(build(tmp_path, frame_of(TRAIN), blocks, test=frame_of(TEST)), "baseline")
        (predictions,) = evaluated([model], max_users=12)
        assert 6 <= len(predictions.lists) <= 18
        assert predictions.errors["all"][0] == (TEST > 0).sum()
        found.append(measure(predictions))
    assert found[0] == pytest.approx(found[1], 1e-5)


def test_those_who_choose_and_those_who_test_share_out_the_users_and_the_errors(tmp_path):
    (whole,) = evaluated([fitted(build(tmp_path, frame_of(TRAIN), 2, test=frame_of(TEST)), "baseline")])
    choosers, testers = whole.part(testers=False), whole.part(testers=True)
    assert 0 < len(choosers.lists) < len(testers.lists) == len(whole.lists) - len(choosers.lists)
    assert choosers.hits.sum() + testers.hits.sum() == whole.hits.sum() > 0
    assert [part.errors["all"][0] for part in (choosers, testers)] == held_out_counts(whole.train).tolist()
