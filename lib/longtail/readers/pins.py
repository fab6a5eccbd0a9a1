"""Settings can pin how files are read, so that nothing is left to be worked out."""

from collections.abc import Sequence

from longtail.feedback import Feedback
from longtail.readers.formats.listing import Listing
from longtail.readers.infer.layout import Layout, Wide
from longtail.readers.infer.roles import ROLES
from longtail.readers.settings import InputSettings

_BY_POSITION = {"presence": "-", "events": "event", "likes": "liked", "counts": "count", "ratings": "rating"}


def pinned_settings(
    layouts: Sequence[Layout], feedback: Feedback, stated: InputSettings
) -> dict[str, object]:
    """Return the `input.` settings. They hold for every file, so those that files differ in are left out."""
    first, *others = (_of_layout(layout, stated) for layout in layouts)
    pins = {name: value for name, value in first.items() if all(own.get(name) == value for own in others)}
    pins["feedback"] = feedback.kind
    if feedback.explicit and feedback.low < feedback.high:
        pins["scale"] = [feedback.low, feedback.high]
    if feedback.unrated:
        pins["unrated"] = list(feedback.unrated)
    return pins | stated.model_dump(mode="json", exclude_defaults=True)


def _of_layout(layout: Layout, stated: InputSettings) -> dict[str, object]:
    header = layout.table.header
    if isinstance(layout, Wide):
        shape = "users_by_items" if layout.users_in_rows else "items_by_users"
        return {"layout": shape, "header": any(header), "row_labels": layout.row_labels}
    if isinstance(layout.table, Listing):
        shape = "user_lists" if "user" in layout.roles else "baskets"
        return {"layout": shape, "header": layout.table.skip > 0}
    pins: dict[str, object] = {}
    if not any(header):
        value = _BY_POSITION.get(layout.rule.meaning, "value")
        by_column = {column: value if role == "value" else role for role, column in layout.roles.items()}
        pins["columns"] = [by_column.get(column, "-") for column in range(len(header))]
    elif not stated.columns:
        # A role that is pinned to none cannot go to a column that the export gains later.
        absent = dict.fromkeys(("user", "value", "time", "order"), "none")
        names = absent | {role: header[column] for role, column in layout.roles.items()}
        pins |= {f"{role}_column": names[role] for role in ROLES if role in names}
    if layout.time_patterns:
        pins["time_format"] = layout.time_patterns[0]
    if layout.clock_digits:
        pins["clock_digits"] = layout.clock_digits
    if "order" in layout.roles:
        pins["order_ids"] = "reused" if layout.reuses_order_ids else "unique"
    if layout.item_separator:
        pins["item_separator"] = layout.item_separator
    return pins
