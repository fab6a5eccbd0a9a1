"""Answers from a finished run, without Spark."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from longtail.dataset.ratings import Ratings
from longtail.dataset.users import Users
from longtail.errors import InputError
from longtail.kernels.hashing import hash_ids
from longtail.lake.arrays import text_array
from longtail.lake.location import Location
from longtail.lake.results import EvaluateResult, IngestResult, RecommendResult, TrainResult
from longtail.lake.runs import Run
from longtail.models.base import Model, Plan
from longtail.outputs.output import (
    RECOMMENDATIONS,
    SIMILAR_ITEMS,
    Output,
    outputs_of,
    unknown_user_output,
)
from longtail.outputs.settings import MAX_LIST, RulesSettings

Row = dict[str, Any]
_SortKeys = Callable[[pa.Array], Any]
"""This gives, for some ids, the keys by which the files of their lists are sorted."""


@dataclass(frozen=True)
class Lookup:
    run: Run

    @cached_property
    def ratings(self) -> Ratings:
        return Ratings.of(self.run)

    def model(self, name: str) -> Model:
        model = Plan.of(self.run.request.config, self.run.result(IngestResult).split).model(
            name, self.ratings
        )
        if not model.fitted:
            fitted = ", ".join(self.run.result(TrainResult).models)
            raise InputError(f"run {self.run.name} did not fit {name}, only {fitted}; add it to train.models")
        return model

    def rater(self) -> Model:
        """Return the served model, unless it predicts no ratings and another does: then the best."""
        result = self.run.result(EvaluateResult)
        served = self.run.result(RecommendResult).served
        return self.model(served if "rmse" in result.test[served] else result.rater or served)

    def item_number(self, item_id: str) -> int:
        """Return the item's number, or -1 if it is unknown."""
        ids = self.ratings.items["ids"]
        number = bisect_left(ids, item_id, key=lambda value: value.as_py())
        return number if number < len(ids) and ids[number].as_py() == item_id else -1

    def item_id(self, number: int) -> str:
        return str(self.ratings.items["ids"][number].as_py())

    def title(self, item_id: str) -> str:
        """A list that kept its last good rows may hold an item that the run does not know."""
        number = self.item_number(item_id)
        return str(self.ratings.items["titles"][number].as_py()) if number >= 0 else item_id

    def matching_items(self, text: str) -> list[int]:
        """Return the item with this id, or those with this title, or those with all its words."""
        if (number := self.item_number(text)) >= 0:
            return [number]
        titles = pc.utf8_lower(self.ratings.items["titles"])
        found = pc.indices_nonzero(pc.equal(titles, text_array([text.lower()])[0])).to_pylist()
        if not found and text.split():
            matches = [
                set(pc.indices_nonzero(pc.match_substring(titles, word)).to_pylist())
                for word in text.lower().split()
            ]
            found = set.intersection(*matches)
        return sorted(found, key=lambda item: (-self.ratings.item_counts[item], item))

    def user(self, user_id: str) -> Users:
        """Return one user, with place -1 if they are unknown."""
        if user_id in self._sampled:
            return self._sampled[user_id]
        return next(self.ratings.find_users(text_array([user_id])))[1]

    @cached_property
    def _sampled(self) -> dict[str, Users]:
        """`sample_users` leaves its users here, as their histories and lists are asked for next."""
        return {}

    def sample_users(self, count: int) -> list[str]:
        """Return users with ratings, the same every night as far as they remain."""
        found: list[str] = []
        for block in self.ratings.blocks:
            users, ids = self.ratings.users(block), self.ratings.user_ids.read(block)["ids"]
            for row in np.flatnonzero(users.rows.lengths)[: count - len(found)].tolist():
                found.append(ids[row].as_py())
                self._sampled[found[-1]] = users.take(np.array([row]))
            if len(found) == count:
                break
        return found

    def history(self, user_id: str, count: int) -> list[Row]:
        """Return item_id and value of the user's highest ratings, the latest first among equals."""
        user = self.user(user_id)
        order = np.lexsort((user.times, user.rows.values))[::-1][:count]
        return [
            {"item_id": self.item_id(int(user.rows.indices[e])), "value": float(user.rows.values[e])}
            for e in order
        ]

    def output(self, name: str) -> Output:
        outputs = {output.name: output for output in outputs_of(self.run)}
        if name not in outputs:
            raise InputError(f"run {self.run.name} has no list {name!r}; it has {', '.join(outputs)}")
        return outputs[name]

    def recommendations(self, user_id: str, output: Output = RECOMMENDATIONS) -> list[Row] | None:
        """Return the rows of a user's list, or None for an unknown user."""
        user = self.user(user_id)
        if user.places[0] < 0:
            return None
        return list(self.of_users(text_array([user_id]), output, user.block).to_pylist())

    def of_users(self, user_ids: pa.Array, output: Output, block: int) -> pa.Table:
        """Return the rows of these users, who are all in one block."""
        return self._lists_of(user_ids, output, block, hash_ids)

    def _lists_of(self, owners: pa.Array, output: Output, block: int, sort_keys: _SortKeys) -> pa.Table:
        files = output.files_of_blocks(self.run, [block])
        tables = [_rows_of(file, output.key[0], owners, sort_keys) for file in files]
        return pa.concat_tables(tables) if tables else output.schema.empty_table()

    def shown_to(self, user_id: str, output: Output) -> list[Row]:
        """Return the rows that a user gets of a list, whether the run knows them or not."""
        if output.key and (rows := self.recommendations(user_id, output)) is not None:
            return rows
        shown = unknown_user_output(output) if output.key else output
        return self.first_rows(shown, MAX_LIST) if shown in outputs_of(self.run) else []

    def first_rows(self, output: Output, count: int) -> list[Row]:
        """Return the first rows of an output, up to `count`."""
        rows: list[Row] = []
        for file in output.files(self.run):
            if len(rows) < count:
                with file.open() as source:
                    batches = pq.ParquetFile(source).iter_batches(count - len(rows), use_threads=False)
                    rows += [row for batch in islice(batches, 1) for row in batch.to_pylist()]
        return rows

    def related(self, number: int, name: str, n: int) -> list[Row]:
        """Return rank, neighbor_id and similarity, from a model's factors or links, or from `content`."""
        # These are slow to import, and other answers do without them.
        from longtail.outputs.rules import Rules
        from longtail.outputs.similar_items import related_items

        model = Plan().model("content_profile", self.ratings) if name == "content" else self.model(name)
        model.check_data()
        rules = Rules.load(self.ratings, RulesSettings(**self.run.request.config["rules"]))
        rows = related_items(model, np.array([number], np.int32), rules, n)
        found = zip(map(self.item_id, rows.indices.tolist()), rows.values.tolist(), strict=True)
        return [{"rank": rank, "neighbor_id": i, "similarity": s} for rank, (i, s) in enumerate(found, 1)]

    def of_item(self, number: int, output: Output = SIMILAR_ITEMS) -> list[Row]:
        """Return the rows of an item's list."""
        block = int(np.searchsorted(self.ratings.item_bounds, number, side="right")) - 1
        owners = text_array([self.item_id(number)])
        return list(self._lists_of(owners, output, block, lambda ids: ids.to_pylist()).to_pylist())


def _rows_of(location: Location, column: str, owners: pa.Array, sort_keys: _SortKeys) -> pa.Table:
    """The file is sorted, so binary searches over its row groups find the few to read."""
    with location.open() as source:
        file = pq.ParquetFile(source)
        groups = [group for group in range(file.num_row_groups) if file.metadata.row_group(group).num_rows]

        @cache
        def last_key(group: int) -> Any:
            ids = file.read_row_group(group, [column], use_threads=False)[column]
            return sort_keys(ids[-1:].combine_chunks())[0]

        wanted: set[int] = set()
        for key in sort_keys(owners):
            # A list that reaches the end of a group may go on in the next.
            first, last = (search(groups, key, key=last_key) for search in (bisect_left, bisect_right))
            wanted.update(groups[first : last + 1])
        table = file.read_row_groups(sorted(wanted), use_threads=False)
    return table.filter(pc.is_in(table[column], owners))
