"""An items file, a block list or exclusions that were cut short."""

from longtail.checks.check import MIN_ITEMS, Outcome, check, not_made
from longtail.checks.subjects import RuleFile

_MIN_BLOCKED = 0.1
"""A block list or the exclusions must keep this share of the last good file's entries."""


@check(RuleFile, "fail", MIN_ITEMS)
def listed_items(file: RuleFile, min_items: float) -> Outcome | None:
    if file.role != "items file":
        return None
    return _at_least(file.entries, file.last_entries, min_items, "items are listed")


@check(RuleFile, "fail", MIN_ITEMS)
def available_items(file: RuleFile, min_items: float) -> Outcome | None:
    if file.available is None:
        return None
    return _at_least(file.available, file.last_available, min_items, "items are available")


@check(RuleFile, "fail")
def lost_blocks(file: RuleFile) -> Outcome | None:
    """Such a file may grow without limit, since a new block must always reach readers."""
    if file.role == "items file":
        return None
    what = "items are blocked" if file.role == "block list" else "pairs are excluded"
    return _at_least(file.entries, file.last_entries, _MIN_BLOCKED, what)


def _at_least(now: int, before: int | None, share: float, what: str) -> Outcome:
    if before is None:
        return not_made("there is no earlier file to compare with")
    return Outcome(now >= share * before, f"{now:,} {what} against {before:,} in the last good file")
