"""A list's settings name its kind, and the kind names its class."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from longtail.outputs.settings import ListSettings

KINDS = {
    "for_user": "longtail.outputs.kinds.for_user:ForUser",
    "buy_again": "longtail.outputs.kinds.buy_again:BuyAgain",
    "similar": "longtail.outputs.kinds.similar:Similar",
    "bought_together": "longtail.outputs.kinds.bought_together:BoughtTogether",
    "trending": "longtail.outputs.kinds.trending:Trending",
    "audience": "longtail.outputs.kinds.audience:Audience",
}
_DEFAULT_KIND = "for_user"


def open_list(name: str, settings: ListSettings) -> Any:
    """Return the `ListKind` that these settings describe."""
    return resolve_name(KINDS[settings.kind])(name, settings)


def settings_class(kind: str) -> type[ListSettings]:
    settings: type[ListSettings] = resolve_name(KINDS[kind]).Settings
    return settings


def parse_settings(table: object) -> ListSettings:
    """Validate one list's table of settings against the class of its kind."""
    if isinstance(table, ListSettings):
        return table
    if not isinstance(table, Mapping):
        raise ValueError("expected a table of settings")
    kind = str(table.get("kind") or _DEFAULT_KIND)
    if kind not in KINDS:
        raise ValueError(f"expected one of the kinds {', '.join(KINDS)}, not {kind!r}")
    # A setting without a value is unset, whichever kind it belongs to.
    given = {key: value for key, value in table.items() if value is not None}
    for key in sorted(given.keys() - settings_class(kind).model_fields.keys()):
        if others := [other for other in KINDS if key in settings_class(other).model_fields]:
            raise ValueError(f"{key} applies only to a list of the kind {' or '.join(others)}")
    return settings_class(kind).model_validate(given)


AnyListSettings = Annotated[SerializeAsAny[ListSettings], BeforeValidator(parse_settings)]
