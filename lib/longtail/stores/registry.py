"""From settings to a store."""

from pkgutil import resolve_name

from longtail.errors import InputError
from longtail.stores.settings import StoreSettings
from longtail.stores.store import Store

# Named, not imported: each driver is an optional extra, called like its kind.
_STORES = {
    "files": "longtail.stores.files:FilesStore",
    "postgres": "longtail.stores.postgres:PostgresStore",
    "redis": "longtail.stores.redis:RedisStore",
}


def open_store(name: str, settings: StoreSettings) -> Store:
    """Check that the driver and the credentials are there. Nothing connects yet."""
    try:
        store_class = resolve_name(_STORES[settings.kind])
    except ModuleNotFoundError as error:
        raise InputError(
            f"store {name} needs the package {error.name}: install longtail with its `{settings.kind}` extra"
        ) from None
    return store_class(name, settings)
