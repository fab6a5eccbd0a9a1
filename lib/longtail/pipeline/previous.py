"""How far the previous run is a fair measure of tonight's."""

from __future__ import annotations

from dataclasses import dataclass

from longtail.history.ledger import Cause, Ledger
from longtail.lake.results import IngestResult, Settings
from longtail.lake.runs import Run
from longtail.pipeline.context import Context, deliveries_of
from longtail.pipeline.tolerance import tolerating


@dataclass(frozen=True)
class Previous:
    run: Run
    is_comparable: bool
    """Whether its sizes apply tonight. They do not once the user has changed the settings or the history."""
    share_left: float
    """Tonight's ratings or servable items as a share of its own: the smaller of the two, and at most 1."""
    list_settings: Settings

    @classmethod
    def of(cls, context: Context) -> Previous | None:
        """Return None if there is no previous run, or if it is too damaged to compare with."""
        if run := context.previous_run:
            with tolerating(f"Tonight's run was not compared with run {run.name}"):
                then, now = run.request.config, context.run.request.config
                tonight, before = (own.result(IngestResult) for own in (context.run, run))
                servable = (tonight.servable_items or 1) / (before.servable_items or 1)
                return cls(
                    run,
                    is_comparable=_shaping(then) == _shaping(now) and not _was_decided_by_hand(context, run),
                    share_left=min(servable, (tonight.ratings or 1) / (before.ratings or 1), 1),
                    list_settings=then.get("lists", {}),
                )
        return None


def _shaping(config: Settings) -> list[object]:
    """Return the settings that change the size of every list. A rule file under a new name changes none."""
    rules = {key: value for key, value in config["rules"].items() if key not in ("blocked", "exclusions")}
    sections = [config.get(name) for name in ("history", "serve", "similarities")]
    return [rules, config["input"].get("events"), *sections]


def _was_decided_by_hand(context: Context, previous: Run) -> bool:
    ledger = Ledger.load(context.lake.history)
    changed = deliveries_of(context.run) ^ deliveries_of(previous)
    return any(ledger[number].cause in (Cause.BY_HAND, Cause.FORCE) for number in changed)
