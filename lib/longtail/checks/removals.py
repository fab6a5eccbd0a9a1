"""Deliveries that would take much of the history away, as a cut or filtered full copy does.

Each removal takes more, so an accepted one never excuses the next.
"""

from longtail.checks.check import FEWEST, MIN_USERS, Limit, Outcome, check
from longtail.checks.subjects import NewDelivery

_DECLINE_DELIVERIES = 7

MIN_VOLUME = Limit("min_volume", 0.7, "The least share of the history's size that a delivery must leave.")


@check(NewDelivery, "fail", MIN_VOLUME, may_last=False)
def lost_rows(delivery: NewDelivery, min_volume: float) -> Outcome | None:
    if not (removal := delivery.removal):
        return None
    before, after = removal.rows_before, removal.rows_after
    figures = f"it would leave {after:,} rows in a history of {before:,}"
    return Outcome(after >= min_volume * before or before - after < FEWEST, figures)


@check(NewDelivery, "fail", MIN_VOLUME, may_last=False)
def lost_pairs(delivery: NewDelivery, min_volume: float) -> Outcome | None:
    """A full copy may amend every time and quantity, but not who had what."""
    if not (removal := delivery.removal) or removal.removed < FEWEST:
        return None
    figures = f"{1 - removal.pairs_left:.0%} of the history's pairs of a user and an item would be gone"
    return Outcome(removal.pairs_left >= min_volume, figures)


@check(NewDelivery, "fail", MIN_USERS, may_last=False)
def lost_users(delivery: NewDelivery, min_users: float) -> Outcome | None:
    """The losses of recent deliveries count too, so that a steady decline is caught."""
    if not (removal := delivery.removal) or removal.removed < FEWEST or removal.users_left == 1:
        return None
    tonight, lately = removal.users_left, 1.0
    for profile in delivery.past[-_DECLINE_DELIVERIES:]:
        # A loss that someone has accepted no longer counts.
        lately = 1.0 if profile.failed else lately * profile.users_left
    figures = f"{1 - tonight:.0%} of the users would lose all their events"
    figures += f", after {1 - lately:.0%} lately" if lately < 1 else ""
    return Outcome(tonight * lately >= min_users, figures)
