"""Removing stored rows: those of forgotten users, and files that the ledger no longer needs."""

from collections.abc import Collection
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import one_chunk
from longtail.compute.cluster import Cluster
from longtail.history.claims import Claims
from longtail.history.forgotten import is_forgotten, rejects_without_users, signature
from longtail.history.ledger import Ledger, Part
from longtail.history.parts import is_blank, read_part, rewrite_part
from longtail.history.replay import CHECKPOINT_FILE
from longtail.history.tasks import ROW_BYTES, spread
from longtail.lake.location import DamagedFileError, Location
from longtail.times import NO_TIME


def erase_users(cluster: Cluster, folder: Location, ledger: Ledger, forgotten: np.ndarray) -> None:
    """Blank the rows of these users in every part, and note that in the ledger. It is safe to repeat."""
    if ledger.erased == signature(forgotten):
        return
    if not len(forgotten):
        raise DamagedFileError(
            f"{folder.parent / 'forgotten.arrow'}: is lost with its copy, and erased users would come back; "
            "restore it from a backup, or run `longtail forget` again with all their ids"
        )
    parts = list(ledger.parts.values())
    sizes = [ROW_BYTES * part.rows for part in parts]
    erased = iter(spread(cluster, "Erasing users", partial(_erase_part, folder, forgotten), parts, sizes))
    for delivery in ledger.deliveries:
        delivery.parts = [next(erased) for _ in delivery.parts]
    erase_rejects(
        cluster,
        [folder / part.path for delivery in ledger.deliveries for part in delivery.rejects],
        forgotten,
    )
    ledger.erased = signature(forgotten)


def _erase_part(folder: Location, forgotten: np.ndarray, part: Part) -> Part:
    """Rows are blanked and not removed, because claims refer to them by position."""
    if not (folder / part.path).exists():
        return part
    ids = read_part(folder, part, ["user_id", "item_id"])
    blank = is_forgotten(ids["user_id"], forgotten) | is_blank(ids["item_id"])
    if blank.sum() == part.erased:
        return part
    events = read_part(folder, part)
    no_number = pa.scalar(np.nan, pa.float32())
    blanks = {"value": no_number, "price": no_number, "timestamp": NO_TIME, "row": 0}

    def blanked(name: str) -> pa.Array:
        cells = one_chunk(events[name])
        if pa.types.is_dictionary(cells.type):
            return pc.if_else(blank, "", cells.cast(pa.string())).dictionary_encode()
        return pc.if_else(blank, blanks.get(name, ""), cells)

    events = pa.table({name: blanked(name) for name in events.column_names})
    return rewrite_part(folder, part, part.path, events).model_copy(update={"erased": int(blank.sum())})


def erase_rejects(cluster: Cluster, files: list[Location], forgotten: np.ndarray) -> None:
    def erase(file: Location) -> None:
        before = file.read_table()
        if not (after := rejects_without_users(before, forgotten)).equals(before):
            file.write_table(after)

    sizes = {file: info.size for file in files if (info := file.info()).is_file}
    spread(cluster, "Erasing users", erase, list(sizes), list(sizes.values()))


def retire_replaced(folder: Location, ledger: Ledger, in_use: Collection[int]) -> None:
    """Unlist the rows of replaced deliveries that no other and no kept run needs."""
    replaced = {
        delivery.number
        for delivery in ledger.deliveries
        if delivery.is_replaced and delivery.number not in in_use
    }
    if all(ledger[number].retired and not ledger[number].parts for number in replaced):
        return
    needed = {
        path
        for delivery in ledger.deliveries
        if delivery.number not in replaced
        for path in Claims.load(folder, delivery).keeps
    }
    for delivery in (ledger[number] for number in replaced):
        delivery.parts = [part for part in delivery.parts if part.path in needed]
        delivery.rejects, delivery.has_claims, delivery.retired = [], False, True


def delete_unlisted(folder: Location, ledger: Ledger) -> None:
    """Delete what killed commands left, and what the saved ledger no longer lists."""
    if not ledger.deliveries:
        # Files beside an empty ledger are more likely a history that has lost its ledger than leftovers.
        return
    listed = {(folder / path).path for path in ledger.parts}
    listed |= {(folder / part.path).path for delivery in ledger.deliveries for part in delivery.rejects}
    listed |= {(folder / delivery.claims_path).path for delivery in ledger.deliveries if delivery.has_claims}
    folders = {path.rpartition("/")[0] for path in listed}
    for place in (folder / "deliveries").children():
        if place.path not in folders:
            place.delete()
    for file in (folder / "deliveries").files(recursive=True):
        if file.path not in listed:
            file.delete()
    for place in folder.entries():
        if place.name not in ("deliveries", CHECKPOINT_FILE) and not place.name.startswith("ledger."):
            place.delete()
