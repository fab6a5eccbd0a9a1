"""In the blend's first stage, generators put forward a few items for each user."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from longtail.dataset.users import Users
from longtail.kernels.sparse import Rows, union
from longtail.models.blend.generators import Generator
from longtail.models.visits import Visits

_SCALE_PLACES = 10


@dataclass(frozen=True)
class Candidates:
    users: Users
    items: np.ndarray
    """The shape is (users, places). A row holds distinct items, and then -1."""
    scales: dict[str, np.ndarray]
    """For each generator, this has the size of each user's good scores, of shape (users, 1)."""

    @cached_property
    def visits(self) -> Visits:
        return Visits(self.users.events_by_item)

    def batches(self, most_users: int, most_ratings: int) -> Iterator[tuple[np.ndarray, "Candidates"]]:
        """Users with about as many candidates go together, so that little of a table is padding."""
        counts = (self.items >= 0).sum(axis=1)
        order = np.argsort(counts, kind="stable")
        for positions, users in self.users.take(order).batches(most_users, most_ratings):
            rows = order[positions]
            items = self.items[rows, : counts[rows].max(initial=1)]
            yield rows, Candidates(users, items, {name: scale[rows] for name, scale in self.scales.items()})

    def take(self, rows: np.ndarray) -> "Candidates":
        scales = {name: scale[rows] for name, scale in self.scales.items()}
        return Candidates(self.users.take(rows), self.items[rows], scales)


def generate(
    generators: Sequence[Generator],
    users: Users,
    allowed: np.ndarray,
    banned: Rows,
    count: int,
    fewest: int = 0,
    for_everyone: bool = False,
) -> Candidates:
    """Return the union of the generators' best items.

    A user of whom nothing is known gets none, unless they are `for_everyone`.
    If that leaves a user with fewer than `fewest`, as a narrow `allowed` may, each brings that many.
    """
    # Users' own items have generators of their own, so the other scores mean the same under any rules.
    has_repeats = any(generator.role.offers_own_items for generator in generators)
    not_new = union(len(allowed), banned, users.rows) if has_repeats else banned
    bans = [banned if generator.role.offers_own_items else not_new for generator in generators]
    lists, scales = [], {}
    for generator, ban in zip(generators, bans, strict=True):
        wanted = max(int(generator.role.share * count), _SCALE_PLACES if generator.role.is_scored else 1)
        items, scores = generator.model.top(users, allowed, ban, wanted)
        if generator.role.is_scored:
            best = np.maximum(scores[:, :_SCALE_PLACES], 0)
            counts = np.maximum((best > 0).sum(axis=1, keepdims=True), 1)
            scales[generator.name] = (best.sum(axis=1, keepdims=True) / counts).astype(np.float32)
            items = np.where(scores > 0, items, -1)
        lists.append(items)
    known = (users.liked.lengths > 0) | for_everyone
    for generator in generators:
        if generator.role.knows_newcomers:
            known |= scales[generator.name][:, 0] > 0
    items = _distinct(lists)
    short = np.flatnonzero(known & ((items >= 0).sum(axis=1) < fewest))
    if len(short):
        some = users.take(short)
        tops = [
            g.model.top(some, allowed, ban.take(short), fewest)[0]
            for g, ban in zip(generators, bans, strict=True)
        ]
        more = _distinct([items[short], *tops])
        items = np.pad(items, ((0, 0), (0, max(more.shape[1] - items.shape[1], 0))), constant_values=-1)
        items[short, : more.shape[1]] = more
    items[~known] = -1
    return Candidates(users, items, scales)


def _distinct(lists: list[np.ndarray]) -> np.ndarray:
    items = np.sort(np.hstack(lists), axis=1)
    items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
    items = np.sort(items, axis=1)[:, ::-1]
    return np.ascontiguousarray(items[:, : max((items >= 0).sum(axis=1).max(initial=0), 1)])
