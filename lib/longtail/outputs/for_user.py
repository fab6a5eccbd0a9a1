"""Writing a list for every user: `recommendations`, and each named list of the kind `for_user`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from longtail.compute.cluster import Sums
from longtail.dataset.ratings import Ratings
from longtail.dataset.users import Users
from longtail.errors import InputError
from longtail.kernels.hashing import hash_ids, uniforms
from longtail.kernels.sparse import Rows, union
from longtail.lake.arrays import text_array
from longtail.lake.runs import Run
from longtail.outputs.freshness import Rotation, Steadiness
from longtail.outputs.output import Output
from longtail.outputs.places import CONTROL, Lists
from longtail.outputs.scope import Scope
from longtail.outputs.settings import ExcludingSettings
from longtail.outputs.tables import ROW_GROUP, lists_table
from longtail.outputs.user_lists import ListMaker
from longtail.readers.infer.values import word
from longtail.times import DAY

_CHUNK_PLACES = 2_000_000


def check_events(name: str, settings: ExcludingSettings, ratings: Ratings) -> None:
    if settings.exclude_days and not ratings.has_time:
        raise InputError(f"lists.{name}: exclude_days needs timestamps")
    known = [event for event in ratings.event_names if event]
    for event in settings.exclude or ():
        if known and word(event) not in known:
            raise InputError(
                f"lists.{name}.exclude: no event is called {event!r}; there are {', '.join(known[:20])}"
            )


def ruled_out(users: Users, settings: ExcludingSettings, now: int) -> Rows | None:
    """Return the items that a list's `exclude` rules out for each user, or None to go by `[rules]`."""
    if settings.exclude is None and settings.exclude_days is None:
        return None
    events, names = users.events, users.ratings.event_names or ("",)
    excluded = {word(name) for name in settings.exclude or ()}
    # An event without a name may be any of those that are listed.
    is_listed = np.array(
        [settings.exclude is None or name in excluded or bool(excluded and not name) for name in names]
    )
    counts = is_listed[events.names]
    if settings.exclude_days:
        counts &= events.times > now - settings.exclude_days * DAY
    return events.rows.where(counts)


def is_in_control(name: str, share: float, keys: np.ndarray) -> np.ndarray:
    """A user's group depends on their id and the list's name alone, so it is the same every night."""
    return np.asarray(uniforms(keys, int(hash_ids(text_array([name]))[0] >> np.uint64(2))) < share)


@dataclass(frozen=True)
class UserLists:
    """One output of lists by user. It travels to tasks."""

    run: Run
    output: Output
    settings: ExcludingSettings
    maker: ListMaker
    scope: Scope | None = None
    control: ListMaker | None = None
    control_share: float = 0
    now: int = 0
    steadiness: Steadiness | None = None
    rotation: Rotation | None = None

    @cached_property
    def _item_count(self) -> int:
        return self.maker.model.ratings.item_count

    def write(self, block: int) -> Sums:
        ratings = self.maker.model.ratings
        users, ids = ratings.users(block), ratings.user_ids.read(block)["ids"]
        resting = self.rotation.resting(users) if self.rotation else None
        quiet = self.steadiness.quiet_lists(users, self.output, self.maker.serve) if self.steadiness else None
        # Erased users keep their rows, without an id.
        users = users.take(np.flatnonzero(pc.not_equal(ids, "")))
        totals = Sums(rows=0, users=0, model_rows=0, new_rows=0, non_finite=0)
        with self.output.file(self.run, block).create() as stream:
            writer = None
            for _, some in users.batches(_CHUNK_PLACES // self.settings.n, len(users.rows.values)):
                table = self.table(some, ids.take(some.places), resting, quiet)
                writer = writer or pq.ParquetWriter(stream, table.schema, store_schema=False)
                writer.write_table(table, ROW_GROUP)
                totals += self._count(table)
            assert writer
            writer.close()
        return totals

    def table(
        self, users: Users, ids: pa.Array, resting: Rows | None = None, quiet: Lists | None = None
    ) -> pa.Table:
        """Return the lists of some users. `resting` and `quiet` have a row for each user of their block."""
        lists = Lists.empty(len(users), self.settings.n, self.maker.serve.reasons)
        for rows, maker, is_control in self._groups(users):
            some, steady = users.take(rows), Rows.empty(len(rows))
            banned = maker.rules.banned(some, ruled_out(some, self.settings, self.now))
            if resting:
                banned = union(self._item_count, banned, resting.take(some.places))
            due = np.arange(len(rows))
            if self.steadiness and quiet:
                before = quiet.take(some.places)
                lists.put(rows, before)
                steady = Rows.from_lists(before.items, before.scores)
                due = np.flatnonzero(~self.steadiness.can_stay(some, before, maker, banned))
            for inner, batch in maker.numbered_batches(some.take(due)) if len(due) else ():
                own = due[inner]
                made = maker.with_reasons(batch, maker.lists(batch, banned.take(own), steady.take(own)))
                # The last bit of a score depends on its batch, which is no reason to rewrite a list.
                changed = np.flatnonzero(~made.equals_roughly(lists.take(rows[own])))
                lists.put(rows[own[changed]], made.take(changed))
            if is_control:
                lists.origins[rows] = CONTROL
        return lists_table(lists, self.maker.sources, ids, users.ratings.items["ids"])

    def _groups(self, users: Users) -> Iterator[tuple[np.ndarray, ListMaker, bool]]:
        """Yield the users who may be served the same items by the same model, and their maker."""
        segments = self.scope.segments(users) if self.scope else np.zeros(len(users), np.int32)
        groups = 2 * segments + is_in_control(self.output.name, self.control_share, users.keys)
        for group in np.unique(groups).tolist():
            segment, is_control = divmod(group, 2)
            maker = self.control if is_control and self.control else self.maker
            narrowed = maker.narrowed_to(self.scope.allowed(segment)) if self.scope else maker
            yield np.flatnonzero(groups == group), narrowed, bool(is_control)

    def _count(self, table: pa.Table) -> Sums:
        counted = pc.value_counts(table["source"].cast(pa.string())).to_pylist()
        sources = {row["values"]: row["counts"] for row in counted}
        return Sums(
            rows=len(table),
            users=int(np.count_nonzero(table["rank"].to_numpy() == 1)),
            model_rows=sources.get(self.maker.model.name, 0),
            new_rows=sources.get("new", 0),
            non_finite=int(np.count_nonzero(~np.isfinite(table["score"].to_numpy()))),
        )
