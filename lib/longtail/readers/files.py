"""Files, folders, globs and tables are turned into a list of files."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from fnmatch import fnmatchcase
from urllib.parse import unquote

from pyarrow import fs

from longtail.errors import InputError
from longtail.lake.location import Location
from longtail.lake.storage import storage_failure
from longtail.readers.tables.data_file import DataFile
from longtail.readers.tables.finding import is_table, live_files, table_around
from longtail.readers.tables.iceberg import (
    CATALOG_SOURCE,
    METADATA_FILE,
    current_in_catalog,
    files_of_version,
)

_WILDCARD = re.compile(r"[*?\[]")
NOT_DATA = re.compile(
    r"^[._~]|^(readme|licen[cs]e)\b|(\.(md|crc|tmp|part|partial|done)|~|\._copying_)$", re.I
)
RANDOM_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=\d*[a-f])[0-9a-f]{16,}", re.I)
_DATE = re.compile(
    r"(?<!\d)(?<!\d[a-z])((?:19|20)\d\d)"
    r"(?:[-_./](\d\d)[-_./](\d\d)(?!\d)|(\d\d)(\d\d)(?=[\W_]|T\d|$|\d{6}(?!\d))|/month=(\d\d?)/day=(\d\d?))"
)


@dataclass(frozen=True)
class Found:
    location: Location
    size: int
    modified: int | None
    day: date | None
    """This is the date of the file's partition, or else the date in its name or folders."""
    partitions: tuple[tuple[str, str], ...]
    """These are the `name=value` folders between the source and the file, or what a table's log says."""
    table: str | None = None
    """This names the Delta or Iceberg table, or the part of it, whose log listed the file."""
    entry: DataFile | None = None


def find_files(source: str) -> list[Found]:
    """Return every data file that `source` names, with `day2` before `day10`."""
    if not source.strip():
        raise InputError("an input path is empty")
    is_named = source.startswith(CATALOG_SOURCE)
    root, pattern = current_in_catalog(source) if is_named else Location.parse(source), list[str]()
    try:
        while _WILDCARD.search(root.path) and not root.exists():
            root, pattern = root.parent, [root.name, *pattern]
        if not root.exists():
            raise InputError(f"{root}: no such file or folder")
        if METADATA_FILE.fullmatch(root.name) and not pattern:
            live = files_of_version(root)
            found = _in_table(live[0].table, live[0].table, [], live) if live else []
        elif table := table_around(root):
            found = _in_table(root, table, pattern, live_files(table))
        else:
            found = list(_walk(root, root, root.info(), pattern, logs=True))
    except OSError as error:
        raise storage_failure(root, error) from None
    if not found:
        name = source if is_named else Location.parse(source)
        raise InputError(f"{name}: {'matches' if pattern else 'holds'} no files")
    return sorted({file.location: file for file in found}.values(), key=_natural)


def _walk(
    root: Location, place: Location, info: fs.FileInfo, pattern: list[str], logs: bool
) -> Iterator[Found]:
    if info.type != fs.FileType.Directory:
        if info.type != fs.FileType.File and not pattern:
            raise InputError(f"{place}: is not a regular file; save its content to one")
        if pattern in ([], ["**"]):
            yield _describe(root, place, info)
        return
    entries = {child.name: entry for child, entry in place.entries().items()}
    if ".hoodie" in entries:
        raise InputError(f"{place}: is a Hudi table, whose files include deleted rows; give it as table:NAME")
    if logs and entries.keys() & {"_delta_log", "metadata"} and is_table(place):
        yield from _in_table(place, place, pattern, live_files(place))
        return
    deep = pattern[:1] == ["**"]
    if deep:
        yield from _walk(root, place, info, pattern[1:], logs)
    for name, entry in entries.items():
        if not NOT_DATA.search(name) and (not pattern or fnmatchcase(name, pattern[0])):
            yield from _walk(root, place / name, entry, pattern if deep else pattern[1:], logs)


def _in_table(root: Location, table: Location, pattern: list[str], live: list[DataFile]) -> list[Found]:
    walked = _walk(table, root, root.info(), pattern, logs=False) if root.exists() else ()
    listed = {file.location.path: file for file in walked}
    whole = not pattern and root == table
    name, found = str(table) if whole else "/".join([str(root), *pattern]), []
    for entry in live:
        location = entry.location
        if whole or location.path in listed:
            file = listed.get(location.path) or _describe(table, location, location.info())
            if file.size is None:
                raise InputError(f"{location}: is missing, though the log of {table} lists it")
            found.append(replace(file, partitions=entry.partitions, table=name, entry=entry))
    return found


def _natural(file: Found) -> list[str | int]:
    return [int(run) if n % 2 else run for n, run in enumerate(re.split(r"(\d+)", file.location.path))]


def _describe(root: Location, location: Location, info: fs.FileInfo) -> Found:
    folders = location.path[len(root.path) :].split("/")[:-1]
    partitions = tuple(
        (name, unquote(value)) for name, _, value in (f.partition("=") for f in folders) if value
    )
    return Found(location, info.size, info.mtime_ns, _day(root, location), partitions)


def _day(root: Location, location: Location) -> date | None:
    # A date in the name of a distant folder, such as a project's, says nothing about the file.
    near = len((root.parent if root == location else root).parent.path)
    path = RANDOM_ID.sub(lambda match: "x" * len(match[0]), location.path)
    dates = [(path[: m.start()].endswith("=") and "/" in path[m.end() :], m) for m in _DATE.finditer(path)]
    for is_partition, match in sorted(dates, key=lambda pair: pair[0])[::-1]:
        if match.end() > near or (
            is_partition and all("=" in f for f in path[match.end() :].split("/")[1:-1])
        ):
            with suppress(ValueError):
                return date(*(int(part) for part in match.groups() if part))
    return None
