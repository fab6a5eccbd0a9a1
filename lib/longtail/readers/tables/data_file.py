"""A table's log lists its live data files, and its library reads each of them."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import ClassVar

import pyarrow as pa

from longtail.errors import InputError, LongtailError
from longtail.lake.location import Location
from longtail.lake.storage import storage_failure

_COLOURS = re.compile(r"\x1b\[\d+m")


@dataclass(frozen=True, kw_only=True)
class DataFile(ABC):
    """A data file as one version of its table shows it: in today's columns, and without deleted rows."""

    kind: ClassVar[str]

    key: str
    """Within one table, the same key means the same rows. Deleting a row or changing a column changes it."""
    location: Location = field(repr=False)
    table: Location = field(repr=False)
    table_id: str = field(repr=False)
    """A table that is dropped and made again in the same place has another id."""
    rows: int | None = field(repr=False)
    """The number of live rows, if the log gives it."""
    schema: pa.Schema = field(repr=False, hash=False)
    """The columns that `scan` offers."""
    partitions: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """The table's other columns, which have one value throughout the file."""

    @abstractmethod
    def scan(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Yield the live rows in the file's order."""


def key_of(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


@contextmanager
def library_errors(name: object, kind: str) -> Iterator[None]:
    """Turn whatever a library raises into one line. Neither has a common base for its errors."""
    try:
        yield
    except LongtailError:
        raise
    except ImportError as error:
        raise InputError(
            f"{name}: is a {kind} table, and {error.name or 'a package'} is missing; "
            f"install longtail[{kind.lower()}]"
        ) from None
    except Exception as error:
        reason = " ".join(_COLOURS.sub("", str(error)).split()) or type(error).__name__
        # Arrow reports a damaged file as an OSError, and a scan reports a failed request as a damaged file.
        is_damage = "parquet" in reason.partition(":")[0].lower()
        if "Error performing" in reason or (isinstance(error, OSError) and not is_damage):
            raise storage_failure(
                name, (type(error) if isinstance(error, OSError) else OSError)(reason)
            ) from None
        raise InputError(f"{name}: its {kind} table cannot be read: {reason[:300]}; try table:NAME") from None
