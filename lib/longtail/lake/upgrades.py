"""The one door through which stored settings reach today's code.

Runs, saved models and `tuned.toml` hold settings in the shape of the release that wrote them. To rename or
remove a setting, add a line to `MOVED`. For any other change, add a function to `_UPGRADES`. Both are applied
at every reading, so they must leave today's settings as they are, and an old name can never be used again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any

Settings = dict[str, Any]
"""A configuration, or one section of it, as it is stored. `longtail.config` gives it its types."""

MOVED: dict[str, str | None] = {}
"""Each former setting with its present name, or None if it is gone. `*` is the name of a list or a store."""


def upgraded_settings(stored: Mapping[str, Any]) -> Settings:
    settings = _with_own_tables(stored)
    for upgrade in _UPGRADES:
        upgrade(settings)
    return settings


def _with_own_tables(table: Mapping[str, Any]) -> Settings:
    """Upgrades change only tables. A deep copy takes far longer, and a night reads its runs often."""
    return {key: _with_own_tables(own) if isinstance(own, dict) else own for key, own in table.items()}


def upgraded_store(name: str, record: Mapping[str, Any]) -> Settings:
    """Return the record `stores/NAME.json`: a store's settings, with its `address`, `since` and `serves`."""
    settings = upgraded_settings({"stores": {name: record}})["stores"][name]
    if "address" not in settings and settings.get("formula_ids") == "refuse":
        # Format 1 recorded its default, which nobody had to choose.
        del settings["formula_ids"]
    return {"address": None, "since": 0, "serves": None} | settings


def moved_settings(settings: Settings) -> Iterator[tuple[list[str], list[str] | None]]:
    """Yield the path of each former setting that these settings hold, with its present path or None."""
    for old, new in MOVED.items():
        for path in list(_matching(settings, old.split("."))):
            name = next((key for key, part in zip(path, old.split("."), strict=True) if part == "*"), "")
            yield path, new.replace("*", name).split(".") if new else None


def _matching(table: object, pattern: list[str]) -> Iterator[list[str]]:
    if not pattern:
        yield []
    elif isinstance(table, dict):
        for key in table:
            if pattern[0] in (key, "*"):
                yield from ([key, *rest] for rest in _matching(table[key], pattern[1:]))


def _move(settings: Settings) -> None:
    def table_of(path: list[str]) -> Settings:
        return reduce(lambda table, key: table.setdefault(key, {}), path[:-1], settings)

    for old, new in moved_settings(settings):
        value = table_of(old).pop(old[-1])
        if new:
            table_of(new).setdefault(new[-1], value)


_KEYS_OF_LISTS_0_2 = {
    "for_user": {"exclude", "exclude_days", "rotate_after", "rest_nights", "control_share", "control_model"},
    "audience": {"exclude", "exclude_days"},
    "trending": {"by", "half_life_days"},
}


def _drop_keys_of_other_kinds(settings: Settings) -> None:
    """Version 0.2.0 stored the keys of every kind with each list."""
    every_key = set().union(*_KEYS_OF_LISTS_0_2.values())
    for table in settings.get("lists", {}).values():
        if every_key <= table.keys():
            for key in every_key - _KEYS_OF_LISTS_0_2.get(table["kind"], set()):
                del table[key]


_FEATURES_0_2 = "scores confidence popularity trend rating closeness spectrum paths events"


def _name_default_features(settings: Settings) -> None:
    """Version 0.2.0 stored the blend's default groups of features by name, which shuts out new ones."""
    blend = settings.get("models", {}).get("blend", {})
    if " ".join(blend.get("features", ())) == _FEATURES_0_2:
        blend["features"] = ["default"]


def _unset_default_support(settings: Settings) -> None:
    """Version 0.2.0 stored its default of two shared users, which would override `rules.min_users`."""
    similarities = settings.get("similarities", {})
    if "rules" in settings and "min_users" not in settings["rules"] and similarities.get("min_support") == 2:
        similarities["min_support"] = None


_UPGRADES: list[Callable[[Settings], None]] = [
    _move,
    _drop_keys_of_other_kinds,
    _name_default_features,
    _unset_default_support,
]
