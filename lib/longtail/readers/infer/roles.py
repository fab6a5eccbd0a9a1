"""These functions decide which column of a long file holds the user, the item, the value and so on."""

import re
from collections.abc import Sequence
from dataclasses import replace

from longtail.errors import InputError
from longtail.readers.formats.table import SAMPLE_ROWS, Row
from longtail.readers.infer import item_column, names, order_column, time_columns, user_column, value_columns
from longtail.readers.infer.casting import Casting, Roles
from longtail.readers.infer.doubts import Doubt, Doubts
from longtail.readers.infer.numbers import filled, is_numeric
from longtail.readers.infer.shapes import ENOUGH_ROWS, Sample
from longtail.readers.infer.times import looks_like_times
from longtail.readers.infer.values import are_events
from longtail.readers.reading import Reading
from longtail.readers.settings import InputSettings

ROLES = (
    *("user", "item", "value", "time", "quantity", "order", "event_id", "title", "session"),
    *("clock", "price", "total"),
)
"""Each role has a setting, `input.ROLE_column`."""

_MATRIX_CELL = re.compile(r"[.?]?|-?\d[.,][1-9]\d?")
_ITEM_LIKE = r"B0[0-9A-Z]{8}|\d{9}X|97[89]\d{10}|(?i:(item|sku|prod|product|movie)[-_]?\d+)"
_USER_LIKE = r"A[0-9A-Z]{11,}|\S+@\S+|(?i:(u|user|cust|customer)[-_]?\d+)"
_NAME_THEM = "input.columns to each column's role in turn, such as user,item,rating"


def is_ratings_header(row: Row, settings: InputSettings) -> bool:
    if settings.columns and [names.plain(cell) for cell in row] == list(map(names.plain, settings.columns)):
        return True
    chosen = {names.plain(name) for name in (settings.user_column, settings.item_column) if name}
    ids = (names.USER + names.SESSION, names.ITEM + names.ITEM_NAME, ("orderid",))
    roles = (*ids, names.VALUE, (*names.TIME, "date|time"))
    found = sum(names.has_named(row, *patterns) for patterns in roles)
    return found + len(chosen & set(map(names.plain, row))) >= 2 and not "".join(row[2:3]).isdigit()


def find_roles(
    header: Sequence[str], sample: Sample, settings: InputSettings, kept: Reading | None
) -> Casting:
    """Return the names in force, their roles, and what is in doubt."""
    if settings.columns:
        cast = _as_told(header, sample, settings)
    elif any(header):
        cast = _by_name(header, sample, settings, kept)
    else:
        cast = _by_position(Casting(header, sample, settings))
    if any(cast.header):
        # The answer about a missing id comes first, since it may settle the other doubts.
        others, cast.doubts = cast.doubts, Doubts()
        _ask_about_ids(cast)
        cast.doubts += others
    if "item" in cast.roles and "user" in cast.roles:
        user_column.doubt_placeholder(cast)
        value_columns.ask_about_values(cast)
    value_columns.choose_rating_of_event(cast)
    return cast


def _ask_about_ids(cast: Casting) -> None:
    """Ask about a user, an item or an order that no name proposes. Orders alone are guests' orders."""
    if "user" not in cast.roles and "item" in cast.roles and cast.roles.get("order") is not None:
        user_column.ask_about_customers(cast)
    elif missing := [role for role in ("user", "item") if role not in cast.roles]:
        told = " and ".join(f"input.{role}_column=NAME" for role in missing)
        likely = (
            user_column.likely_users(cast)
            if missing == ["user"]
            else item_column.likely_items(cast) or item_column.likely_titles(cast)
        )
        cast.ask(
            f"found no {' column and no '.join(missing)} column among {names.listed(cast.header)}",
            missing[0],
            likely if len(missing) == len(likely) == 1 else [],
            f"{told}, or input.layout=users_by_items if each item has a column",
        )
    elif (user := cast.roles["user"]) is not None:
        if not (cast.settings.user_column or cast.settings.session_column):
            user_column.doubt_user(cast, user)
        if "order" not in cast.roles:
            order_column.ask_about_orders(cast, user)


def _by_name(
    header: Sequence[str], sample: Sample, settings: InputSettings, kept: Reading | None = None
) -> Casting:
    roles: Roles = {}
    for role in ROLES:
        if name := getattr(settings, f"{role}_column"):
            roles[role] = None if name == "none" else names.position(header, name, f"input.{role}_column")
    if len(taken := [index for index in roles.values() if index is not None]) > len(set(taken)):
        raise InputError("two settings such as input.user_column and input.item_column name one column")
    if roles.get("item", 0) is None:
        raise InputError("input.item_column cannot be none: every event has an item")
    cast = Casting(header, sample, settings, roles)
    if kept:
        _follow(cast, kept)
    # Each step leaves alone a role that is given, and uses the roles that the steps before it found.
    user_column.choose_user(cast)
    value_columns.choose_value(cast)
    time_columns.choose_time(cast)
    order_column.choose_order(cast)
    item_column.choose_item(cast)
    item_column.choose_title(cast)
    value_columns.choose_amounts(cast)
    time_columns.complete_time(cast)
    return cast


def _follow(cast: Casting, kept: Reading) -> None:
    """Give the open roles their kept columns. A setting that takes such a column opens all of them again."""
    header = list(cast.header)
    open_roles = {role: name for role, name in kept.roles.items() if role not in cast.roles}
    columns = {role: header.index(name) if name in header else None for role, name in open_roles.items()}
    if not (set(columns.values()) - {None}) & set(cast.roles.values()):
        cast.roles |= columns
        cast.ignored = [column for column, name in enumerate(header) if name in kept.ignored]


def _as_told(header: Sequence[str], sample: Sample, settings: InputSettings) -> Casting:
    told = list(settings.columns)
    if len(told) == len(header) - 1 and any(header) and names.is_named(header[0], names.ROW_NUMBER):
        told.insert(0, "-")
    fits = len(told) == len(header)
    # What the user states is believed, so too few rows are shown for any shape to overrule it.
    glimpse = [column[:2] for column in sample.columns] if fits else [[] for _ in told]
    stated = _by_name(told, Sample(glimpse), settings)
    stated.doubts.refuse()
    wanted, cast = stated.roles, Casting(header, sample, settings)
    in_header = set(map(names.plain, settings.columns)) <= set(map(names.plain, header))
    if in_header and not {"user", "item"} <= wanted.keys():
        positions = (names.position(header, name, "input.columns") for name in settings.columns)
        return replace(cast, roles=dict(zip(ROLES[:4], positions, strict=False)))
    own, doubts = Roles(), Doubts()
    with doubts.noting():
        named = _by_name(header, sample, settings)
        own, doubts = named.roles, named.doubts
    # A file that names its own columns keeps them, so that one setting serves files whose order drifts.
    if not doubts and own.keys() >= {"user", "item", *wanted}:
        if fits and set(own.values()) >= set(wanted.values()):
            own = {role: own[role] for role in wanted}
        vague = (value := own.get("value")) is not None and cast.is_named(value, names.VAGUE_VALUE)
        return replace(cast, header=told if fits and own == wanted and vague else header, roles=own)
    if not fits:
        raise InputError(
            f"has {len(header)} columns, but input.columns names {len(told)}; write - to skip one"
        )
    if any(own.get(role) not in (None, wanted.get(role)) for role in ("user", "item") if role in wanted):
        raise InputError(
            f"its header {names.listed(header)} contradicts input.columns; set input.user_column instead"
        )
    return replace(cast, header=told, roles=wanted)


def _by_position(cast: Casting) -> Casting:
    """Assume user, item, value and time, which is the order of MovieLens and most public sets."""
    sample, width = cast.sample, len(cast.header)
    cells = [column[:SAMPLE_ROWS] for column in sample.columns]
    count = len(cells[0])
    like_matrix = sum(bool(_MATRIX_CELL.fullmatch(c)) for column in cells[:2] for c in column) > 0.1 * count
    row_numbers = count > 5 and cells[0] == [str(number) for number in range(count)]
    dates = any(looks_like_times(column) and not is_numeric(column) for column in cells[:2])
    times = [index for index in range(2, width) if looks_like_times(cells[index])]
    values = [index for index in range(2, width) if index not in times and filled(cells[index])]
    # With words in both columns, nothing tells a first row of ids from a header.
    has_digits = any(character.isdigit() for column in cells for character in column[0])
    if width < 2 or like_matrix or row_numbers or dates or max(len(times), len(values)) > 1 or not has_digits:
        raise Doubt(
            f"has {width} column{'s' * (width > 1)} and no known header",
            [] if like_matrix or not has_digits else _columns_by_shape(cast, skip_first=row_numbers),
            f"{_NAME_THEM}, or input.layout=users_by_items for a matrix, "
            "or input.layout=baskets if each line is an order",
        )
    cast.roles = {"user": 0, "item": 1}
    cast.roles |= dict(zip(["value"], values, strict=False)) | dict(zip(["time"], times, strict=False))
    fault = "looks like stars" if item_column.looks_like_stars(cast, 1) else item_column.item_fault(cast, 1)
    if fault and fault not in (item_column.FEW, item_column.COUNTER):
        raise Doubt(f"the item column, column 2, {fault}", _columns_by_shape(cast), _NAME_THEM)
    if sample.rows >= ENOUGH_ROWS and _is_swapped(sample, 0, 1):
        cause = f"column 1 looks like items ({cells[0][0]!r}) and column 2 like users ({cells[1][0]!r})"
        raise Doubt(cause, _columns_by_shape(cast))
    return cast


def _is_swapped(sample: Sample, user: int, item: int) -> bool:
    swapped = sample.share(user, _ITEM_LIKE) + sample.share(item, _USER_LIKE)
    return swapped > 0.5 + sample.share(user, _USER_LIKE)


def _columns_by_shape(cast: Casting, skip_first: bool = False) -> list[dict[str, str]]:
    """Return `input.columns` if the shapes show two columns of ids, and name or rule out every other one."""
    sample = cast.sample
    told = ["-" if column < skip_first else _shape_of(cast, column) for column in range(len(cast.header))]
    ids = [column for column, name in enumerate(told) if name == "id"]
    if len(ids) < 2:
        return []
    pair = ids[0], max(ids[1:], key=sample.distinct)
    user, item = reversed(pair) if _is_swapped(sample, *pair) else pair
    told[user], told[item] = "user", "item"
    # Each item has one category, one name and one price.
    for column, name in enumerate(told):
        is_varied = name == "id" or (name == "value" and sample.share(column, "1") < 0.8)
        if is_varied and sample.determines(item, column):
            told[column] = "-"
    if "id" in told or told.count("timestamp") > 1 or told.count("value") > 1:
        return []
    if "value" in told:
        column = told.index("value")
        told[column] = "quantity" if "event" in told or sample.crowds_low(column) else "rating"
    return [{"columns": ",".join(told)}]


def _shape_of(cast: Casting, column: int) -> str:
    sample, cells = cast.sample, cast.sample.cells(column)
    if are_events(cells, cast.settings):
        return "event"
    if not cells or (sample.distinct(column) == 1 and sample.rows >= ENOUGH_ROWS):
        return "-"
    if looks_like_times(cells) and (column > 1 or not is_numeric(cells)):
        return "timestamp"
    return "value" if column > 0 and sample.share(column, r"-?\d|10|-?\d+[.,]\d+") > 0.95 else "id"
