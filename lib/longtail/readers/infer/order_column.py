"""Which column holds the order, and whether its ids can be taken as they are."""

import numpy as np

from longtail.readers.infer import names
from longtail.readers.infer.casting import Casting
from longtail.readers.infer.shapes import ENOUGH_ROWS, agreement, distinct, encoded, paired


def choose_order(cast: Casting) -> None:
    """An order has several lines. An id that is new on every row is the order's only for want of another."""
    sample, user = cast.sample, cast.roles.get("user")

    def groups_rows(column: int) -> bool:
        pairs = paired(sample.codes(column), sample.codes(user))
        return distinct(pairs[sample.codes(column) >= 0]) < sample.filled(column)

    def fits(column: int) -> bool:
        if cast.is_named(column, *names.ORDER_ID) or cast.header[column] in cast.settings.columns:
            return not cast.is_named(column, "name")
        if sample.share(column, "#.*") == 1:
            return True
        return not cast.is_named(column, "name") and cast.may_hold_ids(column) and groups_rows(column)

    columns = cast.named(names.ORDER, fits)
    columns.sort(key=lambda column: (not groups_rows(column), sample.varies_within(user, column)))
    cast.give("order", columns[:1])


def reuses_order_ids(cast: Casting, order: int) -> bool:
    """An order has one user and one day. An id that has several is a customer's or a till's count."""
    sample, user, time = cast.sample, cast.roles.get("user"), cast.roles.get("time")
    # A count that starts again shows its start, or its numbers come back further down the file.
    codes, shows_start = sample.codes(order), "1" in (cell.lstrip("0") for cell in sample.columns[order])
    if not shows_start and (np.diff(codes[codes >= 0]) != 0).sum() < 1.5 * distinct(codes):
        return False
    if sample.varies_within(user, order):
        return True
    if time is None or sample.share(time, r"\d+([-/.])\d+\1\d+\b.*|\d{4}-\d\d-\d\dT.*") < 0.9:
        return False
    days = encoded([cell.replace("T", " ").partition(" ")[0] for cell in sample.columns[time]])
    if distinct(days) == 1:
        # One day cannot show whether a count starts again tomorrow, but it shows that it started today.
        return shows_start
    same_day = agreement(codes, days)
    return not sample.determines(order, user) and same_day is not None and same_day < 0.6


def ask_about_orders(cast: Casting, user: int) -> None:
    """In a log of sales, an id that has one user and one time on all its rows looks like an order's."""
    sample, time = cast.sample, cast.roles.get("time")
    used = [column for column in cast.roles.values() if column is not None]
    if sample.rows < ENOUGH_ROWS or not any(cast.is_named(c, names.QUANTITY, *names.PRICE) for c in used):
        return
    for column in cast.free():
        is_other_id = cast.may_hold_ids(column) and not cast.is_named(column, *names.SESSION, *names.USER)
        if is_other_id and sample.is_finer(column, user) and not sample.varies_within(time, column):
            cast.ask(f"the column {cast.label(column)} may hold orders", "order", [column, None])
