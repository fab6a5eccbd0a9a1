"""The shape of the data decides which parts of the blend earn their time.

The whole history decides for its splits too, so that one ranker fits them all.
"""

import numpy as np

from longtail.dataset.ratings import Ratings
from longtail.models.base import Plan

_LONG_HISTORY = 50
_FEW_RATINGS = 2_000_000


def learns_from_nights(plan: Plan) -> bool:
    """Return whether enough users come back for the ratings to be cut at a moment in time."""
    return plan.split.is_at_one_moment


def has_long_histories(ratings: Ratings) -> bool:
    return ratings.whole.count >= _LONG_HISTORY * ratings.whole.raters


def is_small(ratings: Ratings) -> bool:
    return ratings.whole.count <= _FEW_RATINGS


def head_share(ratings: Ratings, items: int) -> float:
    """Return the share of the ratings that the most rated items have."""
    counts = ratings.whole.item_counts
    return float(np.sort(counts)[-items:].sum() / max(counts.sum(), 1))
