"""Adding tonight's files to the history.

A file goes this way: `incoming` tells whether it is new, `staging` cleans it into parts, `reconciling` finds
which of its rows are known or corrected, and the ledger lists it as waiting for its audit.
"""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.errors import InputError
from longtail.history.claims import Claims, Selection
from longtail.history.erasure import erase_users
from longtail.history.evidence import Circumstances
from longtail.history.feedback import settle_feedback
from longtail.history.incoming import Incoming, sort_files
from longtail.history.ledger import Cause, Delivery, Ledger
from longtail.history.naming import NamedFile, fingerprint
from longtail.history.reconciling import Staged, reconcile
from longtail.history.rejects import refuse_too_many
from longtail.history.repair import Damage
from longtail.history.staging import new_delivery, plan_stretches, stage
from longtail.lake.location import Location
from longtail.readers.dataframes import query_files
from longtail.readers.reading import Reading
from longtail.readers.settings import InputSettings
from longtail.readers.survey import InputFile, is_query, readings_after, survey, with_layouts


@dataclass(frozen=True)
class Update:
    named: list[Delivery]
    """The deliveries, old and new, whose files were named tonight."""
    new: list[Delivery]
    """Those of them that no night has received before, other than a preview."""
    fingerprints: dict[str, str]
    """The hash of each named file's content."""


def update_history(
    cluster: Cluster,
    folder: Location,
    ledger: Ledger,
    files: Sequence[InputFile],
    settings: InputSettings,
    night: date,
    forgotten: np.ndarray,
) -> Update:
    """Store the events of the files that are new. If they are refused, nothing of them stays in `folder`."""
    queries, damage = folder / f"queries-{uuid.uuid4().hex}", Damage.find(folder, ledger)
    damage.unlist(ledger)
    erase_users(cluster, folder, ledger, forgotten)
    new: list[Delivery] = []
    try:
        given: list[InputFile] = []
        for file in files:
            given += query_files(cluster, file, settings, queries, ledger.readings) if file.query else [file]
        inputs = [*given, *_inputs_of(damage, given, settings, ledger.readings)]
        damaged = {delivery.number for delivery in damage.deliveries}
        named = fingerprint(cluster, inputs, dict(ledger.contents.values()), settings.encoding)
        incoming, known = sort_files(named, ledger, damaged, night)
        if any(file.input.known for own in incoming for file in own.files):
            # An unchanged file is read again if its rows were lost, or the other files of its folder changed.
            inputs = with_layouts(inputs, settings, ledger.readings)
            contents = {file.stamp: file.record.content for file in named}
            named = fingerprint(cluster, inputs, contents, settings.encoding)
            incoming, known = sort_files(named, ledger, damaged, night)
        damage.check_mended(incoming)
        previewed = [delivery for delivery in known if delivery.state == "waiting" and not delivery.counts]
        for delivery in previewed:
            delivery.end_preview(night)
        new += [
            _delivery(own, n, night, ledger) for n, own in enumerate(incoming, len(ledger.deliveries) + 1)
        ]
        stretches = plan_stretches(cluster, [(d, own.files) for d, own in zip(new, incoming, strict=True)])
        stage(cluster, folder, stretches, forgotten)
        ledger.feedback = settle_feedback(ledger, new, settings)
        refuse_too_many(folder, new, ledger.feedback, settings.max_bad_share)
        staged = [
            _staged(folder, ledger, d, own, named, settings) for d, own in zip(new, incoming, strict=True)
        ]
        reconcile(cluster, folder, ledger, staged)
    except Exception:
        for delivery in new:
            (folder / delivery.folder).delete()
        raise
    finally:
        queries.delete()
    for own in incoming:
        for number, places in own.outdates.items():
            ledger[number].outdate(places)
    if named:
        ledger.readings = readings_after(ledger.readings, given)
        plain = [file for file in named if file.version and not file.input.query]
        ledger.contents = {file.record.name: (file.stamp, file.record.content) for file in plain}
        ledger.surveyed = {file.record.name: file.surveyed(settings) for file in plain if file.input.has_rows}
    return Update(
        [*known, *new],
        [*previewed, *new],
        {file.record.name: file.record.content for file in named[: len(given)]},
    )


def _inputs_of(
    damage: Damage, given: Sequence[InputFile], settings: InputSettings, kept: Sequence[Reading]
) -> list[InputFile]:
    """Return the unchanged files of damaged deliveries that still lie where they were, but were not named."""
    records = [file for delivery in damage.deliveries if delivery.table_id is None for file in delivery.files]
    found = []
    for name in sorted({file.name for file in records} - {file.name for file in given}):
        with suppress(InputError):
            found += [] if is_query(name) else survey([name], settings, kept=kept)
    contents = {file.content for file in records}
    return [
        f.input for f in fingerprint(Cluster(), found, {}, settings.encoding) if f.record.content in contents
    ]


def _delivery(incoming: Incoming, number: int, night: date, ledger: Ledger) -> Delivery:
    delivery = new_delivery(
        number, incoming.name, incoming.day, night, [file.record for file in incoming.files]
    )
    delivery.table_id = incoming.table_id
    if incoming.outdates:
        delivery.revises = max(incoming.outdates)
        delivery.read_again = incoming.is_read_again and ledger[delivery.revises].state == "accepted"
    return delivery


def _staged(
    folder: Location,
    ledger: Ledger,
    delivery: Delivery,
    incoming: Incoming,
    named: Sequence[NamedFile],
    settings: InputSettings,
) -> Staged:
    """Gather what the ledger, a table's log and the settings say about a new delivery."""
    outdated, returning, mode = Selection(), Selection(), str(settings.history)
    may_expire = incoming.table_id is not None and not incoming.is_read_again and mode != "replace"
    oldest_day = None
    if may_expire and not delivery.is_timed:
        oldest_day = min((f.day or date.min for f in named if f.table_id == incoming.table_id), default=None)
    for number, places in incoming.outdates.items():
        earlier = ledger[number]
        if earlier.is_timed or not (earlier.day and oldest_day and earlier.day < oldest_day):
            outdated |= _rows_of(folder, earlier, places)
        if incoming.is_read_again and earlier.doubt and earlier.state == "accepted":
            mode = "append" if earlier.settled_as == "append" else "merge"
    for earlier in ledger.in_state("held", "dropped"):
        if earlier.is_of_table(incoming.name, incoming.table_id):
            returning |= Claims.load(folder, earlier).removes
    remaining = Selection()
    for earlier in ledger.deliveries if may_expire and incoming.outdates else ():
        if earlier.is_of_table(incoming.name, incoming.table_id) and earlier.counts:
            places = [place for place, file in enumerate(earlier.files) if not file.is_outdated]
            remaining |= _rows_of(folder, earlier, places) if places else Selection()
    overwritten = (
        None if incoming.outdates or incoming.table_id is not None else _overwritten(ledger, delivery)
    )
    circumstances = Circumstances(mode, overwritten, delivery.revises, may_expire)
    return Staged(delivery, circumstances, outdated, returning, remaining - outdated)


def _rows_of(folder: Location, delivery: Delivery, places: Sequence[int]) -> Selection:
    """Return the stored rows that some files of a delivery stand for."""
    rows = Selection.whole(part for part in delivery.parts if part.file in places)
    if len(places) == len(delivery.files) or delivery.repeating_files() & set(places):
        claims = Claims.load(folder, delivery)
        rows |= claims.keeps - Selection.whole(delivery.parts)
        # The log has deleted these, though the version in which it did so was not accepted.
        rows |= claims.removes if delivery.table_id is not None and not delivery.counts else Selection()
    return rows


def _overwritten(ledger: Ledger, new: Delivery) -> int | None:
    """Return the delivery that had this one's dated name, unless its files still lie beside the new ones."""
    namesakes = [
        d for d in ledger.deliveries if new.day and (d.name, d.day) == (new.name, new.day) and d.counts
    ]
    for earlier in namesakes[-1:]:
        if _share_a_path(earlier, new) or not Location.parse(earlier.files[0].name).exists():
            return earlier.number
    return None


def _share_a_path(earlier: Delivery, new: Delivery) -> bool:
    return bool({file.name for file in earlier.files} & {file.name for file in new.files})


def drop_corrected(ledger: Ledger, new: Sequence[Delivery]) -> None:
    """A delivery that is held or previewed, and has been corrected since, needs no decision any more."""
    for pending in (delivery for delivery in ledger.in_state("held", "waiting") if not delivery.counts):
        for delivery in new:
            if (
                not delivery.effect
                or delivery.number <= pending.number
                or pending.number in delivery.effect.carries
            ):
                continue
            is_same_day = delivery.day or pending.night == delivery.night
            is_read_again = delivery.revises == pending.number and delivery.table_id is None
            covers = not pending.is_timed or delivery.first <= pending.middle <= delivery.last
            is_restated = is_read_again or (covers and pending.number in delivery.effect.restates)
            if is_restated or (is_same_day and _share_a_path(pending, delivery)):
                pending.drop(Cause.CORRECTED, f"replaced by delivery {delivery.number}")
