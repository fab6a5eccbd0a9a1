"""Describing the new rows of a delivery, and asking the live run how familiar they are."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import one_chunk
from longtail.dataset.ratings import Ratings
from longtail.evaluation.results import estimate
from longtail.history.audit import Profile
from longtail.history.claims import Selection
from longtail.history.ledger import Ledger
from longtail.history.parts import column
from longtail.history.version import PartView
from longtail.kernels.hashing import hash_ids
from longtail.kernels.sparse import Rows
from longtail.lake.location import Location
from longtail.lake.results import Estimate, EvaluateResult, RecommendResult
from longtail.lake.runs import Run
from longtail.outputs.lookup import Lookup
from longtail.times import NO_TIME

_SAMPLE_ROWS = 300_000
_SAMPLE_PARTS = 8
_SCORED_USERS, _SCORED_ITEMS = 500, 30
_FEWEST_USERS = 10


def sample_events(folder: Location, ledger: Ledger, rows: Selection) -> pa.Table:
    """Return a bounded sample of these rows, which has all the rows of a user in a part or none."""
    assert ledger.feedback
    stored = ledger.parts
    parts = [stored[path] for path in rows if path in stored]
    if len(rows) > _SAMPLE_ROWS:
        parts = parts[:: len(parts) // _SAMPLE_PARTS + 1]
    views = [PartView(folder, part, rows.only(part), ledger.feedback) for part in parts]
    share = _SAMPLE_ROWS / max(sum(view.rows for view in views), 1)
    schema = pa.schema(
        {
            "user_id": pa.string(),
            "item_id": pa.string(),
            "value": pa.float32(),
            "timestamp": pa.int64(),
            "event": pa.string(),
        }
    )
    tables = [schema.empty_table()]
    for events in (view.read() for view in views):
        users = one_chunk(events["user_id"])
        events = events.filter((hash_ids(users.dictionary) % 4096 < share * 4096)[users.indices.to_numpy()])
        if "event" not in events.column_names:
            events = events.append_column("event", pa.repeat("", len(events)))
        tables.append(events.select(schema.names).cast(schema))
    return pa.concat_tables(tables).combine_chunks()


def profile_of(events: pa.Table, explicit: bool, live: Run | None) -> Profile:
    users, items = (one_chunk(events[name]).dictionary_encode() for name in ("user_id", "item_id"))
    is_guest = pc.equal(events["user_id"], "").to_numpy()
    user_codes, item_codes = users.indices.to_numpy()[~is_guest], items.indices.to_numpy()[~is_guest]
    pair_users, pair_items = np.divmod(np.unique(user_codes.astype(np.int64) << 32 | item_codes), 1 << 32)
    item_users = np.bincount(pair_items, minlength=2)
    profile = Profile(
        rows=len(events),
        users=len(np.unique(user_codes)),
        timed=float(np.mean(column(events, "timestamp") != NO_TIME)) if len(events) else 0,
        guests=float(is_guest.mean()) if len(events) else 0,
        values=_value_counts(events, explicit),
        pairs=len(pair_items),
        top_item_users=int(item_users.max()),
        second_item_users=int(np.partition(item_users, -2)[-2]),
        top_user_rows=int(np.bincount(user_codes, minlength=1).max()),
    )
    if not (live and len(pair_items)):
        return profile
    familiarity = _Familiarity(Lookup(live), users.dictionary, items.dictionary, pair_users, pair_items)
    ratings, numbers = familiarity.ratings, familiarity.item_numbers
    counts = np.append(ratings.item_counts, 0)
    evaluation = live.result(EvaluateResult)
    details = evaluation.details[evaluation.served]
    lead = details.lead_over_popular
    figures = {
        "top_item_known_share": float(counts[numbers[item_users.argmax()]] / max(ratings.count, 1)),
        "new_users": profile.users - familiarity.known_users,
        "known_items": float(np.mean(numbers[items.indices.to_numpy()] >= 0)),
        "expected_known_items": float(1 - np.count_nonzero(counts == 1) / max(ratings.count, 1)),
        "popularity_fit": familiarity.popularity_fit(),
        "predictability": familiarity.predictability(),
        "model_is_personal": lead.mean > max(3 * lead.error, details.ndcg.mean / 3),
    }
    return profile.model_copy(update=figures)


def _value_counts(events: pa.Table, explicit: bool) -> dict[str, int]:
    values = np.nan_to_num(column(events, "value"))
    # Ratings keep about ten levels on any scale, and counts their order of magnitude.
    step = 10.0 if np.abs(values).max(initial=0) > 20 else 1.0
    magnitudes = np.sign(values) * 4.0 ** np.floor(np.log2(np.maximum(np.abs(values), 1)) / 2)
    levels = pa.array(np.ceil(values / step) * step if explicit else magnitudes).cast(pa.string())
    names = one_chunk(events["event"])
    counted = pc.value_counts(levels if explicit else pc.if_else(pc.equal(names, ""), levels, names))
    return {row["values"]: row["counts"] for row in counted.to_pylist()}


@dataclass(frozen=True)
class _Familiarity:
    """The distinct pairs of a delivery, as positions in its ids and sorted by user, beside the live run."""

    live: Lookup
    user_ids: pa.Array
    item_ids: pa.Array
    pair_users: np.ndarray
    pair_items: np.ndarray

    @property
    def ratings(self) -> Ratings:
        return self.live.ratings

    @cached_property
    def item_numbers(self) -> np.ndarray:
        return np.asarray(pc.index_in(self.item_ids, self.ratings.items["ids"]).fill_null(-1).to_numpy())

    @cached_property
    def _is_known(self) -> np.ndarray:
        keys, known = hash_ids(self.user_ids), np.zeros(len(self.user_ids), bool)
        for block in self.ratings.blocks:
            known |= np.isin(keys, self.ratings.keys("user", block))
        return known

    @property
    def known_users(self) -> int:
        return int(self._is_known.sum())

    @cached_property
    def _rated_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        items = self.item_numbers[self.pair_items]
        rated = np.append(self.ratings.item_counts, 0)[items] > 0
        return self.pair_users[rated], items[rated]

    def popularity_fit(self) -> Estimate | None:
        counts, (users, items) = self.ratings.item_counts, self._rated_pairs
        logs = np.log(np.maximum(counts, 1))
        if len(np.unique(users)) < _FEWEST_USERS:
            return None
        even, usual = logs[counts > 0].mean(), np.average(logs, weights=counts)
        if usual - even < 0.1:
            return None
        by_user = np.bincount(users, logs[items])[np.unique(users)] / np.unique(users, return_counts=True)[1]
        return Estimate(**estimate((by_user - even) / (usual - even)))

    def predictability(self) -> Estimate | None:
        """Score each user's items beside as many of other users, which are just as popular."""
        served, (users, items) = self.live.run.result(RecommendResult), self._rated_pairs
        askable = np.unique(users[self._is_known[users]])
        if not served.personal or len(askable) < _FEWEST_USERS:
            return None
        random, model = np.random.default_rng(0), self.live.model(served.served)
        chosen = random.permutation(askable)[:_SCORED_USERS]
        by_user = Rows(np.searchsorted(users, np.arange(len(self.user_ids) + 1)), items, np.ones(len(items)))
        wins = []
        for positions, known in self.ratings.find_users(self.user_ids.take(chosen)):
            lists = np.full((len(known), 2 * _SCORED_ITEMS), -1, np.int32)
            for row, user in enumerate(chosen[positions]):
                own = by_user.between(user, user + 1).indices
                others = np.setdiff1d(random.choice(items, _SCORED_ITEMS), own)
                own = random.permutation(own)[:_SCORED_ITEMS]
                lists[row, : len(own)], lists[row, _SCORED_ITEMS : _SCORED_ITEMS + len(others)] = own, others
            # What a user has already is scored high, and with star ratings it seldom comes again.
            is_open = (lists >= 0) & ~(
                known.rows.holds(lists, self.ratings.item_count) & self.ratings.feedback.explicit
            )
            scores = np.where(is_open, model.score(known, lists), np.nan)
            signs = np.sign(scores[:, :_SCORED_ITEMS, None] - scores[:, None, _SCORED_ITEMS:])
            wins += [np.nanmean(own) / 2 for own in signs if not np.isnan(own).all()]
        return Estimate(**estimate(np.array(wins))) if len(wins) >= _FEWEST_USERS else None
