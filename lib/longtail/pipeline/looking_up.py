"""Looking up what people did in the lists that had been live, and in the plain rule's."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import one_chunk
from longtail.dataset.ratings import blocks_of_keys
from longtail.dataset.users import Users
from longtail.evaluation.outcomes import ALL
from longtail.evaluation.plain_rule import PlainRule, plain_rules
from longtail.evaluation.responses import Responses, over_blocks
from longtail.evaluation.scoring import Chances
from longtail.history.keys import combined
from longtail.history.tasks import spread
from longtail.lake.location import Location
from longtail.outputs.earlier import positions_in
from longtail.outputs.kinds.by_user import UserListKind
from longtail.outputs.output import UNKNOWN_USER, Output, outputs_of
from longtail.outputs.scope import Scope
from longtail.outputs.sizes import column_hashes
from longtail.pipeline.serving import Serving

_ANYONE = np.uint64(0)
"""This owns a list that has no key."""


class _Looks(NamedTuple):
    """For some events: whose list could have held what. An event may be in several."""

    events: np.ndarray
    owners: np.ndarray
    entries: np.ndarray
    subjects: np.ndarray


@dataclass(frozen=True)
class LiveLists:
    """The lists of a finished run, and what people did while it was live."""

    serving: Serving
    responses: Responses
    has_baseline: bool = True
    """Whether the plain rule is tried too."""

    @property
    def outputs(self) -> list[Output]:
        """The rows for unknown users are scored as part of the list that they stand in for."""
        return [output for output in outputs_of(self.serving.run) if not output.stands_in_for]

    def allows_repeats(self, name: str) -> bool:
        kind = self.serving.lists.get(name)
        return kind is None or kind.allows_repeats(self.serving.config.rules)

    def chances(self, output: Output, repeats: bool) -> Chances:
        """An event counts if its owner had a list. Users of a control group had another."""
        looks, responses = self._looks(output), self.responses
        places = self._places(output, looks.owners)
        rows = _rows_of(places, combined(looks.owners, looks.entries))
        treated = places.filter(pc.not_equal(places["source"], "control"))
        chances = Chances(
            cases=combined(looks.subjects, looks.owners),
            subjects=looks.subjects,
            entries=looks.entries,
            names=responses.names[looks.events],
            is_relevant=(responses.is_target & (repeats | ~responses.is_repeat))[looks.events],
            revenue=responses.revenue[looks.events],
            sources=places["source"].take(rows).to_numpy(),
            ranks=np.stack([_ranks(places, rows), *self._plain_ranks(output, looks)]),
        )
        return chances.where(np.isin(looks.owners, treated["owner"].to_numpy()))

    def _looks(self, output: Output) -> _Looks:
        users, items = self.responses.users, self.responses.items
        events = np.arange(len(users))
        if output.entry == "user_id":
            return _Looks(events, items, users, subjects=items)
        if output.key == ("user_id",):
            return _Looks(events, np.where(self._user_places[1] >= 0, users, _ANYONE), items, users)
        if output.key == ("item_id",):
            # The list of an item is judged by what the same user turned to next.
            events = 1 + np.flatnonzero((users[1:] == users[:-1]) & (items[1:] != items[:-1]))
            return _Looks(events, items[events - 1], items[events], users[events])
        segments = self._segments(output)
        events = segments["event"].to_numpy()
        return _Looks(events, _owners(segments, output.key), items[events], users[events])

    @cached_property
    def _user_places(self) -> tuple[np.ndarray, np.ndarray]:
        """These are the block of each event's user in the run, and their place there or -1."""
        ratings, keys = self.serving.ratings, self.responses.users
        blocks, places = blocks_of_keys(keys, len(ratings.blocks)), np.full(len(keys), -1)
        for block in np.unique(blocks).tolist():
            places[blocks == block] = positions_in(ratings.keys("user", block), keys[blocks == block])
        return blocks, places

    @property
    def _user_blocks(self) -> list[int]:
        return list(np.unique(self._user_places[0]).tolist())

    @cached_property
    def _item_numbers(self) -> np.ndarray:
        """This is the run's number of each event's item, or -1."""
        keys = pa.array(self.serving.ratings.items["keys"])
        return np.asarray(pc.index_in(self.responses.items, keys).fill_null(-1).to_numpy())

    def _groups(self, output: Output, side: str) -> pa.Table:
        """Return the groups of items or of users that have a list each, with the output's column names."""
        groups = (Scope(self.serving.ratings, output.name).folder / f"{side}_groups.parquet").read_table()
        return groups.rename_columns([name.removeprefix("by ") for name in groups.column_names])

    def _segments(self, output: Output) -> pa.Table:
        """Return a row for each event and each segment that both its item and its user are in."""
        found = pa.table({"event": np.arange(len(self.responses))})
        if not output.key:
            return found
        items, users = self._groups(output, "item"), self._groups(output, "user")
        if names := [name for name in output.key if name in users.column_names]:
            by_user, groups = Scope(self.serving.ratings, output.name).by_user, np.full(len(found), -1)
            blocks, places = self._user_places
            for block in np.unique(blocks[places >= 0]).tolist():
                is_here = (blocks == block) & (places >= 0)
                groups[is_here] = by_user.read(block)["groups"][places[is_here]]
            found = found.filter(groups >= 0)
            for name in names:
                found = found.append_column(name, users[name].take(groups[groups >= 0]))
        found = found.append_column(
            "number", pa.array(self._item_numbers[found["event"].to_numpy()], pa.int64())
        )
        return found.join(items, "number", "item", "inner", right_suffix=" of item", use_threads=False)

    def _places(self, output: Output, wanted: np.ndarray) -> pa.Table:
        """Return the rows of the wanted owners, followed by those for unknown users."""
        run, tables = self.serving.run, []
        for part in (output, *(other for other in outputs_of(run) if other.stands_in_for == output.name)):
            files, task = self._files(part), partial(_read_places, part, np.unique(wanted))
            sizes = [file.info().size for file in files]
            tables += spread(self.serving.cluster, f"Scoring {part.name}", task, files, sizes)
        return pa.concat_tables([_as_places(output, output.schema.empty_table()), *tables])

    def _files(self, output: Output) -> list[Location]:
        """Of lists by user, only the files with the sampled users are needed."""
        run = self.serving.run
        is_by_user = output.key == ("user_id",)
        return output.files_of_blocks(run, self._user_blocks) if is_by_user else output.files(run)

    @cached_property
    def _plain_rules(self) -> list[PlainRule]:
        return plain_rules(self.serving.cluster, self.serving.ratings, self.serving.plan)

    def _plain_ranks(self, output: Output, looks: _Looks) -> list[np.ndarray]:
        if output.entry == "user_id" or not self.has_baseline:
            return []
        if output.key == ("user_id",):
            pairs = combined(looks.owners, looks.entries)
            return [
                _ranks(places, _rows_of(places, pairs)) for places in self._plain_user_lists(output, pairs)
            ]
        return [self._ranks_by_popularity(output, looks, rule) for rule in self._plain_rules]

    def _plain_user_lists(self, output: Output, wanted: np.ndarray) -> list[pa.Table]:
        """Return the places of the wanted pairs under each rule."""
        serving, kind, ratings = self.serving, self.serving.lists[output.name], self.serving.ratings
        assert isinstance(kind, UserListKind)
        pages = [kind.plain_page(serving, rule) for rule in self._plain_rules]
        blocks, places = self._user_places

        def of_block(block: int) -> list[pa.Table]:
            users = ratings.users(block).take(np.unique(places[(blocks == block) & (places >= 0)]))
            ids = ratings.user_ids.read(block)["ids"].take(users.places)
            tables = (_as_places(output, page.tables(users, ids)[0]) for page in pages)
            return [table.filter(pc.is_in(table["pair"], pa.array(wanted))) for table in tables]

        known = over_blocks(serving.cluster, "Trying the plain rule", of_block, ratings, self._user_blocks)
        for_anyone = [
            _as_places(UNKNOWN_USER, page.tables(Users.nobody(ratings), pa.array([""]))[0]) for page in pages
        ]
        return [pa.concat_tables(tables) for tables in zip(for_anyone, *known, strict=True)]

    def _ranks_by_popularity(self, output: Output, looks: _Looks, rule: PlainRule) -> np.ndarray:
        """The rule ranks the items that the list may hold, within each group of items if it has those."""
        serving, kind = self.serving, self.serving.lists.get(output.name)
        allowed = kind.allowed_for_anyone(serving) if kind else serving.rules.allowed
        items, groups = np.arange(len(allowed)), np.zeros(len(allowed), int)
        wanted = self._item_numbers[looks.events].astype(np.int64)
        if output.key not in ((), ("item_id",)):
            members = self._groups(output, "item")
            items, groups = members["item"].to_numpy(), members["group"].to_numpy().astype(int)
            wanted += self._segments(output)["group"].to_numpy().astype(np.int64) * len(allowed)
        items, groups = items[allowed[items]], groups[allowed[items]]
        order = np.lexsort((items, -rule.item_scores[items], groups))
        items, groups = items[order], groups[order]
        ranks = np.arange(len(items)) - np.searchsorted(groups, groups) + 1
        is_listed = ranks <= (kind.settings.n if kind else serving.config.similarities.k)
        places = pa.table({"pair": groups * len(allowed) + items, "rank": ranks}).filter(is_listed)
        return _ranks(places, _rows_of(places, wanted))


def _read_places(output: Output, wanted: np.ndarray, file: Location) -> pa.Table:
    texts = [*output.key, output.entry, *{"source"} & set(output.column_names)]
    table = file.read_table(["rank", *texts], texts)
    return _as_places(output, table.filter(np.isin(_owners(table, output.key), wanted)))


def _as_places(output: Output, rows: pa.Table) -> pa.Table:
    """Return the hash of each row's owner, that of its owner and entry together, its rank and its source."""
    owners = _owners(rows, output.key)
    sources = pa.repeat(UNKNOWN_USER.name if output.stands_in_for else ALL, len(rows))
    if "source" in rows.column_names and not output.stands_in_for:
        sources = rows["source"].cast(pa.string())
    pairs = combined(owners, column_hashes(rows[output.entry]))
    return pa.table(
        {"owner": owners, "pair": pairs, "rank": rows["rank"].cast(pa.int32()), "source": sources}
    )


def _owners(rows: pa.Table, key: tuple[str, ...]) -> np.ndarray:
    hashes = [column_hashes(rows[name]) for name in key]
    return combined(*hashes) if len(key) > 1 else hashes[0] if key else np.full(len(rows), _ANYONE)


def _rows_of(places: pa.Table, pairs: np.ndarray) -> pa.Array:
    return pc.index_in(pairs, one_chunk(places["pair"]))


def _ranks(places: pa.Table, rows: pa.Array) -> np.ndarray:
    return np.asarray(places["rank"].take(rows).fill_null(0).to_numpy(), np.int32)
