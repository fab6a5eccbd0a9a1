"""A survey finds the input files and works out how each will be read. It writes nothing."""

import hashlib
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from datetime import date

from longtail.errors import InputError
from longtail.lake.location import Location
from longtail.readers.files import Found, find_files
from longtail.readers.infer.layout import Layout, find_layout
from longtail.readers.settings import InputSettings
from longtail.readers.tables.iceberg import CATALOG_SOURCE
from longtail.readers.tables.layouts import table_layouts


@dataclass(frozen=True)
class InputFile:
    name: str
    """This is what `source_name` gives."""
    found: Found | None = None
    layout: Layout | None = None
    """A file without rows has no layout."""
    query: str | None = field(default=None, repr=False)
    """This is a `table:` or `sql:` source as it was given. It may hold secrets."""

    @property
    def timed(self) -> bool:
        return getattr(self.layout, "time", None) is not None


def is_query(source: str) -> bool:
    return source.startswith(("table:", "sql:"))


def source_name(source: str) -> str:
    """Return a name that is safe to store and to log: a whole path, a table's name, or `sql:` and a hash."""
    if source.startswith("sql:"):
        return f"sql:{hashlib.sha256(source.encode()).hexdigest()[:12]}"
    return source if is_query(source) or source.startswith(CATALOG_SOURCE) else str(Location.parse(source))


def survey(sources: Sequence[str], settings: InputSettings, until: date | None = None) -> list[InputFile]:
    """Return the files of `sources`. One that is dated after `until` counts only if its rows have times."""
    if not sources:
        raise InputError("no ratings were given; name a file, a folder or a glob")
    files: dict[str, InputFile] = {}
    for source in sources:
        if is_query(source):
            files[source_name(source)] = InputFile(source_name(source), query=source)
            continue
        of_tables = table_layouts(listed := find_files(source), settings)
        for found in listed:
            later = until and found.day and found.day > until
            # A later day's file may be half written, which is no fault of this day's run.
            with suppress(InputError) if later else nullcontext():
                layout = of_tables[found.location] if found.table else find_layout(found, settings)
                file = InputFile(str(found.location), found, layout)
                if file.timed or not later:
                    files.setdefault(file.name, file)
    if not files:
        raise InputError(f"{sources[0]}: every file is dated after {until}; give a later --date")
    if not any(file.layout or file.query for file in files.values()):
        others = f", and so are the other {len(files) - 1} files" if len(files) > 1 else ""
        raise InputError(f"{next(iter(files))}: is empty of ratings{others}")
    return list(files.values())
