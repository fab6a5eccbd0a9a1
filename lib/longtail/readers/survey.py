"""A survey finds the input files and works out how each will be read. It writes nothing."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from longtail.errors import InputError
from longtail.lake.location import Location
from longtail.lake.parallel import in_parallel
from longtail.readers.files import Found, find_files
from longtail.readers.infer.layout import Layout, find_layout
from longtail.readers.reading import Reading, Surveyed, with_reading
from longtail.readers.settings import InputSettings
from longtail.readers.tables.iceberg import CATALOG_SOURCE
from longtail.readers.tables.layouts import table_layouts

_MOST_FAILURES = 20


@dataclass(frozen=True)
class InputFile:
    name: str
    """This is what `source_name` gives."""
    found: Found | None = None
    layout: Layout | None = None
    """A file without rows has no layout, and that of a `known` one is not worked out."""
    query: str | None = field(default=None, repr=False)
    """This is a `table:` or `sql:` source as it was given. It may hold secrets."""
    known: Surveyed | None = None

    @property
    def has_rows(self) -> bool:
        return bool(self.known or self.layout)

    @property
    def timed(self) -> bool:
        return self.known.timed if self.known else getattr(self.layout, "time", None) is not None


def is_query(source: str) -> bool:
    return source.startswith(("table:", "sql:"))


def source_name(source: str) -> str:
    """Return a name that is safe to store and to log: a whole path, a table's name, or `sql:` and a hash."""
    if source.startswith("sql:"):
        return f"sql:{hashlib.sha256(source.encode()).hexdigest()[:12]}"
    return source if is_query(source) or source.startswith(CATALOG_SOURCE) else str(Location.parse(source))


def survey(
    sources: Sequence[str],
    settings: InputSettings,
    until: date | None = None,
    kept: Sequence[Reading] = (),
    surveyed: Mapping[str, Surveyed] | None = None,
) -> list[InputFile]:
    """Return the files of `sources`. One that is dated after `until` counts only if its rows have times.

    All files of a layout are read alike: by its `kept` reading, or else as its largest file shows. A file
    that is as it was when it was `surveyed` is not opened.
    """
    if not sources:
        raise InputError("no ratings were given; name a file, a folder or a glob")
    listed = {source: [] if is_query(source) else find_files(source) for source in sources}
    plain = {found.location: found for own in listed.values() for found in own if not found.table}
    known = _unchanged(plain.values(), settings, surveyed or {})
    unknown = [found for location, found in plain.items() if location not in known]
    layouts = dict.fromkeys(known) | find_layouts(unknown, settings, kept, until)
    files: dict[str, InputFile] = {}
    for source, own in listed.items():
        if is_query(source):
            files[source_name(source)] = InputFile(source_name(source), query=source)
        layouts |= table_layouts(own, settings, kept)
        for found in (found for found in own if found.location in layouts):
            file = InputFile(
                str(found.location), found, layouts[found.location], known=known.get(found.location)
            )
            if file.timed or not _is_later(found, until):
                files.setdefault(file.name, file)
    if not files:
        raise InputError(f"{sources[0]}: every file is dated after {until}; give a later --date")
    if not any(file.has_rows or file.query for file in files.values()):
        others = f", and so are the other {len(files) - 1} files" if len(files) > 1 else ""
        raise InputError(f"{next(iter(files))}: is empty of ratings{others}")
    return list(files.values())


def terms_of(found: Found, settings: InputSettings) -> str:
    return hashlib.sha256(f"{found.partitions} {settings.model_dump_json()}".encode()).hexdigest()[:16]


def _unchanged(
    files: Iterable[Found], settings: InputSettings, surveyed: Mapping[str, Surveyed]
) -> dict[Location, Surveyed]:
    candidates = {
        found.location: known
        for found in files
        if (known := surveyed.get(str(found.location))) and known.terms == terms_of(found, settings)
    }
    versions = zip(candidates, in_parallel(Location.version, list(candidates)), strict=True)
    return {place: candidates[place] for place, version in versions if version == candidates[place].version}


def with_layouts(
    files: Sequence[InputFile], settings: InputSettings, kept: Sequence[Reading]
) -> list[InputFile]:
    """Return the files with the layouts of the known ones worked out after all, so that they can be read."""
    layouts = find_layouts([file.found for file in files if file.known and file.found], settings, kept)
    return [
        replace(file, layout=layouts[file.found.location], known=None) if file.known and file.found else file
        for file in files
    ]


def find_layouts(
    files: Sequence[Found], settings: InputSettings, kept: Sequence[Reading], until: date | None = None
) -> dict[Location, Layout | None]:
    layouts, readings = dict[Location, Layout | None](), list(kept)
    waiting = sorted(files, key=lambda found: (_is_later(found, until), -found.size))
    while True:
        failures: dict[Found, InputError] = {}
        for found in waiting:
            try:
                layouts[found.location] = layout = find_layout(found, settings, readings)
            except InputError as error:
                # A later day's file may be half written, which is no fault of this day's run.
                failures |= {} if _is_later(found, until) else {found: error}
                if len(failures) > _MOST_FAILURES:
                    raise next(iter(failures.values())) from None
            else:
                readings = with_reading(readings, getattr(layout, "reading", None))
        if not failures:
            return layouts
        if len(failures) == len(waiting):
            raise next(iter(failures.values()))
        # A smaller file may have settled what these left open, such as whether the day comes first.
        waiting = list(failures)


def readings_after(kept: Sequence[Reading], files: Sequence[InputFile]) -> list[Reading]:
    """Return the readings that a lake keeps once it has taken these files."""
    readings = list(kept)
    for file in sorted(files, key=lambda file: -file.found.size if file.found else 0):
        readings = with_reading(readings, getattr(file.layout, "reading", None))
    return readings


def _is_later(found: Found, until: date | None) -> bool:
    return bool(until and found.day and found.day > until)
