"""A store's settings name its kind, and the kind names its class."""

from pkgutil import resolve_name
from typing import Any, NoReturn

from longtail import plugins
from longtail.errors import InputError
from longtail.stores.settings import BaseStoreSettings, UnusableSettings
from longtail.stores.store import Store

# These are named and not imported, because each driver is an optional extra that is called like its kind.
_BUILT_IN = {
    "catalog": "longtail.stores.catalog:CatalogStore",
    "delta": "longtail.stores.delta:DeltaStore",
    "iceberg": "longtail.stores.iceberg:IcebergStore",
    "files": "longtail.stores.files:FilesStore",
    "postgres": "longtail.stores.postgres.store:PostgresStore",
    "redis": "longtail.stores.redis:RedisStore",
}


class _UnusableStore(Store):
    """It fails when it is used, and not when it is opened, so the night and the other stores go ahead."""

    def __init__(self, fault: str) -> None:
        self._fault = fault

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError(self._fault)

    address = property(_refuse)
    publish = live_run = owner = _refuse


def open_store(name: str, settings: BaseStoreSettings) -> Store:
    """Return the store, having checked that its driver and credentials are there. Nothing connects yet."""
    if isinstance(settings, UnusableSettings):
        return _UnusableStore(f"store {name}: {settings.fault}")
    if settings.kind not in _BUILT_IN:
        return plugins.load("stores", settings.kind)(name, settings)
    try:
        store_class = resolve_name(_BUILT_IN[settings.kind])
    except ModuleNotFoundError as error:
        raise InputError(
            f"store {name} needs the package {error.name}: install longtail with its `{settings.kind}` extra"
        ) from None
    return store_class(name, settings)
