"""A run's table of rejected rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from longtail.data import stored
from longtail.data.cleaning import REJECTS, joined
from longtail.data.ids import one_chunk
from longtail.data.ledger import History, visible
from longtail.data.numbers import to_numpy
from longtail.data.stored import Stored
from longtail.data.tally import Window
from longtail.engine.cluster import Cluster
from longtail.errors import InputError
from longtail.lake.location import Location

_SCHEMA = REJECTS.insert(0, pa.field("file", pa.string()))


@dataclass(frozen=True)
class RejectsFile:
    """A stored file that holds rejects, or ratings among which are strays."""

    location: Location
    name: str
    rows_above: int
    rows: int
    strays_of: Window | None

    def read(self) -> pa.Table:
        if self.strays_of:
            table = stray_rejects(self.location.read_table(dictionaries=stored.IDS), self.strays_of)
        else:
            table = self.location.read_table()
        columns = [
            pa.repeat(self.name, len(table)),
            pc.add(table["row"], self.rows_above),
            *table.columns[1:],
        ]
        return pa.table(columns, schema=_SCHEMA)


def stray_rejects(ratings: pa.Table, window: Window) -> pa.Table:
    assert window.feedback
    ratings = window.in_time(ratings)
    strays = ratings.filter(window.strays(to_numpy(one_chunk(ratings["value"]))))
    reason = "negative count"
    if window.feedback.explicit:
        reason = f"rating outside the scale {window.feedback.low:g} to {window.feedback.high:g} (input.scale)"
    reasons, users = pa.repeat(reason, len(strays)), strays["user_id"].cast(pa.string())
    return pa.table([strays["row"], reasons, joined(strays.columns[:3]), users], schema=REJECTS)


def rejects_files(place: Location, name: str, source: Stored, history: History) -> Iterator[RejectsFile]:
    with_strays, above = {part.path for part in history.parts if part.strays}, 0
    for piece in source.pieces:
        for file, rows in piece.rejects.items():
            if rows:
                yield RejectsFile(place / file, name, above, rows, None)
        for file, part in piece.parts.items():
            if f"{place.name}/{file}" in with_strays:
                yield RejectsFile(place / file, name, above, part.rows, history.window)
        above += piece.length


def too_many(name: str, bad: int, total: int, limit: float, examples: pa.Table) -> InputError:
    reason = pc.value_counts(examples["reason"]).sort("descending", by="counts")[0]["values"].as_py()
    first: Mapping[str, object] = (
        examples.filter(pc.equal(examples["reason"], reason)).slice(0, 1).to_pylist()[0]
    )
    return InputError(
        f"{name}: {bad:,} of {total:,} rows are bad, more than input.max_bad_share = {limit:g} allows; "
        f"for example row {first['row']}, {str(first['text'])[:80]!r}: {reason}"
    )


def write_rejects(cluster: Cluster, folder: Location, history: History, destination: Location) -> None:
    """Write Parquet files of file, row, reason, text and user_id: one empty file if nothing was rejected."""
    files: list[RejectsFile] = []
    for key, source in visible(history.sources, history.until).items() if history.rejected else ():
        if marker := stored.load(folder / key):
            files += rejects_files(folder / key, source.name, marker, history)
    groups: list[list[RejectsFile]] = [[]]
    for file in files:
        if _rows(groups[-1]) > stored.PART_ROWS // 4:
            groups.append([])
        groups[-1].append(file)

    def write(job: tuple[int, list[RejectsFile]]) -> None:
        table = pa.concat_tables([_SCHEMA.empty_table(), *(file.read() for file in job[1])])
        (destination / f"part-{job[0]:05}.parquet").write_table(table)

    destination.delete()
    sizes = [stored.ROW_BYTES * _rows(group) for group in groups]
    stored.spread(cluster, "Writing rejects", write, list(enumerate(groups)), sizes)


def _rows(files: Sequence[RejectsFile]) -> int:
    return sum(file.rows for file in files)
