"""What the live lists achieved against the events that followed them. It is kept past the runs' retention."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, date, datetime
from statistics import median

from pydantic import Field

from longtail.evaluation.estimates import Interval, pooled
from longtail.lake.parallel import in_parallel
from longtail.lake.records import read_stored
from longtail.lake.results import Estimate, Stored
from longtail.lake.runs import Lake, Run

OUTCOMES_FILE = "outcomes.json"
ALL = "all"


class Outcome(Stored):
    """One list's hits among the events of one name, from one source of its rows."""

    list: str
    event: str
    source: str
    events: int
    """The distinct pairs that the list had a chance to hold."""
    hits: int

    @property
    def rate(self) -> float:
        return self.hits / max(self.events, 1)


class PlainScore(Stored):
    """How the plain rule with one half-life would have done in a list's place."""

    half_life_days: float
    hits: int
    revenue: float
    lead: Estimate
    """The list's NDCG less the rule's, user by user."""


class ListScore(Stored):
    """How well a list foresaw what people did next."""

    k: int
    ndcg: Estimate
    events: int
    """The distinct relevant pairs that the list had a chance to hold."""
    hits: int
    revenue: float
    """The revenue of the purchases that were on the list. That of a sample of users is scaled up."""
    possible_revenue: float
    """The revenue of all the purchases that it had a chance to hold."""
    plain_rules: tuple[PlainScore, ...]

    @property
    def plain(self) -> PlainScore | None:
        """This is the plain rule with its best half-life. An audience has no plain rule."""
        return min(self.plain_rules, key=lambda rule: rule.lead.mean, default=None)

    def ndcg_of(self, rule: PlainScore) -> float:
        """Return the NDCG that the plain rule with the half-life of `rule` had here."""
        own = next(other for other in self.plain_rules if other.half_life_days == rule.half_life_days)
        return max(self.ndcg.mean - own.lead.mean, 0)

    def is_like(self, other: ListScore) -> bool:
        return (self.k, len(self.plain_rules)) == (other.k, len(other.plain_rules))

    @classmethod
    def over_nights(cls, nights: Sequence[ListScore]) -> ListScore:
        """Pool the nights that were measured in the same way as the last."""
        last = nights[-1]
        nights = [night for night in nights if night.is_like(last)]
        return cls(
            k=last.k,
            ndcg=pooled([night.ndcg for night in nights]),
            events=sum(night.events for night in nights),
            hits=sum(night.hits for night in nights),
            revenue=sum(night.revenue for night in nights),
            possible_revenue=sum(night.possible_revenue for night in nights),
            plain_rules=tuple(
                PlainScore(
                    half_life_days=rules[0].half_life_days,
                    hits=sum(rule.hits for rule in rules),
                    revenue=sum(rule.revenue for rule in rules),
                    lead=pooled([rule.lead for rule in rules]),
                )
                for rules in zip(*(night.plain_rules for night in nights), strict=True)
            ),
        )

    @property
    def lead(self) -> Interval | None:
        return Interval.of(self.plain.lead) if self.plain else None


class Effect(Stored):
    """A mean over the users of a list, and over its control group."""

    measure: str
    """This is `active` (whether the user had any event), `events` (the relevant ones) or `revenue`."""
    users: int
    control_users: int
    mean: float
    control_mean: float
    interval: tuple[float, float]
    """The 95% interval of the difference."""

    @property
    def finding(self) -> str:
        low, high = self.interval
        return "better" if low > 0 else "worse" if high < 0 else "no clear difference"


class Experiment(Stored):
    """A list against its control group, since the first night with this control group."""

    list: str
    control_share: float
    control_model: str
    since: int | None
    """Events after this time count. Without times, those of the last night do."""
    effects: tuple[Effect, ...]

    @property
    def began(self) -> date | None:
        return None if self.since is None else datetime.fromtimestamp(self.since / 1000, UTC).date()


class NightOutcomes(Stored):
    night: date
    lists_of: str
    """The run whose lists were live."""
    outcomes: tuple[Outcome, ...]
    scores: dict[str, ListScore] = Field(default_factory=dict)
    control_groups: tuple[Experiment, ...] = ()

    def overall(self, name: str) -> Outcome | None:
        return next(
            (one for one in self.outcomes if (one.list, one.event, one.source) == (name, ALL, ALL)), None
        )


def keep_outcomes(lake: Lake, run: Run) -> None:
    """Copy what a run has measured to where it outlives the runs."""
    (run.folder / OUTCOMES_FILE).copy_to(lake.root / "outcomes" / f"{run.name}.json")


def outcomes_up_to(lake: Lake, run: Run, count: int) -> list[NightOutcomes]:
    """Return the outcomes of the last nights, oldest first, ending with those that this run has measured."""
    kept = {
        lake.run(file.name.removesuffix(".json")).order: file for file in (lake.root / "outcomes").children()
    }
    earlier = [kept[order] for order in sorted(kept) if order < run.order]
    files = [*earlier, run.folder / OUTCOMES_FILE][-count:]
    return list(filter(None, in_parallel(lambda file: read_stored(file, NightOutcomes), files)))


def have_fallen(nights: list[NightOutcomes], name: str) -> bool:
    """Return whether a list's last night had clearly less than half of its usual hit rate."""
    scored = [one for night in nights if (one := night.overall(name))]
    if len(scored) < 2:
        return False
    *earlier, last = scored
    expected = median(one.rate for one in earlier) * last.events
    return bool(last.hits < min(expected / 2, expected - 3 * expected**0.5))
