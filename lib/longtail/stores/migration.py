"""Release 0.1.0 recorded neither where a store was nor whose it was. Its first publish since settles both."""

from collections.abc import Mapping
from typing import Any

from longtail.lake.runs import Lake
from longtail.stores.settings import BaseStoreSettings

_PLACE_SETTINGS = ("kind", "path", "url_env", "schema_name", "prefix")


def names_same_place(stored: Mapping[str, Any], settings: BaseStoreSettings) -> bool:
    """Return whether a record without an address describes the place that these settings lead to."""
    return all(stored.get(key) == getattr(settings, key, None) for key in _PLACE_SETTINGS)


def was_written_by(lake: Lake, run: str) -> bool:
    """Return whether a remembered store that serves this run, and names no owner, is the lake's."""
    return run in [kept.name for kept in lake.runs()]
