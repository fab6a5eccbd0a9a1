"""The files that were named tonight: their fingerprints, and which of them belong together."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from longtail.compute.cluster import Cluster
from longtail.history.ledger import DeliveredFile
from longtail.history.tasks import spread
from longtail.lake.location import Location
from longtail.lake.parallel import in_parallel
from longtail.readers.files import Found
from longtail.readers.reading import Surveyed
from longtail.readers.settings import InputSettings
from longtail.readers.survey import InputFile, is_query, terms_of

SCAN_SPEEDUP = 32
"""Hashing or scanning a file is this much faster than parsing it."""

# Spark, Hive, Redshift, Beam, Snowflake and BigQuery give these names to the files of one result.
_SHARD = re.compile(r"^part[-_.]?(\w-)?\d|^\d{6}_\d|\d{4}_part_\d|-\d+-of-\d+|^data_\d+_\d|0{6}\d{6}(\.|$)")


@dataclass(frozen=True)
class NamedFile:
    """A file that was named tonight."""

    record: DeliveredFile
    input: InputFile
    version: str
    """What its storage reported. This is "" for a table's file, which never changes."""

    @property
    def stamp(self) -> str:
        return f"{self.record.name} {self.version}"

    def surveyed(self, settings: InputSettings) -> Surveyed:
        assert self.input.found
        return Surveyed(
            version=self.version,
            terms=terms_of(self.input.found, settings),
            key=self.record.key,
            meaning=self.record.meaning,
            timed=self.input.timed,
        )

    @property
    def _found(self) -> Found | None:
        return None if self.input.query else self.input.found

    @property
    def day(self) -> date | None:
        return self._found.day if self._found else None

    @property
    def table_id(self) -> str | None:
        return self._found.entry.table_id if self._found and self._found.entry else None

    @property
    def delivery_name(self) -> str:
        return (self._found.table if self._found else None) or delivery_name(self.record.name)


def delivery_name(file_name: str) -> str:
    """Return the name of the delivery that a file belongs to: its folder if it is one of many."""
    folder, _, base = file_name.rpartition("/")
    return folder if not is_query(file_name) and _SHARD.search(base) else file_name


def fingerprint(
    cluster: Cluster, files: Sequence[InputFile], known: Mapping[str, str], encoding: str
) -> list[NamedFile]:
    """Hash each file, unless a table's log names its content, or its `NamedFile.stamp` is `known`."""
    found = [file.found for file in files if file.found]
    versions = list(in_parallel(_version, files))
    stamps = [f"{file.name} {version}" for file, version in zip(files, versions, strict=True)]
    by_stamp = dict(zip(stamps, found, strict=True))
    contents = {**known, **{stamp: file.entry.key for stamp, file in by_stamp.items() if file.entry}}
    unknown = {stamp: file for stamp, file in by_stamp.items() if stamp not in contents}
    places = [file.location for file in unknown.values()]
    sizes = [file.size // SCAN_SPEEDUP for file in unknown.values()]
    contents |= zip(
        unknown, spread(cluster, "Fingerprinting files", _content_hash, places, sizes), strict=True
    )
    named = []
    for file, stamp, version in zip(files, stamps, versions, strict=True):
        # Files without rows are all alike, so only their names tell them apart.
        reading = f"{contents[stamp]} {encoding} {file.layout!r}" if file.layout else file.name
        record = DeliveredFile(
            name=file.name,
            content=contents[stamp],
            key=hashlib.sha256(reading.encode()).hexdigest()[:32],
            meaning=file.layout.rule.meaning if file.layout else "presence",
        )
        if file.known:
            record.key, record.meaning = file.known.key, file.known.meaning
        named.append(NamedFile(record, file, version))
    return named


def _version(file: InputFile) -> str:
    if file.known:
        return file.known.version
    return file.found.location.version() if file.found and not file.found.entry else ""


def _content_hash(location: Location) -> str:
    digest = hashlib.sha256()
    with location.open_stream() as stream:
        while block := stream.read_buffer(1 << 20):
            digest.update(block)
    return digest.hexdigest()[:32]
