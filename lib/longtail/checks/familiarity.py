"""Asking the live run how familiar the rows of a delivery are."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import one_chunk, to_numpy
from longtail.checks.predictability import FEWEST_USERS, predictability
from longtail.dataset.ratings import Ratings
from longtail.evaluation.estimates import estimate
from longtail.history.profile import Newcomers, Profile
from longtail.kernels.hashing import hash_ids
from longtail.kernels.sparse import Rows, pointers
from longtail.lake.results import Estimate, RecommendResult
from longtail.outputs.cut import item_numbers
from longtail.outputs.lookup import Lookup


def with_familiarity(profile: Profile, events: pa.Table, live: Lookup) -> Profile:
    """Return the profile of these sampled events, with the figures that need a live run."""
    pairs = _Pairs.of(events, live)
    if not len(pairs.users):
        return profile
    is_new = ~pairs.is_known_user[pairs.users]
    figures: dict[str, Any] = {
        "new_users": int(np.count_nonzero(~pairs.is_known_user)),
        "known_items": float(np.mean(item_numbers(live.ratings, one_chunk(events["item_id"])) >= 0)),
        "known_pairs": float(np.mean(~is_new & (pairs.item_numbers[pairs.items] >= 0))),
        "swapped_pairs": (swapped := pairs.share_known_if_swapped()),
        "swapped_by_chance": _share_of_items_named_like_users(live.ratings) if swapped else 0,
        "popularity_fit": pairs.popularity_fit(np.ones(len(is_new), bool)),
        "newcomers": pairs.newcomers(is_new),
    }
    served = live.run.result(RecommendResult)
    if served.personal:
        # Views are harder to foresee than purchases, so one event name is scored at a time.
        name = max(profile.events, key=lambda name: profile.events[name].rows)
        named = _Pairs.of(events.filter(pc.equal(events["event"], name)), live)
        figures |= {
            "predictability": named.predictability(served.served),
            "predicted": (served.served, name),
        }
    return profile.model_copy(update=figures)


def _are_users(ratings: Ratings, ids: pa.Array) -> np.ndarray:
    keys, known = hash_ids(ids), np.zeros(len(ids), bool)
    for block in ratings.blocks:
        known |= np.isin(keys, ratings.keys("user", block))
    return known


def _share_of_items_named_like_users(ratings: Ratings) -> float:
    return float(ratings.item_counts[_are_users(ratings, ratings.items["ids"])].sum() / max(ratings.count, 1))


@dataclass(frozen=True)
class _Pairs:
    """The distinct pairs of a user and an item, as positions in the two arrays of ids, sorted by user."""

    live: Lookup
    user_ids: pa.Array
    item_ids: pa.Array
    users: np.ndarray
    items: np.ndarray

    @classmethod
    def of(cls, events: pa.Table, live: Lookup) -> _Pairs:
        events = events.filter(pc.not_equal(events["user_id"], ""))
        users, items = (one_chunk(events[name]).dictionary_encode() for name in ("user_id", "item_id"))
        width = max(len(items.dictionary), 1)
        cells = np.unique(to_numpy(users.indices).astype(np.int64) * width + to_numpy(items.indices))
        return cls(live, users.dictionary, items.dictionary, *np.divmod(cells, width))

    @property
    def ratings(self) -> Ratings:
        return self.live.ratings

    @cached_property
    def item_numbers(self) -> np.ndarray:
        return item_numbers(self.ratings, self.item_ids)

    @cached_property
    def is_known_user(self) -> np.ndarray:
        return _are_users(self.ratings, self.user_ids)

    @cached_property
    def _is_rated(self) -> np.ndarray:
        """This tells for each pair whether the live run has a rating of its item."""
        return np.asarray(np.append(self.ratings.item_counts, 0)[self.item_numbers[self.items]] > 0)

    def share_known_if_swapped(self) -> float:
        user_is_item = item_numbers(self.ratings, self.user_ids) >= 0
        if not user_is_item.any():
            return 0.0
        return float(np.mean(user_is_item[self.users] & _are_users(self.ratings, self.item_ids)[self.items]))

    def newcomers(self, is_new: np.ndarray) -> Newcomers:
        """Describe the pairs that `is_new` marks."""
        is_lone = is_new & (np.bincount(self.users)[self.users] == 1)
        lone = np.bincount(self.items[is_lone], minlength=len(self.item_ids))
        counts = np.bincount(self.items[is_new]).astype(float)
        # The chance that two pairs name the same item is one in the number of items, if all are as likely.
        same_item = (counts * (counts - 1)).sum() / max(counts.sum() * (counts.sum() - 1), 1)
        return Newcomers(
            popularity_fit=self.popularity_fit(is_new),
            evenness=1 / max(same_item * np.count_nonzero(counts), 1),
            lone=int(lone.max()),
            others_on_lone_item=int(np.count_nonzero((self.items == lone.argmax()) & ~is_lone)),
        )

    def popularity_fit(self, chosen: np.ndarray) -> Estimate | None:
        """Place the mean log popularity of the chosen pairs between an even draw (0) and the history (1)."""
        counts, chosen = self.ratings.item_counts, chosen & self._is_rated
        _, users, pairs_by_user = np.unique(self.users[chosen], return_inverse=True, return_counts=True)
        if len(pairs_by_user) < FEWEST_USERS:
            return None
        logs = np.log(np.maximum(counts, 1))
        even, usual = logs[counts > 0].mean(), np.average(logs, weights=counts)
        if usual - even < 0.1:
            return None
        by_user = np.bincount(users, logs[self.item_numbers[self.items[chosen]]]) / pairs_by_user
        return estimate((by_user - even) / (usual - even))

    def predictability(self, model_name: str) -> Estimate | None:
        """Ask the model about the pairs whose user and item it has learned from."""
        is_askable = self._is_rated & self.is_known_user[self.users]
        users, lengths = np.unique(self.users[is_askable], return_counts=True)
        if len(users) < FEWEST_USERS:
            return None
        items = self.item_numbers[self.items[is_askable]]
        by_user = Rows(pointers(lengths), items, np.ones(len(items)))
        return predictability(self.live.model(model_name), self.user_ids.take(users), by_user)
