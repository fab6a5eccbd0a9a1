"""An Iceberg catalog is named in PyIceberg's own configuration, which holds its address and credentials."""

import re
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urlsplit

from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.utils.config import Config

from longtail.errors import InputError
from longtail.readers.tables.iceberg_io import CatalogIO

_SECRET_KEYS = re.compile("secret|token|credential|password|key")


class NamedCatalog:
    """Nothing connects until `client` is used. `user` starts the message if there is no such catalog."""

    def __init__(self, name: str, user: str) -> None:
        config = Config()
        # PyIceberg reads each `_` in a variable's name as `-`, so `my_shop` is found there as `my-shop`.
        in_file, in_variables = (
            config.get_catalog_config(key) or {} for key in (name, name.replace("_", "-"))
        )
        self.name = name
        self.properties: dict[str, Any] = {**in_file, **in_variables}
        if not self.properties:
            variable = f"PYICEBERG_CATALOG__{name.upper().replace('-', '_')}__URI"
            raise InputError(
                f"{user}: PyIceberg knows no catalog {name}; describe it in .pyiceberg.yaml, or in "
                f"variables such as {variable}"
            )

    @cached_property
    def client(self) -> Catalog:
        files = {"py-io-impl": f"{CatalogIO.__module__}.{CatalogIO.__name__}"}
        return load_catalog(self.name, **files | self.properties)

    def without_secrets(self, message: str) -> str:
        secrets = [str(value) for key, value in self.properties.items() if _SECRET_KEYS.search(key)]
        with suppress(ValueError):
            password = urlsplit(str(self.properties.get("uri", ""))).password or ""
            secrets += [password, unquote(password)]
        for secret in filter(None, secrets):
            message = message.replace(secret, "***")
        return message
