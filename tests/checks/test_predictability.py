"""A shuffled day must score one half, or enough users would make it look like a sound one."""

import numpy as np
import pyarrow as pa
import pytest

from longtail.checks.familiarity import with_familiarity
from longtail.checks.profiling import describe
from longtail.lake.runs import Lake
from longtail.outputs.lookup import Lookup
from tests.checks.purchases import CUSTOMERS, GOODS, deliver
from tests.pipeline.shop import QUICK


def orders(sizes, seed):
    """Return users and items. Each customer favours one of four aisles, and a few goods sell far best."""
    random, numbers, rows = np.random.default_rng(seed), np.arange(len(GOODS)), []
    for place, user in enumerate(CUSTOMERS):
        weights = np.where(numbers % 4 == place % 4, 12, 1) / (numbers + 2) ** 1.2
        items = random.choice(GOODS, random.choice(sizes), p=weights / weights.sum())
        rows += [(user, item) for item in items]
    return map(list, zip(*rows, strict=True))


def share_won(live, users, items):
    events = pa.table({"user_id": users, "item_id": items})
    for name, value in {"value": 1.0, "timestamp": 0, "event": ""}.items():
        events = events.append_column(name, pa.repeat(value, len(events)))
    return 0.5 + with_familiarity(describe(events, len(events)), events, live).predictability.mean


@pytest.mark.parametrize("model", ["ials", "item_knn"])
def test_a_shuffled_day_scores_one_half_however_much_its_users_buy(shop, model):
    deliver(1, list(zip(*orders([20], seed=0), strict=True)), "user,item")
    shop(f"run daily {QUICK} --set train.models={model} --set serve.model={model}")
    live, shuffled = Lookup(Lake.at(str(shop.lake.path)).live()), {}
    for sizes in ((3,), (20,), (1, 1, 1, 40)):
        users, items = orders(sizes, seed=1)
        assert share_won(live, users, items) > 0.6
        shuffles = (np.random.default_rng(seed).permutation(items) for seed in range(10))
        shuffled[sizes] = np.mean([share_won(live, users, mixed) for mixed in shuffles])
    assert shuffled == pytest.approx(dict.fromkeys(shuffled, 0.5), abs=0.01)
