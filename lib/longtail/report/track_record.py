"""How each list has done against what people did next, night by night and over the last nights."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from longtail.evaluation.outcomes import ListScore, NightOutcomes

POOLED_NIGHTS = 14


@dataclass(frozen=True)
class TrackRecord:
    by_night: dict[date, ListScore]
    recent: ListScore
    """The last POOLED_NIGHTS together."""

    @property
    def is_charted(self) -> bool:
        return len(self.by_night) > 1


def track_records(nights: Sequence[NightOutcomes]) -> dict[str, TrackRecord]:
    """Return the lists that were scored lately."""
    recent, records = nights[-POOLED_NIGHTS:], {}
    for name in dict.fromkeys(name for night in recent for name in night.scores):
        pooled = ListScore.over_nights([night.scores[name] for night in recent if name in night.scores])
        alike = ((night.night, night.scores.get(name)) for night in nights)
        by_night = {night: score for night, score in alike if score and score.is_like(pooled)}
        if pooled.ndcg.count:
            records[name] = TrackRecord(by_night, pooled)
    return records
