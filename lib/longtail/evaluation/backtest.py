"""What a backtest found: each list's scores over all its nights, and against another configuration."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np

from longtail.evaluation.estimates import Interval, estimate
from longtail.evaluation.outcomes import ListScore
from longtail.evaluation.scoring import CaseScores


@dataclass(frozen=True)
class Replayed:
    """One configuration's nights."""

    k: int
    share: float
    """This share of the users was scored."""
    cases: dict[str, dict[date, CaseScores]] = field(default_factory=dict)
    """The keys are the list, and then the day that was scored."""
    served: dict[date, str] = field(default_factory=dict)
    troubles: list[str] = field(default_factory=list)
    """What was held or refused, as a real night would have said it."""

    def all_cases(self, name: str) -> CaseScores:
        return CaseScores.stack(list(self.cases[name].values()))

    @property
    def scores(self) -> dict[str, ListScore]:
        return {name: self.all_cases(name).summary(self.k, self.share) for name in self.cases}

    def by_day(self, name: str) -> dict[date, ListScore]:
        return {day: cases.summary(self.k, self.share) for day, cases in self.cases[name].items()}


@dataclass(frozen=True)
class Change:
    """What a list gains under the other configuration, among the cases that both had a list for."""

    ndcg: Interval
    revenue: Interval
    """This is the sum over all nights."""

    @classmethod
    def between(cls, own: CaseScores, other: CaseScores, share: float) -> Change:
        _, left, right = np.intersect1d(own.cases, other.cases, return_indices=True)
        own, other = own.where(left), other.where(right)
        counts = own.relevant > 0
        each = Interval.of(estimate(other.revenue[0] - own.revenue[0], own.subjects))
        scale = each.count / share
        return cls(
            Interval.of(estimate((other.ndcg[0] - own.ndcg[0])[counts], own.subjects[counts])),
            Interval(each.mean * scale, each.margin and each.margin * scale, each.count),
        )


@dataclass(frozen=True)
class Backtest:
    own: Replayed
    other: Replayed | None = None
    """This is the configuration of `--against`."""

    @property
    def days(self) -> list[date]:
        return list(self.own.served)

    @property
    def changes(self) -> dict[str, Change]:
        own, other = self.own, self.other
        if other is None:
            return {}
        shared = (name for name in own.cases if name in other.cases)
        return {
            name: Change.between(own.all_cases(name), other.all_cases(name), own.share) for name in shared
        }

    def as_record(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        record = {"days": list(map(str, self.days)), **_of_configuration(self.own)}
        if self.other:
            record["against"] = against = _of_configuration(self.other)
            for name, change in self.changes.items():
                against["lists"][name]["difference"] = _of_interval(f"ndcg@{self.own.k}", change.ndcg)
                if "revenue" in against["lists"][name]:
                    against["lists"][name]["revenue_difference"] = _of_interval("revenue", change.revenue)
        return record


def _of_configuration(replayed: Replayed) -> dict[str, Any]:
    lists, metric = {}, f"ndcg@{replayed.k}"
    for name, score in replayed.scores.items():
        days = [
            {"day": str(day), metric: own.ndcg.mean, "cases": own.ndcg.count}
            | ({"plain_rule": own.ndcg_of(score.plain)} if score.plain else {})
            for day, own in replayed.by_day(name).items()
        ]
        lists[name] = _of_score(score) | {"by_day": days}
    served = {str(day): model for day, model in replayed.served.items()}
    return {"lists": lists, "served": served, "troubles": replayed.troubles}


def _of_score(score: ListScore) -> dict[str, Any]:
    metric, has_money = f"ndcg@{score.k}", score.possible_revenue > 0
    record: dict[str, Any] = {metric: score.ndcg.mean, "interval": Interval.of(score.ndcg).ends}
    record |= {"cases": score.ndcg.count, "events": score.events, "hits": score.hits}
    if has_money:
        record |= {"revenue": score.revenue, "possible_revenue": score.possible_revenue}
    if plain := score.plain:
        record["plain_rule"] = {
            metric: score.ndcg_of(plain),
            "half_life_days": plain.half_life_days,
            "hits": plain.hits,
        } | ({"revenue": plain.revenue} if has_money else {})
        record["lead"] = _of_interval(metric, Interval.of(plain.lead))
    return record


def _of_interval(name: str, interval: Interval) -> dict[str, Any]:
    return {name: interval.mean, "interval": interval.ends, "finding": interval.finding}
