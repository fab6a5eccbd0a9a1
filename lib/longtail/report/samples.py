"""Real lists with their titles: all those of a few users, and a few of each other list."""

from dataclasses import dataclass
from itertools import groupby, islice

from longtail.outputs.lookup import Lookup, Row
from longtail.outputs.output import Output, outputs_of

_USERS, _OTHER_LISTS, _ITEMS, _REASONS = 3, 2, 10, 1
_TITLE_CHARACTERS = 120
_ROWS_READ, _ITEMS_TRIED = 1000, 10


@dataclass(frozen=True)
class SampleUser:
    user_id: str
    rating_count: int
    history: list[Row]
    """title and value"""
    lists: dict[str, list[Row]]
    """The rows of each list by user, with a title, and with `because` as titles."""


@dataclass(frozen=True)
class SampleList:
    name: str
    owner: str
    """The title of the item or the name of the segment whose list it is, if it has a key."""
    rows: list[Row]


def short_title(lookup: Lookup, item_id: str) -> str:
    text = lookup.title(item_id)
    return text if len(text) <= _TITLE_CHARACTERS else f"{text[: _TITLE_CHARACTERS - 1]}…"


def shown_users(lookup: Lookup) -> list[str]:
    """Return the only users that a report names. Erased ones are never among them."""
    return lookup.sample_users(_USERS)


def sample_users(lookup: Lookup) -> list[SampleUser]:
    outputs = [output for output in outputs_of(lookup.run) if output.key == ("user_id",)]
    return [
        SampleUser(
            user_id,
            len(lookup.user(user_id).rows.values),
            [row | {"title": short_title(lookup, row["item_id"])} for row in lookup.history(user_id, _ITEMS)],
            {own.name: _titled(lookup, own, lookup.recommendations(user_id, own) or []) for own in outputs},
        )
        for user_id in shown_users(lookup)
    ]


def other_lists(lookup: Lookup) -> list[SampleList]:
    """Return lists of items that are no user's own. Lists of users have no titles to show."""
    return [
        SampleList(output.name, owner, _titled(lookup, output, rows))
        for output in outputs_of(lookup.run)
        if "user_id" not in output.column_names
        for owner, rows in _some_lists(lookup, output)
    ]


def _some_lists(lookup: Lookup, output: Output) -> list[tuple[str, list[Row]]]:
    if output.key == ("item_id",):
        found = (lookup.of_item(int(item), output) for item in lookup.ratings.by_popularity[:_ITEMS_TRIED])
        lists = ((short_title(lookup, rows[0]["item_id"]), rows) for rows in found if rows)
    else:
        groups = groupby(
            lookup.first_rows(output, _ROWS_READ), lambda row: [row[name] for name in output.key]
        )
        lists = ((", ".join(key), list(rows)) for key, rows in groups)
    return list(islice(lists, _OTHER_LISTS))


def _titled(lookup: Lookup, output: Output, rows: list[Row]) -> list[Row]:
    return [
        row
        | {
            "title": short_title(lookup, row[output.entry]),
            "because": [short_title(lookup, item) for item in row.get("because", [])[:_REASONS]],
        }
        for row in rows[:_ITEMS]
    ]
