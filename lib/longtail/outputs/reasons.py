"""The user's own likes that count most for each listed item."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from longtail.dataset.users import Users
from longtail.kernels.picking import largest_terms
from longtail.kernels.sparse import Rows, pointers
from longtail.models.base import Model
from longtail.outputs.caps import places_in_row
from longtail.outputs.places import Lists

_TERM_CELLS = 16_000_000


@dataclass(frozen=True)
class Reasons:
    users: Users
    citable: np.ndarray
    """A flag for each item that may be named as a reason."""
    count: int

    def of(self, parts: Sequence[tuple[Lists, Mapping[int, Model]]]) -> list[np.ndarray]:
        """Return `because` for several lists of the same users, given the model behind each origin.

        A pair of user and item is explained once, by the first model that lists it, so all lists agree.
        """
        lists = Lists.beside([Lists.of(part.items, part.scores, part.origins) for part, _ in parts])
        pairs = np.arange(len(self.users))[:, None] * np.int64(len(self.citable)) + lists.items
        cuts = pointers(np.array([part.items.shape[1] for part, _ in parts]))
        places: dict[str, tuple[Model, np.ndarray]] = {}
        for (part, models), start, stop in zip(parts, cuts, cuts[1:], strict=False):
            for origin, model in models.items():
                _, is_own = places.setdefault(model.path, (model, np.zeros(pairs.shape, bool)))
                is_own[:, start:stop] |= (part.origins == origin) & (part.items >= 0)
        wanted = _distinct(pairs[np.any([is_own for _, is_own in places.values()], axis=0)])
        found, is_done = np.full((len(wanted), self.count), -1, np.int32), np.zeros(len(wanted), bool)
        because = np.full((*pairs.shape, self.count), -1, np.int32)
        for model, is_own in places.values() if self.count else ():
            positions = np.searchsorted(wanted, pairs[is_own])
            due = _distinct(positions[~is_done[positions]])
            if len(due) and (reasons := self._by(model, wanted[due])) is not None:
                found[due], is_done[due] = reasons, True
            because[is_own] = found[positions]
        return np.split(because, cuts[1:-1], axis=1)

    def _by(self, model: Model, pairs: np.ndarray) -> np.ndarray | None:
        """Return the reasons for sorted pairs, or None if the model gives none."""
        owners, items = np.divmod(pairs, len(self.citable))
        lengths = np.bincount(owners, minlength=len(self.users))
        columns = places_in_row(Rows(pointers(lengths), items, items))
        found = np.full((len(pairs), self.count), -1, np.int32)
        width = max(_TERM_CELLS // max(len(self.users.liked.indices), 1), 10)
        for first in range(0, lengths.max(), width):
            chosen = (columns >= first) & (columns < first + width)
            # A model may remember having ranked these very users, so they stay unless most have nothing due.
            rows = np.flatnonzero(lengths > first)
            rows = rows if 2 * len(rows) < len(self.users) else np.arange(len(self.users))
            users = self.users if len(rows) == len(self.users) else self.users.take(rows)
            where = np.searchsorted(rows, owners[chosen]), columns[chosen] - first
            table = np.full((len(rows), where[1].max() + 1), -1, np.int32)
            table[where] = items[chosen]
            if (terms := model.reasons(users, table)) is None:
                return None
            terms = terms * self.citable[users.liked.indices, None]
            found[chosen] = largest_terms(users.liked, terms, self.count)[where]
        return found


def _distinct(numbers: np.ndarray) -> np.ndarray:
    """`np.unique` hashes, which takes ten times as long as this sort."""
    numbers = np.sort(numbers)
    return numbers[np.diff(numbers, prepend=-1) != 0]
