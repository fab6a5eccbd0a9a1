"""Lists that are broken, and lists that differ much from those of the previous run."""

from longtail.checks.check import FEWEST, MIN_ITEMS, MIN_LIST_SHARE, MIN_USERS, Limit, Outcome, check
from longtail.checks.subjects import MadeList

MAX_CHANGE = Limit("max_change", 0.9, "The largest share of a list's places that may change in one night.")
_MAX_UNLISTED = 0.2
"""Up to this share of recent events may be on items that the items file lacks."""


@check(MadeList, "fail", is_essential=True)
def list_errors(made: MadeList) -> Outcome:
    if made.error:
        return Outcome(False, made.error)
    return Outcome(not made.size.non_finite, f"{made.size.non_finite:,} scores are not finite")


@check(MadeList, "fail")
def lost_list(made: MadeList) -> Outcome | None:
    """A list has all but vanished, and no condition, trend, block, stock or smaller history explains it."""
    if not made.earlier or made.is_conditional or made.is_restless or made.error:
        return None
    # With a tenth of the items left, a hundredth of the pairs of items is.
    expected = made.earlier.places * made.share_left**2
    return Outcome(expected < FEWEST or made.size.places >= MIN_LIST_SHARE * expected, _places(made))


@check(MadeList, "warn", MIN_USERS)
def list_size(made: MadeList, min_users: float) -> Outcome | None:
    if not made.earlier or made.error:
        return None
    return Outcome(made.size.places >= min_users * made.earlier.places, _places(made))


@check(MadeList, "warn", MIN_ITEMS)
def list_variety(made: MadeList, min_items: float) -> Outcome | None:
    if not made.earlier or not made.size.places:
        return None
    now, before = made.size.items, made.earlier.items
    return Outcome(
        now >= min_items * before, f"{now:,} distinct entries are served, against {before:,} before"
    )


@check(MadeList, "warn", MAX_CHANGE)
def list_change(made: MadeList, max_change: float) -> Outcome | None:
    changed = made.size.changed
    if not made.earlier or made.is_restless or changed is None or made.size.compared < FEWEST:
        return None
    return Outcome(changed <= max_change, f"{changed:.0%} of places have changed")


@check(MadeList, "warn")
def unlisted_items(made: MadeList) -> Outcome | None:
    if made.unlisted_share is None:
        return None
    figures = f"{made.unlisted_share:.0%} of recent events are on items that the items file lacks"
    return Outcome(made.unlisted_share <= _MAX_UNLISTED, figures)


def _places(made: MadeList) -> str:
    assert made.earlier
    return f"{made.size.places:,} places are filled, against {made.earlier.places:,} before"
