"""Which columns hold the user, the item and the order.

The column with the best name gets a role, unless its data contradicts that and a rival's does not.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import pyarrow as pa

from longtail.readers.infer import names
from longtail.readers.infer.casting import Casting
from longtail.readers.infer.doubts import Doubt
from longtail.readers.infer.numbers import MISSING, parse_numbers
from longtail.readers.infer.shapes import (
    ENOUGH_ROWS,
    HANDFUL,
    Codes,
    agreement,
    counts_within,
    distinct,
    encoded,
    paired,
    recurrence,
)
from longtail.readers.infer.times import looks_like_times
from longtail.readers.infer.values import are_events

GUESTS = ("", "NULL", "\\N", "__HIVE_DEFAULT_PARTITION__")
_PLACEHOLDERS = {*MISSING, "0", "0.0", "-1", "guest", "anonymous", "undefined", "(not set)", "nil"}
_STARS = r"[0-5]([.,][05])?|10|[6-9]"
_PLAINLY_RECURS = 0.15
FEW, COUNTER, EMPTY = "has only a handful of values", "counts the lines of each order", "is empty"


def choose_order(cast: Casting) -> None:
    """An order has several lines. An id that is new on every row is the order's only for want of another."""
    sample = cast.sample

    def groups_rows(column: int) -> bool:
        pairs = paired(sample.codes(column), sample.codes(cast.roles.get("user")))
        return distinct(pairs[sample.codes(column) >= 0]) < sample.filled(column)

    def fits(column: int) -> bool:
        if cast.is_named(column, *names.ORDER[:2]) or cast.header[column] in cast.settings.columns:
            return not cast.is_named(column, "name")
        if sample.share(column, "#.*") == 1:
            return True
        return not cast.is_named(column, "name") and cast.may_hold_ids(column) and groups_rows(column)

    columns = [column for rank in cast.proposed(names.ORDER, fits) for column in rank]
    columns.sort(key=lambda column: (not groups_rows(column), _has_several_users(cast, column)))
    cast.give("order", columns[:1])


def _has_several_users(cast: Casting, order: int) -> bool:
    return cast.sample.varies_within(cast.roles.get("user"), order)


def reuses_order_ids(cast: Casting) -> bool:
    """An order has one user and one day. An id that has several is a customer's or a till's count."""
    sample, order, time = cast.sample, cast.roles.get("order"), cast.roles.get("time")
    if order is None:
        return False
    # A count that starts again shows its start, or its numbers come back further down the file.
    codes, shows_start = sample.codes(order), "1" in (cell.lstrip("0") for cell in sample.columns[order])
    if not shows_start and (np.diff(codes[codes >= 0]) != 0).sum() < 1.5 * distinct(codes):
        return False
    if _has_several_users(cast, order):
        return True
    if time is None or sample.share(time, r"\d+([-/.])\d+\1\d+\b.*|\d{4}-\d\d-\d\dT.*") < 0.9:
        return False
    days = encoded([cell.replace("T", " ").partition(" ")[0] for cell in sample.columns[time]])
    if distinct(days) == 1:
        # One day cannot show whether a count starts again tomorrow, but it shows that it started today.
        return shows_start
    same_day = agreement(codes, days)
    return not sample.determines(order, cast.roles.get("user")) and same_day is not None and same_day < 0.6


def choose_user(cast: Casting) -> None:
    """Users are many, an id is finer than a name, and a user outlives an order."""
    if "user" in cast.roles or not (ranks := cast.proposed(names.USER) or cast.proposed(names.SESSION)):
        return
    sample, rivals = cast.sample, [column for rank in ranks for column in rank]
    orders = [column for rank in cast.proposed(names.ORDER[:2]) for column in rank]
    order = cast.roles.get("order", next(iter(orders), None))

    def outlives(rival: int, column: int) -> bool:
        if not sample.distinct(column) == sample.distinct(order) > sample.distinct(rival) > HANDFUL:
            return False
        # Two accounts may share an address, so it takes many shared ones to show that an id does not last.
        plainly = sample.distinct(rival) <= 0.9 * sample.distinct(column)
        lasting = cast.is_named(rival, names.LASTING_USER) or (plainly and cast.is_named(rival, names.EMAIL))
        one_each = distinct(paired(sample.codes(column), sample.codes(rival))) == sample.distinct(column)
        return lasting and one_each and sample.filled(rival) >= 0.95 * sample.filled(column)

    def is_sound(column: int) -> bool:
        count = sample.distinct(column)
        return not any(
            (
                0 < count <= HANDFUL < sample.distinct(rival)
                and (count == 1 or 10 * count < sample.distinct(rival))
            )
            or (_holds_names(cast, column) and sample.is_finer(rival, column))
            or outlives(rival, column)
            for rival in rivals
        )

    cast.give("user", _best(ranks, is_sound))
    if (user := cast.roles["user"]) is None:
        return
    if not sample.filled(user) and sample.rows >= ENOUGH_ROWS and not cast.settings.session_column:
        stand_ins = [
            c for rank in cast.proposed((*names.USER, *names.SESSION), _is_filled(cast)) for c in rank
        ]
        if stand_ins:
            cause = f"the user column {cast.label(user)} is empty"
            cast.ask(cause, "user", [*stand_ins, user], "input.session_column")


def _is_filled(cast: Casting) -> Callable[[int], bool]:
    return lambda column: cast.sample.filled(column) > 0


def _holds_names(cast: Casting, column: int) -> bool:
    is_called_so = cast.is_named(column, r"(?!user)\w*(?:name|title)")
    return is_called_so or cast.sample.share(column, r".*\w \w.*") > 0.5


def _best(ranks: Sequence[list[int]], is_sound: Callable[[int], bool]) -> list[int]:
    """Return the sound columns of the first rank that has any, or else the first rank."""
    return next(filter(None, (list(filter(is_sound, rank)) for rank in ranks)), ranks[0])


def item_fault(cast: Casting, column: int) -> str:
    """Return what speaks against a column of items: they recur across users and are more than a handful."""
    sample = cast.sample
    if sample.rows >= HANDFUL and are_events(sample.cells(column), cast.settings):
        return "holds the names of events"
    if sample.rows < ENOUGH_ROWS:
        return ""
    if not sample.filled(column):
        return EMPTY
    if not recurrence(sample.codes(column), _owners(cast)):
        return "has another item on every row" if distinct(_owners(cast)) != 1 else ""
    titles = [
        c for c, name in enumerate(cast.header) if c != column and names.is_named(name, *names.ITEM_NAME)
    ]
    if any(sample.determines(column, title) and sample.distinct(title) > 1 for title in titles):
        return ""
    if any(_disagree(cast, column, title) for title in titles):
        return "does not agree with the items' titles"
    if sample.distinct(column) > 1 and sample.share(column, r"\d{1,3}") == 1:
        numbers = parse_numbers(pa.array(sample.columns[column], pa.string()))
        if counts_within(numbers, cast.baskets()):
            return COUNTER
    return FEW if sample.distinct(column) <= HANDFUL else ""


def _owners(cast: Casting) -> Codes:
    user = cast.roles.get("user")
    return cast.sample.codes(user if cast.sample.filled(user) else cast.roles.get("order"))


def _disagree(cast: Casting, item: int, title: int) -> bool:
    """A product may have a title for each variant, and variants may share one, but not both."""
    usual = agreement(cast.sample.codes(item), cast.sample.codes(title))
    return usual is not None and usual < 0.8 and not cast.sample.determines(title, item)


def _is_plainly_item(cast: Casting, column: int) -> bool:
    recurs = recurrence(cast.sample.codes(column), _owners(cast)) >= _PLAINLY_RECURS
    return recurs and cast.sample.distinct(column) > HANDFUL and not item_fault(cast, column)


def choose_item(cast: Casting) -> None:
    if "item" in cast.roles:
        return

    def may_be_items(column: int) -> bool:
        """An id of an unknown kind is the item only if it cannot be the user."""
        is_constant = cast.sample.rows >= ENOUGH_ROWS and cast.sample.distinct(column) == 1
        return "user" in cast.roles and not is_constant and not cast.is_named(column, *names.USER)

    unknown_ids = cast.proposed(names.OTHER_ID, may_be_items)
    # A description stands in for an id only if no column may be one.
    ranks = cast.proposed((*names.ITEM, *names.ITEM_NAME)) or unknown_ids
    if not (ranks := ranks or cast.proposed((names.DESCRIPTION,), lambda column: not _likely_items(cast))):
        return
    sample, plainly_item = cast.sample, cache(lambda column: _is_plainly_item(cast, column))
    # A word such as `title`, `app` or `stock` may mean something else, so it displaces no better name.
    rivals = [c for rank in ranks for c in rank if rank is ranks[0] or cast.is_named(c, *names.SURE_ITEM)]

    def is_sound(column: int) -> bool:
        others = [rival for rival in rivals if rival != column and plainly_item(rival)]
        if column not in rivals or (column not in ranks[0] and not plainly_item(column)):
            return False
        if _holds_names(cast, column) and any(sample.is_finer(rival, column) for rival in others):
            return False
        is_renumbered = all(
            sample.determines(rival, column) and sample.determines(column, rival) for rival in others
        )
        return is_renumbered or not item_fault(cast, column)

    cast.give("item", _best(ranks, is_sound))
    if (item := cast.roles["item"]) is not None:
        _doubt_item(cast, item)


def _doubt_item(cast: Casting, item: int) -> None:
    """Ask about a column that no name proposes, if its shape is that of items and the chosen one's is not."""
    sample, label, fault = cast.sample, cast.label(item), item_fault(cast, item)
    is_guess = not cast.is_named(item, *names.ITEM, *names.ITEM_NAME)
    if is_guess and looks_like_stars(cast, item):
        fault = "looks like stars"
    others = [c for c in cast.free() if cast.may_hold_ids(c)] if fault or _holds_names(cast, item) else []
    others = [
        c for c in others if _is_plainly_item(cast, c) and not sample.determines(cast.roles.get("user"), c)
    ]
    ids = [c for c in others if cast.is_named(c, names.ANY_ID) or sample.share(c, r"\d{1,3}") < 0.5]
    if fault == FEW and sample.distinct(item) > 1 and cast.is_named(item, *names.SURE_ITEM):
        # A file that is sorted by item starts with a handful of them, and a small shop has no more.
        ids = []
    if fault == EMPTY or (is_guess and fault not in ("", FEW, COUNTER)):
        cast.ask(f"the item column, {label}, {fault}", "item", ids, "input.item_column")
    elif fault and ids:
        cast.ask(f"the item column, {label}, {fault}", "item", [*ids, item])
    elif _holds_names(cast, item) and (finer := [c for c in others if sample.is_finer(c, item)]):
        cast.ask(
            f"one name in {label} goes with several ids in {cast.label(finer[0])}", "item", [*finer, item]
        )


def looks_like_stars(cast: Casting, column: int) -> bool:
    """Ids up to 10 are believed if the ratings have a column of their own."""
    value, sample = cast.roles.get("value"), cast.sample
    has_stars = value is not None and sample.share(value, _STARS) > 0.5
    return sample.rows >= ENOUGH_ROWS and sample.share(column, _STARS) > 0.95 and not has_stars


def choose_title(cast: Casting) -> None:
    """A title goes with its item. One that does not is a review's or a page's."""
    item = cast.roles.get("item")

    def fits(column: int) -> bool:
        usual = agreement(cast.sample.codes(item), cast.sample.codes(column))
        if cast.sample.distinct(column) == 1 < cast.sample.distinct(item) and cast.is_named(column, "title"):
            return False
        return usual is None or usual >= 0.5 or cast.sample.determines(column, item)

    for rank in cast.proposed(names.EVENT_TITLE, fits)[:1]:
        cast.give("title", rank[:1])


def ask_about_ids(cast: Casting) -> None:
    """Ask about a user, an item or an order that no name proposes. Orders alone are guests' orders."""
    if "user" not in cast.roles and "item" in cast.roles and cast.roles.get("order") is not None:
        _ask_about_customers(cast)
    elif missing := [role for role in ("user", "item") if role not in cast.roles]:
        told = " and ".join(f"input.{role}_column=NAME" for role in missing)
        likely = _likely_users(cast) if missing == ["user"] else _likely_items(cast) or _likely_titles(cast)
        cast.ask(
            f"found no {' column and no '.join(missing)} column among {names.listed(cast.header)}",
            missing[0],
            likely if len(missing) == len(likely) == 1 else [],
            f"{told}, or input.layout=users_by_items if each item has a column",
        )
    elif (user := cast.roles["user"]) is not None:
        if not _is_told(cast):
            _doubt_user(cast, user)
        if "order" not in cast.roles:
            _ask_about_orders(cast, user)


def _likely_items(cast: Casting) -> list[int]:
    return [column for column in cast.free() if cast.may_hold_ids(column) and _is_plainly_item(cast, column)]


def _likely_titles(cast: Casting) -> list[int]:
    columns = [c for c in cast.free() if _holds_names(cast, c) and _is_plainly_item(cast, c)]
    return [column for column in columns if not looks_like_times(cast.sample.cells(column))]


def _likely_users(cast: Casting) -> list[int]:
    sample = cast.sample
    return [
        column
        for column in cast.free()
        if cast.may_hold_ids(column)
        and HANDFUL < sample.distinct(column) < sample.filled(column)
        and not cast.is_named(column, *names.ITEM, *names.LIKELY_TIME)
        and not sample.determines(cast.roles.get("item"), column)
        and (sample.share(column, r"\d") < 0.5 or sample.determines(cast.roles.get("order"), column))
    ]


def _ask_about_customers(cast: Casting) -> None:
    """Any column that each order has one value of may be its customer."""
    sample, likely = cast.sample, _likely_users(cast)
    of_orders = [
        c for c in cast.free() if sample.distinct(c) > 1 and not sample.varies_within(c, cast.roles["order"])
    ]
    cast.roles["user"] = None
    if likely or any(not cast.is_named(column, names.MEASURE, names.ROW_NUMBER) for column in of_orders):
        cause = f"found no user column among {names.listed(cast.header)}"
        cast.ask(cause, "user", [*likely[:3], None], "input.user_column=NAME")


def _doubt_user(cast: Casting, user: int) -> None:
    sample = cast.sample
    if sample.distinct(user) == 1 and sample.filled(user) == sample.rows >= ENOUGH_ROWS:
        if likely := _likely_users(cast):
            cast.ask(f"the user column {cast.label(user)} has only one value", "user", [*likely[:3], user])
    elif cast.is_named(user, names.SESSION[-1]):
        others = [
            c for c in cast.free() if cast.is_named(c, *names.OTHER_ID) and not sample.varies_within(c, user)
        ]
        if others:
            cause = f"the user may be in {names.listed([cast.header[column] for column in others])}"
            cast.ask(cause, "user", [*others, user])


def _ask_about_orders(cast: Casting, user: int) -> None:
    """In a log of sales, an id that has one user and one time on all its rows looks like an order's."""
    sample, time = cast.sample, cast.roles.get("time")
    used = [column for column in cast.roles.values() if column is not None]
    if sample.rows < ENOUGH_ROWS or not any(cast.is_named(c, names.QUANTITY, *names.PRICE) for c in used):
        return
    for column in cast.free():
        is_other_id = cast.may_hold_ids(column) and not cast.is_named(column, *names.SESSION, *names.USER)
        if is_other_id and sample.is_finer(column, user) and not sample.varies_within(time, column):
            cast.ask(f"the column {cast.label(column)} may hold orders", "order", [column, None])


def _is_told(cast: Casting) -> bool:
    return bool(cast.settings.user_column or cast.settings.session_column)


def doubt_placeholder(cast: Casting) -> None:
    """One giant user who is called `0` or `guest` is most likely all the guests."""
    if (user := cast.roles.get("user")) is None or cast.settings.guests is not None:
        return
    users = cast.sample.columns[user]
    if len(counts := Counter(cell for cell in users if cell not in GUESTS)) > 1:
        (top, most), (_, second) = counts.most_common(2)
        if top.lower() in _PLACEHOLDERS and most > max(4 * second, 20):
            cause = f"the user {top!r} has {most / len(users):.0%} of the rows"
            cast.doubts.append(Doubt(cause, [{"guests": top}], "input.guests=NULL if these are no guests"))
