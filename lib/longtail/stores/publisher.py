"""A publisher sends one run to a lake's stores, and only to those that the lake owns."""

import logging
from dataclasses import replace

from longtail.compute.cluster import Cluster
from longtail.errors import InputError, LongtailError
from longtail.stores.known import KnownStore, KnownStores
from longtail.stores.ownership import UNRECORDED
from longtail.stores.publication import Publication
from longtail.stores.registry import open_store
from longtail.stores.settings import BaseStoreSettings, ServerSettings
from longtail.stores.store import Store

logger = logging.getLogger(__name__)


class Publisher:
    def __init__(self, cluster: Cluster, known: KnownStores, publication: Publication) -> None:
        self._cluster, self._known, self._publication = cluster, known, publication
        self._written: dict[str, str] = {}
        """The name of the store that was written at each address."""

    def send(self, name: str, settings: BaseStoreSettings, erasing: bool, only_if_behind: bool) -> None:
        """Make one store serve the run."""
        store, publication = open_store(name, settings), self._publication
        record = self._known.get(name)
        if record and not record.is_at(settings, store.address):
            record = None
        if first_name := self._written.get(store.address):
            self._drop_second_name(name, first_name, record)
            return
        self._check_owner(name, settings, store, is_known=record is not None)
        record = self._known.remember(name, settings, store.address)
        may_skip = only_if_behind and not record.is_behind(publication.run)
        if erasing:
            store.forget(self._cluster, publication)
        elif not (may_skip and (store.live_run(), store.owner()) == (publication.run, publication.owner)):
            store.publish(self._cluster, publication)
        replace(record, serves=publication.run).save()
        self._written[store.address] = name
        logger.info("Store %s serves run %s", name, publication.run)

    def erase_former_place(self, name: str) -> None:
        """Replace the lists that a store left behind when it moved. Someone may still be reading them."""
        if (record := self._known.get(name)) is None:
            return
        if record.address in self._written:
            record.file.delete()
            return
        try:
            store = self._open_former_place(record)
            owner = store.owner()
            if (owner.id != self._publication.owner.id) if owner else store.live_run() is None:
                # The place has been emptied, or another lake has replaced all that this one wrote.
                record.file.delete()
                return
            self._check_owner(name, record.settings, store, is_known=True, may_be_stale=True)
            store.forget(self._cluster, self._publication)
        except LongtailError as error:
            hint = f"that place may still hold the users; if it is gone, delete {record.file}"
            raise type(error)(f"{error} ({hint})") from None
        logger.info("The former place of a store, %s, serves run %s", store.address, self._publication.run)

    def _open_former_place(self, record: KnownStore) -> Store:
        store = open_store(record.name, record.settings)
        if record.is_at(record.settings, store.address):
            return store
        if isinstance(record.settings, ServerSettings):
            variable = record.settings.own_variable(record.name)
            raise InputError(f"store {record.name}: set {variable} to the URL of {record.address}")
        raise InputError(f"store {record.name}: correct its file's settings to lead to {record.address}")

    def _drop_second_name(self, name: str, first_name: str, record: KnownStore | None) -> None:
        """Forget the old name of a store that was renamed, or refuse two stores in one place."""
        if record is None:
            raise InputError(f"store {name} is in the same place as store {first_name}; give each its own")
        record.file.delete()

    def _check_owner(
        self, name: str, settings: BaseStoreSettings, store: Store, is_known: bool, may_be_stale: bool = False
    ) -> None:
        """Raise if the store holds another lake's lists, unless its settings say to take it over."""
        owner, this_lake = store.owner(), self._publication.owner
        if owner == this_lake:
            return
        if owner:
            whose, token = owner.describe_to(this_lake), owner.token
        else:
            # Release 0.1.0 recorded no owner. A known store that serves one of our runs is ours.
            run, own_runs = store.live_run(), [kept.name for kept in self._known.lake.runs()]
            if run is None or (is_known and (may_be_stale or run in own_runs)):
                return
            whose, token = "a lake that it has no record of", UNRECORDED
        if settings.take_over_from != token:
            leave = f", or delete {self._known.file(name)} to leave it alone" if is_known else ""
            raise InputError(
                f"store {name} holds the lists of {whose}, so nothing was written to it; to replace them, "
                f'give the store the setting take_over_from = "{token}"{leave}'
            )
