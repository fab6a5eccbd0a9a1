"""Which column holds the user."""

from collections import Counter

from longtail.readers.infer import names
from longtail.readers.infer.casting import Casting, best
from longtail.readers.infer.doubts import Doubt
from longtail.readers.infer.numbers import MISSING
from longtail.readers.infer.shapes import ENOUGH_ROWS, HANDFUL, distinct, paired

GUESTS = ("", "NULL", "\\N", "__HIVE_DEFAULT_PARTITION__")
_PLACEHOLDERS = {*MISSING, "0", "0.0", "-1", "guest", "anonymous", "undefined", "nil"}


def choose_user(cast: Casting) -> None:
    """Users are many, an id is finer than a name, and a user outlives an order."""
    if "user" in cast.roles or not (ranks := cast.proposed(names.USER) or cast.proposed(names.SESSION)):
        return
    sample, rivals = cast.sample, [column for rank in ranks for column in rank]
    order = cast.roles.get("order", next(iter(cast.named(names.ORDER_ID)), None))

    def outlives(rival: int, column: int) -> bool:
        if not sample.distinct(column) == sample.distinct(order) > sample.distinct(rival) > HANDFUL:
            return False
        # Two accounts may share an address, so it takes many shared ones to show that an id does not last.
        plainly = sample.distinct(rival) <= 0.9 * sample.distinct(column)
        lasting = cast.is_named(rival, names.LASTING_USER) or (plainly and cast.is_named(rival, names.EMAIL))
        one_each = distinct(paired(sample.codes(column), sample.codes(rival))) == sample.distinct(column)
        return lasting and one_each and sample.filled(rival) >= 0.95 * sample.filled(column)

    def beats(rival: int, column: int) -> bool:
        count, rivals_count = sample.distinct(column), sample.distinct(rival)
        is_few = 0 < count <= HANDFUL < rivals_count and (count == 1 or 10 * count < rivals_count)
        return (
            is_few or (cast.holds_names(column) and sample.is_finer(rival, column)) or outlives(rival, column)
        )

    cast.give("user", best(ranks, lambda column: not any(beats(rival, column) for rival in rivals)))
    user = cast.roles["user"]
    if user is None or sample.filled(user) or sample.rows < ENOUGH_ROWS or cast.settings.session_column:
        return
    if stand_ins := cast.named((*names.USER, *names.SESSION), lambda column: sample.filled(column) > 0):
        cause = f"the user column {cast.label(user)} is empty"
        cast.ask(cause, "user", [*stand_ins, user], "input.session_column")


def likely_users(cast: Casting) -> list[int]:
    sample = cast.sample
    return [
        column
        for column in cast.free()
        if cast.may_hold_ids(column)
        and HANDFUL < sample.distinct(column) < sample.filled(column)
        and not cast.is_named(column, *names.ITEM)
        and not cast.describes(column, "item")
        and not sample.determines(column, cast.roles.get("item"))
        and (sample.share(column, r"\d") < 0.5 or cast.describes(column, "order"))
    ]


def ask_about_customers(cast: Casting) -> None:
    """Any column that each order has one value of may be its customer."""
    sample, order, likely = cast.sample, cast.roles["order"], likely_users(cast)
    of_orders = [c for c in cast.free() if sample.distinct(c) > 1 and not sample.varies_within(c, order)]
    cast.roles["user"] = None
    if likely or any(not cast.is_named(column, names.MEASURE, names.ROW_NUMBER) for column in of_orders):
        # A user outlives an order, so an id that is new on each order is advised last.
        lasting = [column for column in likely if sample.distinct(column) != sample.distinct(order)][:3]
        choices = dict.fromkeys([*lasting, None, *likely[:3]])
        cause = f"found no user column among {names.listed(cast.header)}"
        cast.ask(cause, "user", list(choices), "input.user_column=NAME")


def doubt_user(cast: Casting, user: int) -> None:
    sample = cast.sample
    is_constant = sample.distinct(user) == 1 and sample.filled(user) == sample.rows >= ENOUGH_ROWS
    if is_constant and (likely := likely_users(cast)):
        cast.ask(f"the user column {cast.label(user)} has only one value", "user", [*likely[:3], user])
    others = cast.named(names.OTHER_ID, lambda column: not sample.varies_within(column, user))
    if others and cast.is_named(user, names.SESSION_ID):
        cause = f"the user may be in {names.listed([cast.header[column] for column in others])}"
        cast.ask(cause, "user", [*others, user])


def doubt_placeholder(cast: Casting) -> None:
    """One giant user who is called `0` or `guest` is most likely all the guests."""
    if (user := cast.roles.get("user")) is None or cast.settings.guests is not None:
        return
    users = cast.sample.columns[user]
    if len(counts := Counter(cell for cell in users if cell not in (*GUESTS, "(not set)"))) > 1:
        (top, most), (_, second) = counts.most_common(2)
        if top.lower() in _PLACEHOLDERS and most > max(4 * second, 20):
            cause = f"the user {top!r} has {most / len(users):.0%} of the rows"
            cast.doubts.append(Doubt(cause, [{"guests": top}], "input.guests=NULL if these are no guests"))
