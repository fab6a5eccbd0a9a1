"""The publish step writes the live run to the stores. Rollback and forget use it too."""

import logging
import shlex
from collections.abc import Mapping

from longtail.compute.cluster import Cluster
from longtail.errors import InputError, LongtailError
from longtail.lake.runs import Lake, Run
from longtail.pipeline.context import Context
from longtail.pipeline.light_work import for_lists
from longtail.stores.known import KnownStores
from longtail.stores.ownership import Owner
from longtail.stores.publication import Publication
from longtail.stores.publisher import Publisher
from longtail.stores.registry import open_store
from longtail.stores.settings import BaseStoreSettings

_log = logging.getLogger(__name__)

Stores = Mapping[str, BaseStoreSettings]


def known_stores(lake: Lake) -> dict[str, BaseStoreSettings]:
    """Return every store that this lake has published to."""
    known = KnownStores(lake)
    return {name: record.settings for name in known.names() if (record := known.get(name))}


def chosen_stores(lake: Lake, configured: Stores, names: list[str]) -> Stores:
    """Return the named stores or, without names, the configured ones and then the other known ones."""
    others = {name: settings for name, settings in known_stores(lake).items() if name not in configured}
    stores = {**configured, **others}
    for name in set(names) - set(stores):
        raise InputError(f"there is no store {name!r}; the configuration has {', '.join(stores) or 'none'}")
    return {name: stores[name] for name in names or stores}


def opened_stores(lake: Lake, configured: Stores, names: list[str]) -> Stores:
    """Return the chosen stores. One that cannot be opened must show before the lake changes."""
    stores = chosen_stores(lake, configured, names)
    for name, settings in stores.items():
        open_store(name, settings)
    return stores


def publish(context: Context, is_repeated: bool = False) -> None:
    """Write the live run to the chosen stores. A night that is repeated leaves out those that have it."""
    lake, live = context.lake, context.lake.live()
    if live != context.run:
        _log.warning("Run %s is not live; %s is", context.run.name, live.name)
    stores = chosen_stores(lake, _configured_stores(context), context.command.stores)
    is_unchanged = is_repeated and stores == known_stores(lake)
    send(context.cluster, live, stores, only_if_behind=live != context.run or is_unchanged)
    lake.rollback_record.delete()


def _configured_stores(context: Context) -> Stores:
    """Return the configured stores, less those that only the run's own, outdated configuration describes."""
    command, run, known = context.command, context.run, KnownStores(context.lake)
    if command.conf or command.assignments:
        return context.config.stores

    def is_current(name: str) -> bool:
        if record := known.get(name):
            return record.since < run.request.number
        # An older run's store without a record has been retired.
        return name in command.stores or run == context.lake.latest()

    return {name: settings for name, settings in context.config.stores.items() if is_current(name)}


def send(
    cluster: Cluster, run: Run, stores: Stores, erasing: bool = False, only_if_behind: bool = False
) -> None:
    """Write a run to the stores, having checked that it is whole. One that fails holds no other back.

    With `erasing`, the stores keep no earlier version, and the places they have moved from are rewritten too.
    """
    lake = Lake(run.folder.parent.parent)
    known = KnownStores(lake)
    if not (stores or (erasing and known.former_names())):
        return
    publisher = Publisher(for_lists(cluster, run), known, Publication.of(run, Owner.of(lake)))
    failures: dict[str, LongtailError] = {}
    for name, settings in stores.items():
        try:
            publisher.send(name, settings, erasing, only_if_behind)
        except LongtailError as error:
            failures[name] = error
    for name in known.former_names() if erasing else ():
        try:
            publisher.erase_former_place(name)
        except LongtailError as error:
            failures[name] = error
    if failures:
        flags = "".join(f" --store {name}" for name in failures) + f" --out {shlex.quote(str(lake.root))}"
        retry = "the same command" if erasing else f"`longtail publish --run {run.name}{flags}`"
        is_input = all(isinstance(error, InputError) for error in failures.values())
        message = f"{'; '.join(map(str, failures.values()))}. Retry with {retry}"
        raise InputError(message) if is_input else LongtailError(message)
