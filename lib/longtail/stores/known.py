"""A lake keeps a record of every place that it has published to, so that later commands reach them all.

`stores/NAME.json` describes a store as it is now. When a store moves, the record of its former place is
kept as `stores/NAME.former-HASH.json`, because the lists that were left there still name users.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace

from pydantic import ValidationError

from longtail.errors import InputError
from longtail.lake.location import Location
from longtail.lake.records import read_record
from longtail.lake.runs import Lake
from longtail.lake.upgrades import Settings, upgraded_store
from longtail.stores.settings import BaseStoreSettings, UnusableSettings, parse_settings

_FORMER = ".former-"
_PLACE_SETTINGS = ("kind", "path", "url_env", "schema_name", "prefix")
"""Release 0.1.0 recorded no address, so these settings tell where its stores are."""


@dataclass(frozen=True)
class KnownStore:
    file: Location
    stored_settings: Settings
    address: str | None
    since: int
    """The number of the lake's latest run when the store got these settings."""
    serves: str | None = None
    """The run that was last written there in full. None means that this was not recorded.

    It is empty before the first, and once that run's lists have changed.
    """

    @property
    def name(self) -> str:
        return self.file.name.removesuffix(".json")

    @property
    def settings(self) -> BaseStoreSettings:
        """A store whose plug-in is gone fails when it is written to, and holds nothing else back."""
        try:
            return parse_settings(self.stored_settings)
        except (ValidationError, InputError):
            kind = str(self.stored_settings.get("kind"))
            fault = (
                f"the settings of this {kind} store cannot be read; install the package that provides it, "
                f"or delete {self.file} to stop publishing there"
            )
            return UnusableSettings(kind=kind, fault=fault)

    def is_at(self, settings: BaseStoreSettings, address: str) -> bool:
        """Return whether this record describes the place of a store with these settings and this address."""
        if self.address:
            return self.address == address
        return all(self.stored_settings.get(key) == getattr(settings, key, None) for key in _PLACE_SETTINGS)

    def is_behind(self, run: str) -> bool:
        return self.serves not in (None, run)

    def save(self) -> None:
        facts = {"address": self.address, "since": self.since, "serves": self.serves}
        self.file.write_json(self.stored_settings | facts)


@dataclass(frozen=True)
class KnownStores:
    lake: Lake

    def file(self, name: str) -> Location:
        return self.lake.root / "stores" / f"{name}.json"

    def names(self) -> list[str]:
        """Return the names of the stores, without their former places."""
        return [name for name in self._recorded() if _FORMER not in name]

    def former_names(self) -> list[str]:
        return [name for name in self._recorded() if _FORMER in name]

    def get(self, name: str) -> KnownStore | None:
        if (record := read_record(file := self.file(name))) is None:
            return None
        settings = upgraded_store(name, record)
        address, since, serves = (settings.pop(key) for key in ("address", "since", "serves"))
        return KnownStore(file, settings, address, since, serves)

    def remember(self, name: str, settings: BaseStoreSettings, address: str) -> KnownStore:
        """Record a store before anything is written to it, and keep the record of the place it has left."""
        # Leave to take a store over is given for one occasion.
        settings = settings.model_copy(update={"take_over_from": None})
        before = self.get(name)
        if before and (before.settings, before.address) == (settings, address):
            return before
        since = max((request.number for request in self.lake.requests().values()), default=0)
        record = KnownStore(self.file(name), settings.model_dump(mode="json"), address, since, serves="")
        if before and before.is_at(settings, address):
            record = replace(record, serves=before.serves)
        elif before:
            former = _former_name(name, before.address or repr(before.stored_settings))
            replace(before, file=self.file(former)).save()
        record.save()
        self.file(_former_name(name, address)).delete()
        return record

    def outdate(self, run: str) -> None:
        """Record that the lists of a run are about to change, so that the stores with it fall behind."""
        for record in filter(None, map(self.get, self.names())):
            if not record.is_behind(run):
                replace(record, serves="").save()

    def _recorded(self) -> list[str]:
        files = (self.lake.root / "stores").children()
        return [file.name.removesuffix(".json") for file in files if file.name.endswith(".json")]


def _former_name(name: str, place: str) -> str:
    return f"{name}{_FORMER}{hashlib.sha256(place.encode()).hexdigest()[:8]}"
