"""Floods of new accounts that do not behave as people do. A flood by itself may be a campaign."""

from statistics import median

from longtail.checks.check import FEWEST, Outcome, check, not_made
from longtail.checks.subjects import NewDelivery

_FLOOD = 3 * FEWEST
"""Fewer accounts than this are no flood."""
_EVEN = 0.8
_MIN_POPULARITY_FIT = 0.33
"""People follow what is popular at least so closely, as a share of the usual."""
_MAX_LONE_SHARE = 0.8
"""At most this share of an item's users may be new and touch nothing else."""


@check(NewDelivery, "fail")
def random_accounts(delivery: NewDelivery) -> Outcome:
    """People favour some items, whether the usual ones or others. A script draws them evenly."""
    now, past = delivery.profile, delivery.nearest_past
    if not (now.newcomers and now.new_users and (fit := now.newcomers.popularity_fit)):
        return not_made("it has too few new users, or all items are equally popular")
    usual_fit = median([profile.popularity_fit.mean for profile in past if profile.popularity_fit] or [1])
    is_flood = now.new_users >= _FLOOD and now.new_users * now.scale > 3 * _usual_new_users(delivery)
    is_random = fit.mean < _MIN_POPULARITY_FIT * usual_fit and now.newcomers.evenness > _EVEN
    figures = (
        f"{now.new_users * now.scale:,.0f} users are new, and they follow what is popular by "
        f"{fit.mean:.2f}, where 0 is a random draw and {usual_fit:.2f} is usual"
    )
    return Outcome(not (is_flood and is_random), figures)


@check(NewDelivery, "fail")
def pushed_item(delivery: NewDelivery) -> Outcome:
    """A launch or a gift also reaches known customers, and people who go on to other items."""
    profile = delivery.profile
    if not (now := profile.newcomers):
        return not_made("there is no live run")
    lately = max(
        (earlier.newcomers.lone for earlier in delivery.nearest_past if earlier.newcomers), default=0
    )
    # A campaign's visitors may each touch one item too, but not all the same one.
    extra_users = (profile.new_users or 0) - _usual_new_users(delivery) / profile.scale
    is_flood = now.lone >= max(_FLOOD, 3 * lately, extra_users / 2)
    figures = (
        f"{now.lone:,} new users touch one item and nothing else, against at most {lately:,} lately; "
        f"{now.others_on_lone_item:,} other users touch it"
    )
    return Outcome(
        not (is_flood and now.lone > _MAX_LONE_SHARE * (now.lone + now.others_on_lone_item)), figures
    )


def _usual_new_users(delivery: NewDelivery) -> float:
    past = [profile for profile in delivery.nearest_past if profile.new_users is not None]
    return median([(profile.new_users or 0) * profile.scale for profile in past] or [0])
