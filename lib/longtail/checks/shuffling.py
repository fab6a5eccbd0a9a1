"""Deliveries in which the items no longer belong to their users."""

from math import hypot
from statistics import median

from longtail.checks.check import STANDARD_ERRORS, Outcome, check, not_made
from longtail.checks.subjects import NewDelivery

_MIN_PREDICTABILITY = 0.33
"""A delivery that the live model foresees this well, as a share of the usual, is not shuffled."""


@check(NewDelivery, "fail", STANDARD_ERRORS)
def shuffled_items(delivery: NewDelivery, standard_errors: float) -> Outcome:
    """Tastes that shift make the live model less sure. Only a shuffle leaves it no better than chance."""
    profile = delivery.profile
    if not (now := profile.predictability):
        return not_made("too few of its users are known, or the live lists are not personal")
    past = [
        earlier.predictability
        for earlier in delivery.nearest_past
        if earlier.predictability and earlier.predicted == profile.predicted
    ]
    if not past:
        return not_made("no earlier delivery was scored by this model")
    usual = median(earlier.mean for earlier in past)
    error = hypot(now.error, median(earlier.error for earlier in past) / len(past) ** 0.5)
    is_chance = now.mean < min(standard_errors * now.error, _MIN_PREDICTABILITY * usual)
    figures = (
        f"the live model prefers a user's own item to another user's {0.5 + now.mean:.0%} of the time, "
        f"against a usual {0.5 + usual:.0%}"
    )
    return Outcome(not (is_chance and usual > 0 and usual - now.mean > standard_errors * error), figures)
