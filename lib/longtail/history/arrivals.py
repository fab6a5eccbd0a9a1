"""Recognising which of tonight's files are new, and grouping them into deliveries."""

from __future__ import annotations

import hashlib
import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Protocol, TypeVar

from longtail.compute.cluster import Cluster
from longtail.history.ledger import DeliveredFile, Delivery, Ledger
from longtail.history.tasks import spread
from longtail.lake.location import Location
from longtail.lake.parallel import in_parallel
from longtail.readers.survey import InputFile, is_query

SCAN_SPEEDUP = 32
"""Hashing or scanning a file is this much faster than parsing it."""

# Spark, Hive, Redshift, Beam, Snowflake and BigQuery give these names to the parts of one export.
_SHARD = re.compile(r"^part[-_.]?(\w-)?\d|^\d{6}_\d|\d{4}_part_\d|-\d+-of-\d+|^data_\d+_\d|0{6}\d{6}(\.|$)")
_COMPRESSION = re.compile(r"\.(gz|bz2|zst|zstd)$")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NamedFile:
    """A file that was named tonight."""

    record: DeliveredFile
    input: InputFile
    version: str

    @property
    def day(self) -> date | None:
        return self.input.found.day if self.input.found and not self.input.query else None

    @property
    def table(self) -> str | None:
        return self.input.found.table if self.input.found and not self.input.query else None

    @property
    def export(self) -> str:
        return self.table or export_of(self.record.name)


@dataclass(frozen=True)
class Arrival:
    """Files that form one new delivery."""

    name: str
    day: date | None
    files: list[NamedFile]
    rereads: Delivery | None = None
    """The delivery that read these very files before, with other settings or into a part that is now lost."""


@dataclass
class Tonight:
    """What became of the files that were named tonight."""

    new: list[Arrival] = field(default_factory=list)
    known: list[Delivery] = field(default_factory=list)
    """The deliveries that are still there, unchanged."""


def export_of(name: str) -> str:
    """Return the name of the delivery that a file belongs to: its folder if it is one part of many."""
    folder, _, base = name.rpartition("/")
    return folder if not is_query(name) and _SHARD.search(base) else name


def slot_of(name: str) -> str:
    return name if is_query(name) else _COMPRESSION.sub("", name.rpartition("/")[2])


class _Exported(Protocol):
    @property
    def export(self) -> str: ...
    @property
    def day(self) -> date | None: ...


Exported = TypeVar("Exported", bound=_Exported)


def by_export(files: Iterable[Exported]) -> dict[tuple[str, date | None], list[Exported]]:
    groups: dict[tuple[str, date | None], list[Exported]] = {}
    for file in files:
        groups.setdefault((file.export, file.day), []).append(file)
    return groups


def fingerprint(
    cluster: Cluster, files: Sequence[InputFile], ledger: Ledger, encoding: str
) -> list[NamedFile]:
    """Hash each file, unless its storage vouches that it has not changed since last night."""
    found = [file.found for file in files if file.found]
    versions = list(in_parallel(lambda one: one.location.version(), found))
    contents = dict(ledger.contents.values())
    stamps = [f"{file.name} {version}" for file, version in zip(files, versions, strict=True)]
    unknown = {stamp: one for stamp, one in zip(stamps, found, strict=True) if stamp not in contents}
    places, sizes = (
        [one.location for one in unknown.values()],
        [one.size // SCAN_SPEEDUP for one in unknown.values()],
    )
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
        named.append(NamedFile(record, file, version))
    ledger.contents = {
        file.name: (stamp, contents[stamp])
        for file, stamp in zip(files, stamps, strict=True)
        if not file.query
    }
    return named


def _content_hash(location: Location) -> str:
    digest = hashlib.sha256()
    with location.filesystem.open_input_stream(location.native_path, compression=None) as stream:
        while block := stream.read_buffer(1 << 20):
            digest.update(block)
    return digest.hexdigest()[:32]


def sort_out(files: Sequence[NamedFile], ledger: Ledger, damaged: Sequence[Delivery]) -> Tonight:
    """Tell new deliveries from known ones. A file is known by its content, wherever it lies now."""
    owners = {file.key: one for one in ledger.deliveries for file in one.files if not one.retired}
    latest_at = {file.name: one for one in ledger.deliveries for file in one.files}
    keys, contents = {file.record.key for file in files}, {file.record.content for file in files}
    tonight, taken = Tonight(), set[str]()

    def owner(file: NamedFile) -> Delivery | None:
        first, latest = owners.get(file.record.key), latest_at.get(file.record.name)
        is_restored = latest and first and latest.revises == first.number and latest.state == "accepted"
        return None if is_restored else first

    def is_whole(delivery: Delivery) -> bool:
        return all(file.key in keys for file in delivery.files)

    def reread(file: NamedFile) -> Delivery | None:
        known, latest = owner(file), latest_at.get(file.record.name)
        if known:
            return known if known in damaged and is_whole(known) else None
        same = latest and any(one.content == file.record.content for one in latest.files)
        return latest if latest and same and all(one.content in contents for one in latest.files) else None

    for (name, day), group in by_export(files).items():
        filled = [file for file in group if file.input.layout]
        if not filled and any(one.name == name for one in ledger.deliveries) and not owner(group[0]):
            _log.warning("%s is empty now; its earlier rows stay in the history", name)
            continue
        group = [file for file in filled or group if file.record.key not in taken]
        taken |= {file.record.key for file in group}
        again = {one.number: one for one in map(reread, group) if one}
        earlier = [reread(file) or again.get(getattr(owner(file), "number", 0)) for file in group]
        for delivery in again.values():
            own = [file for file, one in zip(group, earlier, strict=True) if one is delivery]
            if delivery.state != "dropped" or delivery.is_replaced:
                tonight.new.append(Arrival(name, day, own, delivery))
        group = [file for file, one in zip(group, earlier, strict=True) if not one]
        if not all(map(owner, group)):
            # The unchanged parts of a rewritten export belong to its new version too.
            fresh = [file for file in group if not ((known := owner(file)) and is_whole(known))]
            tonight.new.append(Arrival(name, day, fresh))
            group = [file for file in group if file not in fresh]
        tonight.known += [known for file in group if (known := owner(file))]
    tonight.known = list({one.number: one for one in tonight.known}.values())
    return tonight
