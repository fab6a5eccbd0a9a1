"""Deliveries whose rows were damaged on their way: multiplied, or with a column lost or stuck."""

from statistics import median

from longtail.checks.check import FEWEST, Limit, Outcome, check, not_made
from longtail.checks.subjects import NewDelivery

_FEWEST_DISTINCT_ROWS = 10
_FEWEST_USERS = 5
"""One customer may well give every film five stars, or order a dozen of everything."""

MAX_COPIED = Limit("max_copied", 0.95, "The largest share of a delivery's rows that may all come k times.")
MIN_TIMED = Limit("min_timed", 0.5, "The least share of rows with a time, as a share of the feed's usual.")
MAX_SAME = Limit("max_same", 0.99, "The largest share of rows with one value or one item, where they varied.")


@check(NewDelivery, "fail", MAX_COPIED)
def copied_rows(delivery: NewDelivery, max_copied: float) -> Outcome:
    """Real repeats come once, twice or three times. A bad join or a retry multiplies every row alike."""
    copies = delivery.profile.copies
    if not copies or copies.distinct_rows < _FEWEST_DISTINCT_ROWS:
        return not_made("there are too few distinct rows")
    if copies.times == 1:
        return Outcome(True, "most rows come once")
    figures = f"{copies.share:.0%} of its distinct rows come {copies.times} times, or a multiple of that"
    return Outcome(copies.share <= max_copied, figures)


@check(NewDelivery, "fail", MIN_TIMED)
def lost_times(delivery: NewDelivery, min_timed: float) -> Outcome:
    past = [profile.timed for profile in delivery.past if profile.rows]
    if not past or delivery.profile.rows < FEWEST:
        return not_made("there are too few rows, or the feed has no past")
    timed, usual = delivery.profile.timed, median(past)
    return Outcome(
        timed >= min_timed * usual, f"{timed:.0%} of rows have a time, against a usual {usual:.0%}"
    )


@check(NewDelivery, "fail", MAX_SAME)
def stuck_values(delivery: NewDelivery, max_same: float) -> Outcome:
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
            if now.commonest_share > max_same:
                return Outcome(False, figures)
            outcome = Outcome(True, figures)
    return outcome


@check(NewDelivery, "fail", MAX_SAME)
def stuck_item(delivery: NewDelivery, max_same: float) -> Outcome:
    now = delivery.profile
    shares = [
        profile.top_item_rows / profile.rows
        for profile in delivery.nearest_past
        if profile.rows >= FEWEST and profile.top_item_rows
    ]
    if not (shares and _would_vary(now.rows, shares)):
        return not_made("there are too few rows, or no earlier delivery to compare with")
    share = now.top_item_rows / now.rows
    return Outcome(share <= max_same, f"{share:.0%} of rows name one item, against at most {max(shares):.0%}")


def _would_vary(rows: int, commonest_shares: list[float]) -> bool:
    """Return whether even the most uniform recent delivery would have many other values in so many rows."""
    other_share = 1 - max(commonest_shares)
    return other_share > 0.1 and other_share * rows >= FEWEST / 2
