"""Noticing that files of the history are lost, so that their input can be read again."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from longtail.errors import InputError
from longtail.history.claims import Claims, Selection
from longtail.history.incoming import Incoming
from longtail.history.ledger import Delivery, Ledger, Part
from longtail.lake.location import DamagedFileError, Location
from longtail.lake.parallel import in_parallel

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Damage:
    """The files that the ledger lists, and that are missing or cut short."""

    files: set[str]
    owners: list[tuple[Delivery, list[Part]]]
    """Each delivery that lost parts or claims, with those parts. None are given if its claims are lost."""
    keepers: list[tuple[Delivery, Selection]]
    """The deliveries that had some of the lost rows too, with the rows that they keep."""

    @classmethod
    def find(cls, folder: Location, ledger: Ledger) -> Damage:
        sizes = {file.path: info.size for file, info in (folder / "deliveries").files(recursive=True).items()}

        def is_sound(path: str, size: int | None = None) -> bool:
            file = folder / path
            return bool(sizes.get(file.path)) and (size in (None, sizes[file.path]) or _is_parquet(file))

        def load(delivery: Delivery) -> Claims | None:
            try:
                return Claims.load(folder, delivery)
            except (FileNotFoundError, DamagedFileError):
                return None

        def has_sound_claims(delivery: Delivery) -> bool:
            size = sizes.get((folder / delivery.claims_path).path)
            return (
                not delivery.has_claims
                or (bool(size) and size == delivery.claims_size)
                or bool(load(delivery))
            )

        owners: list[tuple[Delivery, list[Part]]] = []
        lost = set()
        for delivery in ledger.deliveries:
            gone = [part for part in delivery.parts if not is_sound(part.path, part.size)]
            lost |= {part.path for part in gone}
            lost |= {part.path for part in delivery.rejects if not is_sound(part.path)}
            if not has_sound_claims(delivery):
                lost.add(delivery.claims_path)
                owners.append((delivery, []))
            elif gone:
                owners.append((delivery, gone))
        pairs = zip(ledger.deliveries, in_parallel(load, ledger.deliveries), strict=True) if owners else ()
        keepers = [
            (delivery, claims.keeps) for delivery, claims in pairs if claims and lost & set(claims.keeps)
        ]
        return cls(lost, owners, keepers)

    def unlist(self, ledger: Ledger) -> None:
        """Take the lost files out of the ledger. It may be committed only after `check_mended`."""
        for delivery in ledger.deliveries:
            delivery.parts = [part for part in delivery.parts if part.path not in self.files]
            delivery.rejects = [part for part in delivery.rejects if part.path not in self.files]
            delivery.has_claims &= delivery.claims_path not in self.files

    @property
    def deliveries(self) -> list[Delivery]:
        """These are worth reading again."""
        return [delivery for delivery, _ in (*self.owners, *self.keepers) if delivery.state != "dropped"]

    def check_mended(self, incoming: Sequence[Incoming]) -> None:
        """Refuse to go on without rows that no file at hand can bring back."""
        reread = {number for delivery in incoming if delivery.is_read_again for number in delivery.outdates}
        recovered = Selection()
        for delivery, keeps in self.keepers:
            if delivery.number in reread:
                recovered |= keeps
        for delivery, parts in self.owners:
            if delivery.number in reread or (parts and not len(Selection.whole(parts) - recovered)):
                _log.warning("Stored rows of %s were lost, and are read again", delivery.label)
            elif delivery.state != "dropped":
                raise InputError(
                    f"stored rows of {delivery.label} are lost, and its input is gone or has changed; name "
                    f"that input again, or go on without it: `longtail history drop {delivery.number}`"
                )


def _is_parquet(file: Location) -> bool:
    try:
        file.read(pq.read_metadata)
    except (pa.ArrowInvalid, OSError):
        return False
    return True
