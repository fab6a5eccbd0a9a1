"""How well a model tells a user's own items in a delivery from those of other users."""

import numpy as np
import pyarrow as pa

from longtail.dataset.users import Users
from longtail.evaluation.estimates import estimate
from longtail.kernels.hashing import hash_ids
from longtail.kernels.sparse import Rows
from longtail.lake.results import Estimate
from longtail.models.base import Model

FEWEST_USERS = 10
_SCORED_USERS, _SCORED_ITEMS = 500, 30


def predictability(model: Model, user_ids: pa.Array, items: Rows) -> Estimate | None:
    """Return how often the model prefers a user's own item to another user's, less one half.

    `items` has a row for each of `user_ids`, and none is empty.
    """
    # The lowest hashes are as fair a sample as any, and lie in the first blocks.
    chosen = np.argsort(hash_ids(user_ids))[:_SCORED_USERS]
    drawn, wins = _own_and_others(items.take(chosen)), []
    for positions, users in model.ratings.find_users(user_ids.take(chosen)):
        own, others = np.hsplit(_scores(model, users, drawn[positions]), 2)
        signs = np.sign(own[:, :, None] - others[:, None, :])
        wins += [np.nanmean(of_user) / 2 for of_user in signs if not np.isnan(of_user).all()]
    return estimate(np.array(wins)) if len(wins) >= FEWEST_USERS else None


def _own_and_others(items: Rows) -> np.ndarray:
    """Return a row for each user: some of their own items, padded with -1, and then as many of others.

    After a shuffle, both halves must be equally popular, or popularity alone would win. So every other user
    is as likely to be drawn, however many items they have. A drawn item stays even if it comes twice or the
    user has it too, since dropping those would drop mostly bestsellers.
    """
    random, count = np.random.default_rng(0), items.height
    own = np.full((count, _SCORED_ITEMS), -1, np.int32)
    for user in range(count):
        some = random.permutation(items.between(user, user + 1).indices)[:_SCORED_ITEMS]
        own[user, : len(some)] = some
    other_users = (np.arange(count)[:, None] + random.integers(1, count, own.shape)) % count
    entries = items.indptr[other_users] + random.integers(items.lengths[other_users])
    return np.hstack([own, items.indices[entries]], dtype=np.int32)


def _scores(model: Model, users: Users, drawn: np.ndarray) -> np.ndarray:
    """Return the score of each drawn item, or NaN where it does not count."""
    # A model scores lists of distinct items.
    lists, places = np.full_like(drawn, -1), np.empty_like(drawn)
    for row, items in enumerate(drawn):
        distinct, places[row] = np.unique(items, return_inverse=True)
        lists[row, : len(distinct)] = distinct
    # What a user has already is scored high, and with star ratings it seldom comes again.
    is_rated = users.rows.holds(lists, model.ratings.item_count) & model.ratings.feedback.explicit
    scores = np.where((lists >= 0) & ~is_rated, model.score(users, lists), np.nan)
    return np.take_along_axis(scores, places, axis=1)
