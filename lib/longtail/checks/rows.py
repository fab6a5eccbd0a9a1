"""Deliveries whose rows were damaged on their way: multiplied, or with a column lost or stuck."""

from statistics import median

from longtail.checks.check import FEWEST, Outcome, check, not_made
from longtail.checks.subjects import NewDelivery

_FEWEST_DISTINCT_ROWS = 10
_FEWEST_USERS = 5
"""One customer may well give every film five stars, or order a dozen of everything."""
_MAX_COPIED = 0.95
"""At most this share of the rows may all come the same number of times."""
_MAX_SAME = 0.99
"""At most this share of the rows may have one value or one item, in a feed where they varied."""
_MIN_TIMED = 0.5
"""The rows with a time must make up this share of the feed's usual."""


@check(NewDelivery, "fail")
def copied_rows(delivery: NewDelivery) -> Outcome:
    """Real repeats come once, twice or three times. A bad join or a retry multiplies every row alike."""
    copies = delivery.profile.copies
    if not copies or copies.distinct_rows < _FEWEST_DISTINCT_ROWS:
        return not_made("there are too few distinct rows")
    if copies.times == 1:
        return Outcome(True, "most rows come once")
    figures = f"{copies.share:.0%} of its distinct rows come {copies.times} times, or a multiple of that"
    return Outcome(copies.share <= _MAX_COPIED, figures)


@check(NewDelivery, "fail")
def lost_times(delivery: NewDelivery) -> Outcome:
    past = [profile.timed for profile in delivery.past if profile.rows]
    if not past or delivery.profile.rows < FEWEST:
        return not_made("there are too few rows, or the feed has no past")
    timed, usual = delivery.profile.timed, median(past)
    return Outcome(
        timed >= _MIN_TIMED * usual, f"{timed:.0%} of rows have a time, against a usual {usual:.0%}"
    )


@check(NewDelivery, "fail")
def stuck_values(delivery: NewDelivery) -> Outcome:
    """Each event name is compared with itself, so that views beside purchases change nothing."""
    outcome = not_made("the values of this feed never varied, or there are too few")
    for name, now in delivery.profile.events.items():
        past = [profile.events[name] for profile in delivery.past if name in profile.events]
        shares = [values.commonest_share for values in past if values.rows >= FEWEST]
        if shares and now.users >= _FEWEST_USERS and _would_vary(now.rows, shares):
            figures = (
                f"{now.commonest_share:.0%} of {name or 'its'} rows have the value {now.commonest:g}, "
                f"and lately no value had over {max(shares):.0%}"
            )
            if now.commonest_share > _MAX_SAME:
                return Outcome(False, figures)
            outcome = Outcome(True, figures)
    return outcome


@check(NewDelivery, "fail")
def stuck_item(delivery: NewDelivery) -> Outcome:
    now = delivery.profile
    shares = [
        profile.top_item_rows / profile.rows
        for profile in delivery.nearest_past
        if profile.rows >= FEWEST and profile.top_item_rows
    ]
    if not (shares and _would_vary(now.rows, shares)):
        return not_made("there are too few rows, or no earlier delivery to compare with")
    share = now.top_item_rows / now.rows
    figures = f"{share:.0%} of rows name one item, against at most {max(shares):.0%}"
    return Outcome(share <= _MAX_SAME, figures)


def _would_vary(rows: int, commonest_shares: list[float]) -> bool:
    """Return whether even the most uniform recent delivery would have many other values in so many rows."""
    other_share = 1 - max(commonest_shares)
    return other_share > 0.1 and other_share * rows >= FEWEST / 2
