"""What is unusual in a delivery, but happens to any business. By default these only warn."""

from collections.abc import Callable
from statistics import median_low

from longtail.checks.check import FEWEST, Limit, Outcome, check, not_made
from longtail.checks.subjects import NewDelivery
from longtail.history.profile import Profile

_NO_PAST = "the feed has too short a past"
_MIN_EVENT_SHARE = 0.01
"""An event name that comes or goes is reported if it has this share of the rows."""

MIN_NEW_VOLUME = Limit(
    "min_new_volume", 0.2, "The least number of new rows in a delivery, as a share of its feed's usual."
)
MAX_SURGE = Limit(
    "max_surge", 3, "How many times its recent peak a count of rows, users or new items may reach.", None
)


@check(NewDelivery, "warn", MIN_NEW_VOLUME, MAX_SURGE)
def volume(delivery: NewDelivery, min_new_volume: float, max_surge: float) -> Outcome:
    # A feed's first delivery may hold years.
    past = [profile.new_rows for profile in delivery.past[1:] if profile.new_rows]
    if not past:
        return not_made(_NO_PAST)
    if delivery.is_correction:
        return not_made("a correction may have any number of new rows")
    rows, usual = delivery.profile.new_rows or 0, median_low(past)
    # A feed that has had a quiet day may have another.
    is_low = rows < min(min_new_volume * usual, min(past) / 2) and usual >= FEWEST
    is_high = rows > max_surge * max(*past, FEWEST)
    return Outcome(not (is_low or is_high), f"{rows:,} new rows against a usual {usual:,}")


@check(NewDelivery, "warn", MAX_SURGE)
def new_users(delivery: NewDelivery, max_surge: float) -> Outcome:
    return _surge(delivery, max_surge, "users are new", lambda profile: profile.new_users)


@check(NewDelivery, "warn", MAX_SURGE)
def new_items(delivery: NewDelivery, max_surge: float) -> Outcome:
    def rows(profile: Profile) -> float | None:
        return None if profile.known_items is None else (1 - profile.known_items) * profile.rows

    return _surge(delivery, max_surge, "rows name a new item", rows)


@check(NewDelivery, "warn", MAX_SURGE)
def top_item(delivery: NewDelivery, max_surge: float) -> Outcome:
    return _surge(delivery, max_surge, "users touch one item", lambda profile: profile.top_item_users)


@check(NewDelivery, "warn", MAX_SURGE)
def top_user(delivery: NewDelivery, max_surge: float) -> Outcome:
    # The sample holds all the rows of a user, so this count needs no scaling.
    return _surge(
        delivery, max_surge, "rows come from one user", lambda profile: profile.top_user_rows / profile.scale
    )


@check(NewDelivery, "warn", MAX_SURGE)
def guests(delivery: NewDelivery, max_surge: float) -> Outcome:
    return _surge(delivery, max_surge, "rows have no user", lambda profile: profile.guests * profile.rows)


@check(NewDelivery, "warn")
def event_names(delivery: NewDelivery) -> Outcome:
    def common(profile: Profile) -> set[str]:
        least = max(_MIN_EVENT_SHARE * profile.rows, FEWEST)
        return {name for name, values in profile.events.items() if name and values.rows >= least}

    now, past = delivery.profile, [profile for profile in delivery.past if profile.events]
    if not past or now.rows < FEWEST:
        return not_made(_NO_PAST)
    new = common(now) - {name for profile in past for name in profile.events}
    gone = set.intersection(*map(common, past)) - set(now.events)
    changes = [f"{name} is new" for name in sorted(new)] + [f"{name} is missing" for name in sorted(gone)]
    return Outcome(not changes, ", ".join(changes) or "it has the usual event names")


def _surge(
    delivery: NewDelivery, max_surge: float, what: str, count: Callable[[Profile], float | None]
) -> Outcome:
    def scaled(profile: Profile) -> float | None:
        return None if (sampled := count(profile)) is None or not profile.rows else sampled * profile.scale

    now = scaled(delivery.profile)
    past = [earlier for earlier in map(scaled, delivery.past[1:]) if earlier is not None]
    if now is None or not past:
        return not_made(_NO_PAST)
    figures = f"{now:,.0f} {what}, against at most {max(past):,.0f} lately"
    return Outcome(now < FEWEST or now <= max_surge * max(past), figures)
