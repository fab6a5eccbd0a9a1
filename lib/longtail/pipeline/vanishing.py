"""Refusing a night that has lost the live run's settings, as one does whose `--conf` was left out."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import Any

from longtail.config import Config, Tree, stored_config
from longtail.errors import InputError
from longtail.lake.location import Location
from longtail.lake.runs import Run
from longtail.pipeline.context import Command

_NAMED_IN_MESSAGE = 6
_log = logging.getLogger(__name__)


def count_conf_files(command: Command) -> int:
    """An emptied file counts as one that was left out."""
    return sum(bool(Location.parse(file).read_bytes().strip()) for file in command.conf)


def refuse_vanished_settings(command: Command, config: Config, live: Run) -> None:
    """A setting may be taken out of a conf file. It may not go because the file or the flag has gone."""
    files, live_files = count_conf_files(command), live.request.conf_files
    if files and files >= live_files:
        return
    assigned = {assignment.partition("=")[0].strip() for assignment in command.assignments}
    vanished = [
        key
        for key in _vanished(stored_config(live.request.config), config)
        # Flags are for trials, and may come and go unless they decide what readers get or must not get.
        if key not in assigned and (live_files or key.startswith(("lists.", "rules.")))
    ]
    if not vanished:
        return
    more = len(vanished) - _NAMED_IN_MESSAGE
    names = ", ".join(vanished[:_NAMED_IN_MESSAGE]) + (f" and {more} more" if more > 0 else "")
    if not command.overrides("settings"):
        raise InputError(
            f"the live run {live.name} has settings that this command lacks: {names}. "
            "Give the same --conf or --set again, or --allow settings if they are meant to go"
        )
    _log.warning("Overridden: these settings of the live run are gone: %s", names)


def _vanished(then: Config, now: Config) -> Iterator[str]:
    """Yield the named lists that are gone, and the settings that are back at their defaults."""
    yield from (f"lists.{name}" for name in then.lists if name not in now.lists)
    before, after, default = (dict(_flat(config.results_depend_on())) for config in (then, now, Config()))
    yield from (key for key, value in default.items() if before.get(key) != value == after.get(key))


def _flat(tree: Tree, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
