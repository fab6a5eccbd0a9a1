"""Rejected rows: those that could not be read, and ratings outside the lake's scale."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from longtail.compute.cluster import Cluster
from longtail.errors import InputError
from longtail.feedback import Feedback
from longtail.history.ledger import Delivery, Part
from longtail.history.parts import column, read_part
from longtail.history.tasks import ROW_BYTES, spread
from longtail.lake.location import Location
from longtail.readers.cleaning import REJECTS, joined

_SCHEMA = REJECTS.insert(0, pa.field("file", pa.string()))


def out_of_scale_rejects(events: pa.Table, feedback: Feedback) -> pa.Table:
    events = events.filter(is_out_of_scale(column(events, "value"), feedback))
    reason = f"rating outside the scale {feedback.low:g} to {feedback.high:g} (input.scale)"
    text, users = joined(events.select(["user_id", "item_id", "value"]).columns), events["user_id"]
    return pa.table(
        [events["row"], pa.repeat(reason, len(events)), text, users.cast(pa.string())], schema=REJECTS
    )


def is_out_of_scale(values: np.ndarray, feedback: Feedback) -> np.ndarray:
    if not feedback.explicit:
        return np.zeros(len(values), bool)
    outside = (values < np.float32(feedback.low)) | (values > np.float32(feedback.high))
    return np.asarray(outside & ~np.isin(values, np.array(feedback.unrated, np.float32)))


def _reaches_out_of_scale(part: Part, feedback: Feedback) -> bool:
    return bool(
        is_out_of_scale(np.array([part.low, part.high], np.float32), replace(feedback, unrated=())).any()
    )


def _rejects_of(folder: Location, delivery: Delivery, feedback: Feedback) -> pa.Table:
    """Return the file, row, reason, text and user_id of each rejected row of a delivery."""
    found = [(part.file, part.rows_above, (folder / part.path).read_table()) for part in delivery.rejects]
    for part in delivery.parts:
        if _reaches_out_of_scale(part, feedback):
            found.append(
                (part.file, part.rows_above, out_of_scale_rejects(read_part(folder, part), feedback))
            )
    tables = [
        pa.table(
            [pa.repeat(delivery.files[file].name, len(rows)), pc.add(rows["row"], above), *rows.columns[1:]],
            schema=_SCHEMA,
        )
        for file, above, rows in found
    ]
    return pa.concat_tables([_SCHEMA.empty_table(), *tables])


def _work(delivery: Delivery, feedback: Feedback) -> int:
    read = sum(part.rows for part in delivery.parts if _reaches_out_of_scale(part, feedback))
    return ROW_BYTES * (delivery.rejected + read)


def refuse_too_many(folder: Location, new: Sequence[Delivery], feedback: Feedback, limit: float) -> None:
    """Stop the night if too many of its rows are bad, and name the file that is most at fault."""

    def counts(delivery: Delivery) -> tuple[int, int]:
        bad = delivery.rejected
        for tally in (tally for file in delivery.files for tally in file.tallies):
            outside = is_out_of_scale(np.array(list(tally.values), np.float32), feedback)
            bad += int(np.array(list(tally.values.values()), int)[outside].sum())
        return bad, delivery.rows + delivery.rejected

    excess = [bad - limit * total for bad, total in map(counts, new)]
    if sum(excess) <= 0:
        return
    worst = new[int(np.argmax(excess))]
    rejects, (bad, total) = _rejects_of(folder, worst, feedback), counts(worst)
    if len(rejects):
        reason = pc.value_counts(rejects["reason"]).sort("descending", by="counts")[0]["values"].as_py()
        first = rejects.filter(pc.equal(rejects["reason"], reason)).slice(0, 1).to_pylist()[0]
        # The row itself is a customer's id and purchase, which must stay out of logs.
        raise InputError(
            f"{first['file']}: {bad:,} of {total:,} rows are bad, more than input.max_bad_share = {limit:g} "
            f"allows; for example row {first['row']}: {reason}. `longtail check` shows such rows"
        )


@dataclass(frozen=True)
class EarlierRejects:
    """The rejects that an earlier run wrote under the same scale.

    Copying them saves a pass over their parts.
    """

    folder: Location
    deliveries: Collection[int]


def write_rejects(
    cluster: Cluster,
    folder: Location,
    deliveries: Sequence[Delivery],
    feedback: Feedback,
    destination: Location,
    earlier: EarlierRejects | None = None,
) -> int:
    """Write these deliveries' rejected rows as at least one Parquet file, and return their count."""
    revised = {delivery.revises for delivery in deliveries}
    # A later version of a file has rejected the same unreadable rows again, or has mended them.
    current = [
        delivery.model_copy(update={"rejects": []}) if delivery.number in revised else delivery
        for delivery in deliveries
    ]
    chosen = {
        f"part-{delivery.number:05}.parquet": delivery for delivery in current if _work(delivery, feedback)
    }
    destination.delete()
    if not chosen:
        (destination / "part-00000.parquet").write_table(_SCHEMA.empty_table())
    rows = 0
    if earlier and set(earlier.deliveries) <= {delivery.number for delivery in deliveries}:
        revised_since = {
            delivery.revises for delivery in deliveries if delivery.number not in earlier.deliveries
        }
        for file in earlier.folder.children():
            if file.name in chosen and chosen[file.name].number not in revised_since:
                file.copy_to(destination / file.name)
                rows += file.read(pq.read_metadata).num_rows
                del chosen[file.name]

    def write(job: tuple[str, Delivery]) -> int:
        rejects = _rejects_of(folder, job[1], feedback)
        (destination / job[0]).write_table(rejects)
        return len(rejects)

    sizes = [_work(delivery, feedback) for delivery in chosen.values()]
    return rows + sum(spread(cluster, "Writing rejects", write, list(chosen.items()), sizes))
