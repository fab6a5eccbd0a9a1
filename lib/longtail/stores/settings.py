"""Each kind of store has a class of settings. They name where credentials are, and never hold any."""

import operator
import re
from functools import cache, reduce
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny, TypeAdapter, field_validator

from longtail import plugins
from longtail.errors import InputError
from longtail.lake.location import Location
from longtail.settings import Section

_LONGEST_POSTGRES_NAME = 63


def _name_of(what: str, pattern: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected the name of {what} that holds the URL, not the URL itself")
        return text

    return AfterValidator(check)


def _full_path(path: str) -> str:
    if re.match(r"[\w+.-]+://(.*:.*@|.*\?)", path):
        raise ValueError("expected a URI without credentials or options; give them in the environment")
    # A later command, such as `forget`, may run in another folder.
    return str(Location.parse(path))


StoreName = Annotated[str, Field(pattern=r"^\w[\w-]*$")]
VariableName = Annotated[str, _name_of("an environment variable", r"[A-Za-z_][A-Za-z0-9_]*")]
ConnectionId = Annotated[str, _name_of("an Airflow connection", r"[\w.-]+")]
SqlName = Annotated[str, Field(pattern=r"^[A-Za-z_]\w*(\.\w+)*$")]
FullPath = Annotated[str, Field(min_length=1), AfterValidator(_full_path)]


class BaseStoreSettings(Section):
    """Every store has these settings."""

    kind: str
    """Selects the store."""
    take_over_from: str | None = None
    """Lets this lake replace another lake's lists. The message that refuses the publish gives the value."""


class ServerSettings(BaseStoreSettings):
    """Every store behind a URL has these settings."""

    schemes: ClassVar[tuple[str, ...]]
    """The schemes that the URL may have, the usual one first."""

    url_env: VariableName
    connection: ConnectionId | None = None
    """An Airflow connection id. The DAG builds the server's URL from it."""
    writers: int = Field(8, ge=1, le=64)
    """The most tasks that write at once, each over its own connection."""

    def own_variable(self, store: str) -> str:
        """Return the variable that overrides `url_env` for one store, since several may share that."""
        return f"{self.url_env}_FOR_{re.sub('[^A-Z0-9]', '_', store.upper())}"


class PostgresSettings(ServerSettings):
    """The lists go to PostgreSQL, where each is a view."""

    schemes = ("postgresql", "postgres")

    kind: Literal["postgres"] = "postgres"
    """Selects this store."""
    url_env: VariableName = "LONGTAIL_POSTGRES_URL"
    """The environment variable that holds `postgresql://USER:PASSWORD@HOST:PORT/DATABASE`."""
    schema_name: str = "longtail"
    """The schema of the views, created if it is missing. Give each lake its own."""
    switch_timeout: float = Field(600, gt=0)
    """Seconds to keep trying to give a view new columns while readers' open transactions hold it."""

    @field_validator("schema_name")
    @classmethod
    def _fits(cls, name: str) -> str:
        if not 0 < len(name.encode()) <= _LONGEST_POSTGRES_NAME or "\0" in name:
            raise ValueError(f"expected a name of 1 to {_LONGEST_POSTGRES_NAME} bytes")
        return name


class RedisSettings(ServerSettings):
    """The lists go to a hash in Redis."""

    schemes = ("redis", "rediss", "unix")

    kind: Literal["redis"] = "redis"
    """Selects this store."""
    url_env: VariableName = "LONGTAIL_REDIS_URL"
    """The environment variable that holds `redis://USER:PASSWORD@HOST:PORT/DB`, or `rediss://` for TLS."""
    prefix: str = Field("longtail", min_length=1)
    """Every key starts with this and a colon. Give each lake its own."""
    allow_eviction: bool = False
    """Whether to publish to a server whose eviction policy may delete the lists, or cannot be read."""


class FilesSettings(BaseStoreSettings):
    """The lists go to files that other systems load."""

    kind: Literal["files"] = "files"
    """Selects this store."""
    path: FullPath
    """A folder outside the lake, as a path or a filesystem URI."""
    format: Literal["csv", "jsonl", "parquet"] = "csv"
    """CSV with a header, JSON lines or Parquet."""
    formula_ids: Literal["escape", "keep", "refuse"] = "escape"
    """For an id that a spreadsheet would run, such as `=A1`, in CSV: put `'` before it, write it, or stop."""


class DeltaSettings(BaseStoreSettings):
    """The lists go to Delta tables."""

    kind: Literal["delta"] = "delta"
    """Selects this store."""
    path: FullPath
    """A folder outside the lake, as a path or a filesystem URI. Each table is a folder in it."""


class IcebergSettings(BaseStoreSettings):
    """The lists go to Iceberg tables."""

    kind: Literal["iceberg"] = "iceberg"
    """Selects this store."""
    catalog: str = Field("default", pattern=r"^[a-z0-9_-]+$")
    """The catalog's name in PyIceberg's own configuration, which holds its address and credentials."""
    namespace: SqlName = "longtail"
    """The namespace of the tables, created if it is missing. Give each lake its own."""


class CatalogSettings(BaseStoreSettings):
    """The lists go to Parquet tables in Spark's catalog, such as a Hive metastore."""

    kind: Literal["catalog"] = "catalog"
    """Selects this store."""
    path: FullPath
    """A folder outside the lake for the tables' files, spelled as the catalog's readers need it."""
    database: SqlName = "longtail"
    """The database of the tables, created if it is missing. Give each lake its own."""


class UnusableSettings(BaseStoreSettings):
    """These stand for a remembered store whose own settings cannot be read."""

    fault: str


BUILT_IN: dict[str, type[BaseStoreSettings]] = {
    "postgres": PostgresSettings,
    "redis": RedisSettings,
    "files": FilesSettings,
    "delta": DeltaSettings,
    "iceberg": IcebergSettings,
    "catalog": CatalogSettings,
}


def store_kinds() -> list[type[BaseStoreSettings]]:
    """Return the settings class of each kind of store, those of installed plug-ins included."""
    added = [kind for kind in plugins.installed("stores") if kind not in BUILT_IN]
    return [*BUILT_IN.values(), *map(_plugin_settings, added)]


def _plugin_settings(kind: str) -> type[BaseStoreSettings]:
    settings = getattr(plugins.load("stores", kind), "Settings", None)
    if not (
        isinstance(settings, type)
        and issubclass(settings, BaseStoreSettings)
        and settings.model_fields["kind"].annotation == Literal[kind]
    ):
        raise InputError(
            f"the plug-in {kind} must name a Store whose Settings is a subclass of BaseStoreSettings "
            f'with `kind: Literal["{kind}"] = "{kind}"`'
        )
    return settings


@cache
def _adapter(plugin: str | None) -> TypeAdapter[BaseStoreSettings]:
    kinds = [*BUILT_IN.values(), *([_plugin_settings(plugin)] if plugin else [])]
    union: Any = Annotated[reduce(operator.or_, kinds), Field(discriminator="kind")]
    return TypeAdapter(union, config={"hide_input_in_errors": True})


def parse_settings(table: object) -> BaseStoreSettings:
    """Validate one store's table of settings. A plug-in is imported only if the table asks for it."""
    if isinstance(table, BaseStoreSettings):
        return table
    kind = str(table.get("kind")) if isinstance(table, dict) else None
    is_plugin = kind not in BUILT_IN and kind in plugins.installed("stores")
    settings = _adapter(kind if is_plugin else None).validate_python(table)
    # Settings classes are built lazily, and before 2.14 pydantic cannot write out one that is not built yet.
    type(settings).model_rebuild()
    return settings


StoreSettings = Annotated[SerializeAsAny[BaseStoreSettings], BeforeValidator(parse_settings)]
