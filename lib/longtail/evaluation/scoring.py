"""From the ranks that a list gave to what people then did, to its scores."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from longtail.evaluation.estimates import estimate
from longtail.evaluation.outcomes import ALL, ListScore, Outcome, PlainScore
from longtail.evaluation.plain_rule import HALF_LIVES
from longtail.history.keys import combined


class _Columns:
    """A dataclass of arrays whose last axes are equally long."""

    def _arrays(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)]  # type: ignore[arg-type]

    def where(self, keep: np.ndarray) -> Self:
        return type(self)(*(array[..., keep] for array in self._arrays()))


@dataclass(frozen=True)
class Chances(_Columns):
    """The events that a list had a chance to hold, and where it held them.

    A case is one look at one list: a user and their list, or a user and the list of an item that they used.
    """

    cases: np.ndarray
    subjects: np.ndarray
    """The hash of the user or, for an audience, of the item. The cases of one are not independent."""
    entries: np.ndarray
    names: np.ndarray
    is_relevant: np.ndarray
    revenue: np.ndarray
    sources: np.ndarray
    """The `source` of the row that held the event, or None."""
    ranks: np.ndarray
    """This has a row for the list, and one for each plain rule. Rank 0 is a miss."""

    def distinct(self) -> Chances:
        """An item that was used twice in one case counts once."""
        return self.where(np.unique(combined(self.cases, self.entries), return_index=True)[1])

    def outcomes(self, name: str, event_names: Sequence[str]) -> Iterator[Outcome]:
        """Count the hits among all events and among those of each name, by their source too."""
        named = {event: self.where(self.names == number) for number, event in enumerate(event_names) if event}
        for event, chances in ({ALL: self} | named).items():
            if len(sources := chances.distinct().sources):
                found, counts = np.unique(sources[sources.astype(bool)].astype(str), return_counts=True)
                hits = {ALL: int(counts.sum())} | dict(zip(found.tolist(), counts.tolist(), strict=True))
                for source, count in hits.items():
                    yield Outcome(list=name, event=event, source=source, events=len(sources), hits=count)

    def scored(self, k: int, night: int = 0) -> CaseScores:
        """Return the scores of each case. The number of the night keeps its cases apart from others'."""
        cases, firsts, numbers = np.unique(self.cases, return_index=True, return_inverse=True)
        relevant = self.where(self.is_relevant).distinct()
        relevant_numbers = np.searchsorted(cases, relevant.cases)

        def by_case(numbers: np.ndarray, table: np.ndarray) -> np.ndarray:
            return np.array([np.bincount(numbers, row, len(cases)) for row in table], float)

        counts = np.bincount(relevant_numbers, minlength=len(cases))
        discounts = np.concatenate([[0], 1 / np.log2(np.arange(k) + 2), [0]])
        gains = by_case(relevant_numbers, discounts[np.minimum(relevant.ranks, k + 1)])
        return CaseScores(
            cases=combined(cases, np.full(len(cases), night, np.uint64)),
            subjects=self.subjects[firsts],
            relevant=counts,
            possible_revenue=np.bincount(numbers, self.revenue, len(cases)),
            ndcg=gains / discounts.cumsum()[np.clip(counts, 1, k)],
            hits=by_case(relevant_numbers, relevant.ranks > 0),
            revenue=by_case(numbers, (self.ranks > 0) * self.revenue),
        )


@dataclass(frozen=True)
class CaseScores(_Columns):
    """The scores of each case. The last three have a row for the list, and one for each plain rule."""

    cases: np.ndarray
    subjects: np.ndarray
    relevant: np.ndarray
    """The number of relevant entries. A case without any counts for revenue alone."""
    possible_revenue: np.ndarray
    ndcg: np.ndarray
    hits: np.ndarray
    revenue: np.ndarray

    @classmethod
    def stack(cls, parts: Sequence[CaseScores]) -> CaseScores:
        columns = zip(*(part._arrays() for part in parts), strict=True)
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in columns))

    def summary(self, k: int, share: float) -> ListScore:
        """These must be the cases of this share of the users."""
        counted, revenue = self.where(self.relevant > 0), self.revenue.sum(axis=1) / share
        hits = counted.hits.sum(axis=1).astype(int).tolist()
        return ListScore(
            k=k,
            ndcg=estimate(counted.ndcg[0], counted.subjects),
            events=int(counted.relevant.sum()),
            hits=hits[0],
            revenue=revenue[0],
            possible_revenue=self.possible_revenue.sum() / share,
            plain_rules=tuple(
                PlainScore(
                    half_life_days=HALF_LIVES[row - 1],
                    hits=hits[row],
                    revenue=revenue[row],
                    lead=estimate(counted.ndcg[0] - counted.ndcg[row], counted.subjects),
                )
                for row in range(1, len(hits))
            ),
        )
