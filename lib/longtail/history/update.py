"""Adding tonight's files to the history.

A file goes this way: `arrivals` tells whether it is new, `staging` cleans it into parts, `reconciling` finds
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
from longtail.history.arrivals import NamedFile, fingerprint, sort_out
from longtail.history.corrections import shares_a_path
from longtail.history.erasure import erase_users
from longtail.history.feedback import settle_feedback
from longtail.history.ledger import Cause, Delivery, Ledger
from longtail.history.reconciling import reconcile
from longtail.history.rejects import refuse_too_many
from longtail.history.repair import Damage
from longtail.history.staging import new_delivery, plan_readings, stage
from longtail.lake.location import Location
from longtail.readers.dataframes import query_files
from longtail.readers.settings import InputSettings
from longtail.readers.survey import InputFile, is_query, survey


@dataclass(frozen=True)
class Update:
    named: list[Delivery]
    """The deliveries, old and new, whose files were named tonight."""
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
    queries = folder / f"queries-{uuid.uuid4().hex}"
    damage = Damage.find(folder, ledger)
    damage.unlist(ledger)
    erase_users(cluster, folder, ledger, forgotten)
    new: list[tuple[Delivery, list[NamedFile]]] = []
    try:
        given = [part for file in files for part in _as_files(cluster, file, settings, queries)]
        named = fingerprint(
            cluster, [*given, *_inputs_of(damage, given, settings)], ledger, settings.encoding
        )
        tonight = sort_out(named, ledger, damage.deliveries)
        damage.check_mended(tonight.new)
        for number, arrival in enumerate(tonight.new, len(ledger.deliveries) + 1):
            delivery = new_delivery(
                number, arrival.name, arrival.day, night, [f.record for f in arrival.files]
            )
            delivery.is_table = any(file.table for file in arrival.files)
            if arrival.rereads:
                delivery.revises, delivery.read_again = (
                    arrival.rereads.number,
                    arrival.rereads.state == "accepted",
                )
            new.append((delivery, arrival.files))
        deliveries = [delivery for delivery, _ in new]
        stage(cluster, folder, plan_readings(cluster, new), forgotten)
        ledger.feedback = settle_feedback(ledger, deliveries, settings)
        refuse_too_many(folder, deliveries, ledger.feedback, settings.max_bad_share)
        reconcile(cluster, folder, ledger, deliveries, tonight.known, settings.history)
    except Exception:
        for delivery, _ in new:
            (folder / delivery.folder).delete()
        raise
    finally:
        queries.delete()
    _drop_corrected(ledger, deliveries)
    fingerprints = {file.record.name: file.record.content for file in named[: len(given)]}
    return Update([*tonight.known, *deliveries], fingerprints)


def _as_files(
    cluster: Cluster, file: InputFile, settings: InputSettings, folder: Location
) -> list[InputFile]:
    return query_files(cluster, file, settings, folder) if file.query else [file]


def _inputs_of(damage: Damage, given: Sequence[InputFile], settings: InputSettings) -> list[InputFile]:
    """Return the unchanged files of damaged deliveries that still lie where they were, but were not named."""
    wanted = {file.name for one in damage.deliveries for file in one.files} - {file.name for file in given}
    found = []
    for name in sorted(wanted):
        with suppress(InputError):
            found += [] if is_query(name) else survey([name], settings)
    contents = {file.content for one in damage.deliveries for file in one.files}
    hashed = fingerprint(Cluster(), found, Ledger(), settings.encoding)
    return [file.input for file in hashed if file.record.content in contents]


def _drop_corrected(ledger: Ledger, new: Sequence[Delivery]) -> None:
    """A held file that has been corrected in place needs no decision any more."""
    for held in ledger.in_state("held"):
        for delivery in new:
            is_same_day = delivery.day or held.night == delivery.night or delivery.revises == held.number
            if is_same_day and shares_a_path(held, delivery):
                held.drop(Cause.CORRECTED, f"replaced by delivery {delivery.number}")
