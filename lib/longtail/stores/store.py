"""Every store, built in or from another package, answers these calls."""

from abc import ABC, abstractmethod
from typing import ClassVar

from longtail.compute.cluster import Cluster
from longtail.errors import LongtailError
from longtail.stores.ownership import Owner
from longtail.stores.publication import Publication
from longtail.stores.settings import BaseStoreSettings

COMMENT = "Published by longtail, which knows the table by this comment."
LIVE_RUN = "live_run"
"""A store of tables has one of this name, which says what readers see."""


def failure(store: str, reason: object) -> LongtailError:
    """Return the error that users see. It has one line, as a driver's further lines may quote rows."""
    first_line = str(reason).strip().partition("\n")[0]
    return LongtailError(f"store {store}: {first_line}")


class Store(ABC):
    """A store is made from its name and its settings, and does not connect until it is asked something.

    A failure is a `LongtailError` of one line that names the store and holds no credentials.
    """

    Settings: ClassVar[type[BaseStoreSettings]]

    @property
    @abstractmethod
    def address(self) -> str:
        """Return where the lists are, without credentials. A new address means that the store has moved."""

    @abstractmethod
    def publish(self, cluster: Cluster, publication: Publication) -> None:
        """Write every list anew, switch readers over at once, and remove what earlier publishes left."""

    @abstractmethod
    def live_run(self) -> str | None:
        """Return the run that readers see, or None before the first publish."""

    @abstractmethod
    def owner(self) -> Owner | None:
        """Return the owner of the publication that readers see, or None if none is recorded."""

    def forget(self, cluster: Cluster, publication: Publication) -> None:
        """Publish, and keep no earlier version: those may hold users who have since been erased."""
        self.publish(cluster, publication)
