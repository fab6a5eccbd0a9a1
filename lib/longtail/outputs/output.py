"""The description of an output: a table of lists that a run writes and that the stores serve."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from longtail.lake.location import Location
from longtail.lake.records import write_stored
from longtail.lake.results import RecommendResult
from longtail.lake.runs import Run
from longtail.outputs.kinds.registry import open_list, parse_settings
from longtail.outputs.settings import UNKNOWN_SUFFIX

ColumnType = Literal["text", "integer", "real", "date", "text list"]
_Columns = tuple[tuple[str, ColumnType], ...]

_ARROW_TYPES = {
    "text": pa.string(),
    "integer": pa.int32(),
    "real": pa.float32(),
    "date": pa.date32(),
    "text list": pa.list_(pa.string()),
}


@dataclass(frozen=True)
class Output:
    """A folder of Parquet files in a run. The rows of one list are together, in rank order, in one file."""

    name: str
    key: tuple[str, ...]
    """The columns that say whose list a row is in. A table without any is one list."""
    columns: _Columns
    path: str
    """The folder, relative to the run."""
    stands_in_for: str | None = None
    """The list by user in whose place an unknown user gets this one."""

    @property
    def column_names(self) -> list[str]:
        return [name for name, _ in self.columns]

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, _ARROW_TYPES[kind]) for name, kind in self.columns])

    @property
    def entry(self) -> str:
        """This column holds what the lists are made of."""
        return next(
            name
            for name in ("neighbor_id", "item_id", "user_id")
            if name in self.column_names and name not in self.key
        )

    def folder(self, run: Run) -> Location:
        return run.folder / self.path

    def file(self, run: Run, part: int) -> Location:
        return self.folder(run) / f"part-{part:05}.parquet"

    def files(self, run: Run) -> list[Location]:
        return self.folder(run).children()

    def files_of_blocks(self, run: Run, blocks: Iterable[int]) -> list[Location]:
        """Return the files of a finished run that may hold the lists of these blocks' users or items.

        A list that failed has the rows of an earlier run, whose blocks may be cut in other places.
        """
        has_failed = self.name in run.result(RecommendResult).failed_lists
        return self.files(run) if has_failed else [self.file(run, block) for block in blocks]

    def count_rows(self, run: Run) -> int:
        """Count the rows that the files hold now, from their footers."""
        rows = 0
        for file in self.files(run):
            with file.open() as source:
                rows += pq.read_metadata(source).num_rows
        return rows


_ENTRY: _Columns = (
    ("rank", "integer"),
    ("item_id", "text"),
    ("score", "real"),
    ("source", "text"),
)
RECOMMENDATIONS = Output(
    name="recommendations",
    key=("user_id",),
    columns=(("user_id", "text"), *_ENTRY, ("because", "text list")),
    path="recommendations",
)
SIMILAR_ITEMS = Output(
    name="similar_items",
    key=("item_id",),
    columns=(
        ("item_id", "text"),
        ("rank", "integer"),
        ("neighbor_id", "text"),
        ("similarity", "real"),
        ("support", "integer"),
    ),
    path="similar_items",
)
UNKNOWN_USER = Output(
    name="unknown_user", key=(), columns=_ENTRY, path="unknown_user", stands_in_for="recommendations"
)
BUILT_IN_LISTS = (RECOMMENDATIONS, SIMILAR_ITEMS)
BUILT_IN = (*BUILT_IN_LISTS, UNKNOWN_USER)


def unknown_user_output(by_user: Output) -> Output:
    """Return the table with the rows that a list by user has for unknown users."""
    if by_user == RECOMMENDATIONS:
        return UNKNOWN_USER
    name, path = by_user.name + UNKNOWN_SUFFIX, by_user.path + UNKNOWN_SUFFIX
    return replace(UNKNOWN_USER, name=name, path=path, stands_in_for=by_user.name)


def outputs_of(run: Run) -> list[Output]:
    """Return every output of a run: the built-in ones, and then its named lists."""
    tables = run.request.config.get("lists", {})
    lists = [open_list(name, parse_settings(table)) for name, table in tables.items()]
    outputs = [output for named in lists for output in named.outputs]
    # The lists of version 0.2.0 came without rows for unknown users.
    recorded = recorded_rows(run) if any(output.stands_in_for for output in outputs) else {}
    return [*BUILT_IN, *(o for o in outputs if not (o.stands_in_for and recorded) or o.name in recorded)]


def recorded_rows(run: Run) -> dict[str, int]:
    """Return the rows of each output as the manifest records them."""
    return manifest.outputs if (manifest := run.manifest) else {}


def count_again(run: Run) -> None:
    """Bring the manifest's counts up to date after the files of a finished run were rewritten."""
    if manifest := run.manifest:
        rows = {output.name: output.count_rows(run) for output in outputs_of(run)}
        write_stored(run.folder / "manifest.json", manifest.model_copy(update={"outputs": rows}))
