"""What users with a like history took lately. It needs no fit, so it knows an item from its first day."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from longtail.dataset.popularity import fade
from longtail.dataset.ratings import Ratings
from longtail.dataset.stored import StoredRatings
from longtail.dataset.timeline import days_until
from longtail.dataset.users import Users
from longtail.kernels.peers import peer_votes
from longtail.kernels.sparse import Rows, group, pointers
from longtail.models.blend.shape import is_small
from longtail.times import DAY

# These bounds limit the cost of a user's features, whatever the size of the data.
_PANEL_EVENTS, _PANEL_DAYS = 400_000, 360
# Only this many of an item's latest users count, or fewer where very many users have to be scored.
_HOLDERS, _HOLDERS_ON_LARGE_DATA = 500, 100


@dataclass(frozen=True)
class Horizon:
    """These half-lives, in days, say how far back a comparison looks."""

    own: float
    """This fades the user's likes, counted from their latest."""
    likeness: float
    """This fades the likes that make a peer similar."""
    votes: float
    """This fades the likes that a peer passes on."""


@dataclass(frozen=True)
class Panel:
    """A panel is a fair sample of users, with their likes up to some time. Its arrays have one per like."""

    item_count: int
    most_holders: int
    peers: np.ndarray
    """These are the users' numbers among all users, in order."""
    items: np.ndarray
    ages: np.ndarray
    strengths: np.ndarray

    @classmethod
    def until(cls, ratings: Ratings, now: int) -> "Panel":
        """Take the first users in hash order. One with a single like links no items, and is left out."""
        parts, room = [], _PANEL_EVENTS
        for block in ratings.blocks:
            events = ratings.events(block)
            is_recent = (events.times <= now) & (events.times > now - _PANEL_DAYS * DAY)
            before = pointers(is_recent)[events.indptr[:-1]]
            rows, times = events.where(is_recent & events.rows.spread(before < room)).added_up()
            strengths = like_strengths(ratings, rows)
            kept = (strengths > 0) & rows.spread(rows.sums(strengths > 0) > 1)
            peers = rows.owners() + ratings.user_bounds[block]
            parts.append([column[kept] for column in (peers, rows.indices, (now - times) / DAY, strengths)])
            if (room := room - int(np.count_nonzero(is_recent))) <= 0:
                break
        most_holders = _HOLDERS if is_small(ratings) else _HOLDERS_ON_LARGE_DATA
        return cls(ratings.item_count, most_holders, *map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def numbers(self) -> np.ndarray:
        return np.asarray(self.peers[np.diff(self.peers, prepend=-1) != 0])

    @cached_property
    def holders(self) -> tuple[np.ndarray, np.ndarray]:
        """Return where each item's latest likes start, and their positions among all likes."""
        counts = np.bincount(self.items, minlength=self.item_count)
        is_kept = counts[self.items] <= self.most_holders
        crowded, sizes = np.flatnonzero(~is_kept), counts[counts > self.most_holders]
        crowded = crowded[np.lexsort((self.ages[crowded], self.items[crowded]))]
        is_kept[crowded] = (
            np.arange(len(crowded)) - np.repeat(pointers(sizes)[:-1], sizes) < self.most_holders
        )
        indptr, order = group(self.items[is_kept], self.item_count)
        return indptr, np.flatnonzero(is_kept)[order]

    def faded(self, half_life: float) -> np.ndarray:
        return np.asarray(self.strengths * fade(self.ages, half_life))

    def by_item(self, weights: np.ndarray) -> np.ndarray:
        return np.bincount(self.items, weights, self.item_count)


class Peers:
    """This measures how much more an item's latest users are like a user than users at large are."""

    def __init__(self, panel: Panel, horizons: tuple[Horizon, Horizon]) -> None:
        self._panel, self._horizons = panel, horizons
        (indptr, latest), rows = panel.holders, np.searchsorted(panel.numbers, panel.peers)
        lasting, peers = panel.faded(120), rows[latest].astype(np.int32)
        # A bestseller says little about a user, and a peer who takes everything is like nobody in particular.
        self._rarity = (panel.by_item(lasting) + 3) ** -0.5
        focus = 1 / (np.bincount(rows, lasting) + 1)[peers]
        likeness = [panel.faded(horizon.likeness)[latest] * focus for horizon in horizons]
        votes = [panel.faded(horizon.votes) for horizon in horizons]
        self._holders = Rows(indptr, peers, np.stack(likeness, axis=1, dtype=np.float32))
        self._votes = Rows(indptr, peers, np.stack(votes, axis=1, dtype=np.float32)[latest])
        starts, order = group(peers, len(panel.numbers))
        self._votes_by_peer = Rows(starts, self._votes.owners()[order], self._votes.values[order])
        self._totals = self._votes_by_peer.sums().astype(np.float32)
        self.evidence = self._votes.sums().T.astype(np.float32, order="C")
        """For each horizon, each item's lift rests on this many votes."""
        self._shares = self.evidence / np.maximum(self.evidence.sum(axis=1, keepdims=True), 1e-30)
        popularity = np.stack([panel.by_item(faded) for faded in votes])
        most = np.maximum(popularity.max(axis=1, keepdims=True, initial=0), 1e-30)
        self.popularity = (popularity / most).astype(np.float32)
        """For each horizon, each item has this share of the most popular item's votes."""

    def lifts(self, users: Users, lists: np.ndarray) -> np.ndarray:
        """Return each item's share of the peers' votes over its share of all votes, or 1 if unknown.

        The shape is (horizons, users, places).
        """
        rows, ages = users.rows, _days_before_latest(users)
        strengths = like_strengths(users.ratings, rows)
        weights = np.stack([strengths * fade(ages, horizon.own) for horizon in self._horizons], axis=1)
        weights = (weights * (weights > 0.01) * self._rarity[rows.indices, None]).astype(np.float32)
        counts = weights[:, 0] + weights[:, 1] > 0
        history = rows.where(counts)._replace(values=weights.compress(counts, axis=0))
        numbers = np.where(users.places >= 0, users.places + users.ratings.user_bounds[users.block], -1)
        selves = np.searchsorted(self._panel.numbers, numbers)
        selves = np.where(np.append(self._panel.numbers, -2)[selves] == numbers, selves, -1)
        sums, overall = peer_votes(
            history, self._holders, self._votes, self._votes_by_peer, self._totals, selves, lists
        )
        expected = overall[:, :, None] * self._shares.take(lists, axis=1)
        return np.divide(sums, expected, out=np.ones_like(sums), where=expected > 1e-30)


def like_strengths(ratings: StoredRatings, rows: Rows) -> np.ndarray:
    """Amounts are left out, since one bulk order would outweigh all else."""
    return ratings.feedback.strength(rows.values) if ratings.feedback.explicit else np.ones(len(rows.values))


def latest_times(users: Users) -> np.ndarray:
    """Return the time of each user's latest event, or 0 for a user without any."""
    times, filled = np.zeros(len(users), np.int64), users.rows.lengths > 0
    times[filled] = np.maximum.reduceat(users.times, users.rows.indptr[:-1][filled])
    return times


def _days_before_latest(users: Users) -> np.ndarray:
    return days_until(users.rows.spread(latest_times(users)), users.times)
