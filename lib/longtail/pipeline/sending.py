"""Choosing the stores that a command writes to, and sending them a run."""

import shlex
from collections.abc import Mapping

from longtail.compute.cluster import Cluster
from longtail.errors import InputError, LongtailError
from longtail.lake.runs import Lake, Run
from longtail.pipeline.light_work import for_lists
from longtail.stores.known import KnownStores
from longtail.stores.ownership import Owner
from longtail.stores.publication import Publication
from longtail.stores.publisher import Publisher
from longtail.stores.registry import open_store
from longtail.stores.settings import BaseStoreSettings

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
