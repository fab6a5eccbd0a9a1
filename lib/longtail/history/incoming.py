"""Telling which of tonight's files are new, and grouping them into deliveries. Nothing here writes."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

from longtail.history.ledger import Delivery, Ledger
from longtail.history.naming import NamedFile

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Incoming:
    """Files that form one new delivery."""

    name: str
    day: date | None
    files: list[NamedFile]
    outdates: dict[int, list[int]] = field(default_factory=dict)
    """The files whose place it takes: the numbers of their deliveries, and their positions in these."""
    is_read_again: bool = False
    """Whether it has those very files, read with other settings or because their stored rows are lost."""
    table_id: str | None = None


def sort_files(
    files: Sequence[NamedFile], ledger: Ledger, damaged: Collection[int], night: date
) -> tuple[list[Incoming], list[Delivery]]:
    """Return the new deliveries, and the known ones that are still there."""
    plain: dict[tuple[str, date | None], list[NamedFile]] = defaultdict(list)
    tables: dict[tuple[str, str], list[NamedFile]] = defaultdict(list)
    for file in files:
        if file.table_id is None:
            plain[file.delivery_name, file.day].append(file)
        else:
            tables[file.delivery_name, file.table_id].append(file)
    sorter = _PlainFiles([file for group in plain.values() for file in group], ledger, damaged)
    found = [outcome for (name, day), group in plain.items() for outcome in sorter.sort(name, day, group)]
    for (name, table_id), group in tables.items():
        found += _table_changes(name, table_id, group, ledger, damaged, night)
    known = {outcome.number: outcome for outcome in found if isinstance(outcome, Delivery)}
    return [outcome for outcome in found if isinstance(outcome, Incoming)], list(known.values())


@dataclass
class _PlainFiles:
    """A file that no table's log lists is known by its content, wherever it lies now."""

    files: Sequence[NamedFile]
    ledger: Ledger
    damaged: Collection[int]
    seen: set[str] = field(default_factory=set)

    @cached_property
    def _by_key(self) -> dict[str, Delivery]:
        kept = (delivery for delivery in self.ledger.deliveries if not delivery.retired)
        return {file.key: delivery for delivery in kept for file in delivery.files}

    @cached_property
    def _by_path(self) -> dict[str, Delivery]:
        return {file.name: delivery for delivery in self.ledger.deliveries for file in delivery.files}

    @cached_property
    def _contents(self) -> set[str]:
        return {file.record.content for file in self.files}

    @cached_property
    def _whole(self) -> set[int]:
        """These deliveries have all their files named tonight, unchanged."""
        deliveries = self.ledger.deliveries
        return {d.number for d in deliveries if all(file.content in self._contents for file in d.files)}

    def _owner(self, file: NamedFile) -> Delivery | None:
        """A file that is put back over its own correction is new again."""
        owner, latest = self._by_key.get(file.record.key), self._by_path.get(file.record.name)
        is_put_back = owner and latest and latest.revises == owner.number and latest.state == "accepted"
        return None if is_put_back else owner

    def _read_before(self, file: NamedFile) -> Delivery | None:
        """Return the delivery to read again: it is damaged, or had this file under other settings."""
        if owner := self._owner(file):
            return owner if owner.number in self.damaged and owner.number in self._whole else None
        latest = self._by_path.get(file.record.name)
        is_same = latest and any(known.content == file.record.content for known in latest.files)
        return latest if latest and is_same and latest.number in self._whole else None

    def sort(self, name: str, day: date | None, group: list[NamedFile]) -> Iterator[Incoming | Delivery]:
        filled = [file for file in group if file.input.has_rows]
        if not (filled or self._owner(group[0])) and any(d.name == name for d in self.ledger.deliveries):
            _log.warning("%s is empty now; its earlier rows stay in the history", name)
            return
        group = [file for file in filled or group if file.record.key not in self.seen]
        self.seen |= {file.record.key for file in group}
        again = {delivery.number: delivery for delivery in map(self._read_before, group) if delivery}
        owners = [self._read_before(file) or self._owner(file) for file in group]
        for number, delivery in again.items():
            if delivery.state != "dropped" or delivery.is_replaced:
                own = [file for file, owner in zip(group, owners, strict=True) if owner is delivery]
                yield Incoming(name, day, own, {number: list(range(len(delivery.files)))}, is_read_again=True)
        rest = [pair for pair in zip(group, owners, strict=True) if not (pair[1] and pair[1].number in again)]
        is_rewritten, fresh = any(owner is None for _, owner in rest), []
        for file, owner in rest:
            # The unchanged files of a rewritten folder belong to its new version too.
            if owner and (owner.number in self._whole or not is_rewritten):
                yield owner
            else:
                fresh.append(file)
        if fresh:
            yield Incoming(name, day, fresh)


def _table_changes(
    name: str,
    table_id: str,
    files: Sequence[NamedFile],
    ledger: Ledger,
    damaged: Collection[int],
    night: date,
) -> Iterator[Incoming | Delivery]:
    """Yield what has changed between the files that a table's log lists and those that were read from it."""
    listed = {file.record.key: file for file in files if file.input.layout}
    contents = {file.record.content for file in files}
    is_timed = any(file.input.timed for file in files)
    # Without times, only its partition dates a row, so each day is a delivery of its own.
    outdates: dict[date | None, dict[int, list[int]]] = defaultdict(dict)
    unchanged, has_lost_files = set[str](), False
    for delivery in ledger.deliveries:
        is_later = not is_timed and delivery.day and delivery.day > night
        if not delivery.is_of_table(name, table_id) or delivery.retired:
            continue
        present = {place: file for place, file in enumerate(delivery.files) if not file.is_outdated}
        gone = {place for place, file in present.items() if file.key not in listed and not is_later}
        has_lost_files |= any(present[place].content not in contents for place in gone)
        # Claims do not say which file repeated a row, so the files that repeated any stand or fall together.
        if gone & (repeating := delivery.repeating_files() & present.keys()):
            gone |= repeating
        if delivery.number in damaged:
            gone = set(present)
        if gone:
            outdates[None if is_timed else delivery.day][delivery.number] = sorted(gone)
        unchanged |= {present[place].key for place in present.keys() - gone}
        if present.keys() - gone or delivery.state == "waiting":
            yield delivery
    new: dict[date | None, list[NamedFile]] = defaultdict(list)
    for key, file in listed.items():
        if key not in unchanged:
            new[None if is_timed else file.day].append(file)
    for day in sorted(new.keys() | outdates.keys(), key=lambda day: day or date.min):
        days = {file.day for file in new[day]}
        is_read_again = bool(outdates[day]) and not has_lost_files
        yield Incoming(
            name, days.pop() if len(days) == 1 else day, new[day], outdates[day], is_read_again, table_id
        )
