"""What a list's SQL sees of items and users: the columns of their files, and those from the history."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import one_chunk
from longtail.compute.cluster import Cluster
from longtail.dataset.ratings import Ratings
from longtail.errors import InputError
from longtail.outputs.history_columns import FROM_HISTORY, HistoryColumns

_FLAGS = {"item": "--items", "user": "--users"}


@dataclass(frozen=True)
class Cells:
    """A table of text under `item` and one under `user`. The first column of each holds the ids."""

    tables: Mapping[str, pa.Table]
    today: date
    from_history: Callable[[str, str, str], pa.Array]
    """It returns a column of `FROM_HISTORY`, given the setting that asks, the table and the name."""

    @classmethod
    def of_files(cls, items: pa.Table | None, users: pa.Table | None) -> Cells:
        """Return the files as they are, to try SQL on before there is a history."""
        blank = pa.nulls(1, pa.string())
        tables = {
            "item": items
            if items is not None and len(items)
            else pa.table({"item_id": blank, "title": blank}),
            "user": users if users is not None and len(users) else pa.table({"user_id": blank}),
        }
        return cls(tables, date.today(), lambda _, table, name: pa.nulls(len(tables[table]), pa.int32()))

    @classmethod
    def by_number(
        cls, cluster: Cluster, ratings: Ratings, items: pa.Table | None, users: pa.Table | None, today: date
    ) -> Cells:
        """Return a row for each item and user of the ratings. One that a file lacks has nulls."""
        user_ids = pa.concat_arrays([ratings.user_ids.read(block)["ids"] for block in ratings.blocks])
        by_item = _rows_for(ratings.items["ids"], "item_id", items)
        by_item = by_item.select([name for name in by_item.column_names if name != "title"])
        tables = {
            "item": by_item.add_column(1, "title", ratings.items["titles"]),
            "user": _rows_for(user_ids, "user_id", users),
        }
        return cls(tables, today, HistoryColumns(cluster, ratings).column)

    def count(self, table: str) -> int:
        return len(self.tables[table])

    def column(self, setting: str, table: str, name: str) -> pa.Array:
        """Case does not matter, as in SQL. A file's own column hides one of the history."""
        cells = self.tables[table]
        names = [column.lower() for column in cells.column_names]
        if name.lower() in names:
            return one_chunk(cells[names.index(name.lower())])
        if name.lower() in FROM_HISTORY[table]:
            return self.from_history(setting, table, name.lower())
        has_file = set(names) - {f"{table}_id", "title"}
        advice = f"it has {', '.join(cells.column_names)}" if has_file else f"give {_FLAGS[table]}"
        raise InputError(
            f"{setting}: the {table}s file has no column {name!r}; {advice}. "
            f"The history adds {', '.join(FROM_HISTORY[table])}"
        )


def _rows_for(ids: pa.Array, key: str, file: pa.Table | None) -> pa.Table:
    if file is None:
        return pa.table({key: ids})
    return file.take(pc.index_in(ids, one_chunk(file[key]))).set_column(0, key, ids)
