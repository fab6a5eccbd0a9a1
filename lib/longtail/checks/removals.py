"""Removals that would take much of the history away, as a cut or filtered full copy does."""

from longtail.checks.check import FEWEST, MIN_USERS, Limit, Outcome, check
from longtail.checks.subjects import Removal

_DECLINE_DELIVERIES = 7

MIN_VOLUME = Limit("min_volume", 0.7, "The least share of the history's rows and pairs that must be left.")


@check(Removal, "fail", MIN_VOLUME)
def lost_rows(removal: Removal, min_volume: float) -> Outcome:
    before, after = removal.rows_before, removal.rows_after
    figures = f"it would leave {after:,} rows in a history of {before:,}"
    return Outcome(after >= min_volume * before or before - after < FEWEST, figures)


@check(Removal, "fail", MIN_VOLUME)
def lost_pairs(removal: Removal, min_volume: float) -> Outcome:
    """A full copy may amend every time and quantity, but not who had what."""
    figures = f"{1 - removal.pairs_left:.0%} of the history's pairs of a user and an item would be gone"
    return Outcome(removal.pairs_left >= min_volume or removal.removed < FEWEST, figures)


@check(Removal, "fail", MIN_USERS)
def lost_users(removal: Removal, min_users: float) -> Outcome | None:
    """The losses of recent deliveries count too, so that a steady decline is caught."""
    if removal.removed < FEWEST or removal.users_left == 1:
        return None
    lately = 1.0
    for profile in removal.past[-_DECLINE_DELIVERIES:]:
        # A loss that someone has accepted no longer counts.
        lately = 1.0 if profile.failed else lately * profile.users_left
    figures = f"{1 - removal.users_left:.0%} of the users would lose all their events"
    figures += f", after {1 - lately:.0%} lately" if lately < 1 else ""
    return Outcome(removal.users_left * lately >= min_users, figures)
