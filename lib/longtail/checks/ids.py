"""Deliveries whose ids no longer mean what they meant."""

from statistics import median

from longtail.checks.check import FEWEST, Outcome, check, not_made
from longtail.checks.subjects import NewDelivery

_BEYOND_CHANCE = 1e-4
_LOYAL_SHARE = 0.3
_LASTING_SHARE = 0.8
"""Users or items are only missed in a feed where so many of them are usually known."""
_MIN_KNOWN = 0.05
"""Ids have changed if the known users or items fall under this share of the usual."""
_MAX_SWAPPED = 0.2
"""So many more of the pairs, as a share, may be known with user and item exchanged."""


@check(NewDelivery, "fail")
def swapped_ids(delivery: NewDelivery) -> Outcome:
    """Users and items may be numbered alike, so the exchange must beat both the given order and chance."""
    now = delivery.profile
    if now.known_pairs is None or now.swapped_pairs is None:
        return not_made("there is no live run")
    # Where users and items are named apart, chance explains nothing, and a few rows are proof enough.
    if now.users < FEWEST / 2 and now.swapped_by_chance**now.users > _BEYOND_CHANCE:
        return not_made("there are too few users")
    figures = (
        f"{now.known_pairs:.0%} of its pairs name a known user and item, "
        f"and {now.swapped_pairs:.0%} would with the two columns exchanged"
    )
    return Outcome(now.swapped_pairs - max(now.known_pairs, now.swapped_by_chance) <= _MAX_SWAPPED, figures)


@check(NewDelivery, "fail")
def changed_user_ids(delivery: NewDelivery) -> Outcome:
    """A campaign lowers the share of known users, and a quiet day their number. Other ids lower both."""
    now = delivery.profile
    past = [
        ((profile.users - profile.new_users) * profile.scale, 1 - profile.new_users / profile.users)
        for profile in delivery.past
        if profile.new_users is not None and profile.users
    ]
    if now.new_users is None or not past:
        return not_made("no earlier delivery of the feed was compared with a live run")
    usual_count, usual_share = median(count for count, _ in past), median(share for _, share in past)
    expected = min(usual_count, usual_share * now.users * now.scale)
    if usual_share < _LOYAL_SHARE or expected < FEWEST / 2:
        return not_made("too few of the feed's users come back")
    known = (now.users - now.new_users) * now.scale
    figures = f"{known:,.0f} of its users are known, where {expected:,.0f} were to be expected"
    return Outcome(known >= _MIN_KNOWN * expected, figures)


@check(NewDelivery, "fail")
def changed_item_ids(delivery: NewDelivery) -> Outcome:
    now = delivery.profile
    past = [profile.known_items for profile in delivery.past if profile.known_items is not None]
    if now.known_items is None or not past or now.rows < FEWEST:
        return not_made("there are too few rows, or no earlier delivery was compared with a live run")
    if (usual := median(past)) < _LASTING_SHARE:
        return not_made("the feed's items are short-lived")
    figures = f"{now.known_items:.0%} of rows name a known item, against a usual {usual:.0%}"
    return Outcome(now.known_items >= _MIN_KNOWN * usual, figures)
