from pydantic import Field

from longtail.lists.settings import MAX_LIST
from longtail.settings import Section


class EvaluationSettings(Section):
    """How models are judged."""

    k: int = Field(10, ge=1, le=MAX_LIST)
    """The length of the lists that are judged."""
    relevant_from: float | None = None
    """The lowest held-out rating that counts as a hit. Unset: three quarters up the scale."""
    max_users: int = Field(50_000, ge=1)
    """Ranking metrics average over a sample of about this many users, where more have a relevant item."""


class GateSettings(Section):
    """What a run must pass before it goes live."""

    enabled: bool = True
    """Off, every run goes live unless its scores are not finite."""
    min_volume: float = Field(0.7, ge=0, le=1)
    """The least size of the history, as a share of the live run's."""
    min_new_volume: float = Field(0.2, ge=0, le=1)
    """The least number of rows in a night's new files, as a share of that of a usual night."""
    min_users: float = Field(0.8, ge=0, le=1)
    """The least number of users with lists, and of personalised places, as a share of the live run's."""
    max_quality_drop: float = Field(0.2, ge=0, le=1)
    """How far test NDCG may lie below that of `popular` or of the live run, as a share of theirs."""
    standard_errors: float = Field(3, ge=0)
    """A drop in quality must also exceed this many standard errors."""
