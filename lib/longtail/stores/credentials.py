"""A server's URL is read from the environment, handed to tasks, and kept out of every message."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import unquote

from longtail.errors import InputError, LongtailError
from longtail.stores.settings import ServerSettings
from longtail.stores.store import failure

_PASSWORDS = re.compile(r"://[^:@]*:([^@]+)@|password=([^&]+)")


@dataclass(frozen=True)
class Server:
    """The URL reaches tasks inside their closure, which must stay small.

    PySpark writes task inputs, and any closure above 1 MB, to files on the driver's disk.
    """

    store: str
    variable: str
    url: str = field(repr=False)

    @classmethod
    def from_environment(cls, store: str, settings: ServerSettings) -> "Server":
        """Read the URL of the store with this name, and check its form."""
        own, schemes = settings.own_variable(store), settings.schemes
        variable = own if own in os.environ else settings.url_env
        server = cls(store, variable, os.environ.get(variable, "").strip())
        if not server.url:
            raise InputError(
                f"store {store}: set the environment variable {variable} to the server's {schemes[0]}:// URL"
            )
        scheme, _, rest = server.url.partition("://")
        # After a bare @, /, ? or # in a password, drivers take its pieces for a host, and print them.
        if scheme not in schemes or not rest or re.search(r"[@/?#].*@", rest, re.DOTALL):
            raise server.malformed(schemes[0])
        return server

    def malformed(self, scheme: str) -> InputError:
        return InputError(
            f"store {self.store}: {self.variable} does not hold a URL like "
            f"{scheme}://USER:PASSWORD@HOST:PORT/DATABASE; percent-encode any of @ / ? # % in its parts"
        )

    def failure(self, reason: str) -> LongtailError:
        return failure(self.store, reason)

    @contextmanager
    def reporting(self, *errors: type[Exception]) -> Iterator[None]:
        """Turn a driver's errors into one line without the password."""
        try:
            yield
        except errors as error:
            reason = str(error)
            for password in map("".join, _PASSWORDS.findall(self.url)):
                reason = reason.replace(password, "***").replace(unquote(password), "***")
            raise self.failure(reason or type(error).__name__) from None
