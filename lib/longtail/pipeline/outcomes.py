"""Scoring the lists that were live against the events that followed them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.evaluation.outcomes import ALL, Experiment, NightOutcomes, Outcome
from longtail.history.keys import combined
from longtail.history.ledger import Ledger
from longtail.history.tasks import spread
from longtail.kernels.hashing import uniforms
from longtail.lake.location import Location
from longtail.outputs.earlier import Earlier
from longtail.outputs.for_user import is_in_control
from longtail.outputs.output import RECOMMENDATIONS, Output, outputs_of
from longtail.outputs.sizes import column_hashes
from longtail.pipeline.context import Context, deliveries_of, history_of
from longtail.pipeline.serving import Serving
from longtail.times import end_of

_SAMPLE_EVENTS = 500_000
_SAMPLE_SEED = 77
_EVERYONE = np.uint64(0)


@dataclass(frozen=True)
class _NewEvents:
    """The likes of a sample of users since the live run, in time order for each. Ids are hashes."""

    user_ids: pa.Array
    users: np.ndarray
    items: np.ndarray
    names: np.ndarray


def measure_outcomes(context: Context) -> NightOutcomes | None:
    """Return None if there is no live run, or nothing has happened since."""
    if not (before := context.previous_run) or not deliveries_of(before):
        return None
    ledger, ratings = Ledger.load(context.lake.history), context.ratings
    then, added = history_of(before), history_of(context.run).rows
    newest = max(ledger[number].last for number in then.deliveries)
    since = min(newest, end_of(then.until) or newest) if ratings.has_time else None
    share = _SAMPLE_EVENTS / max(added - then.rows, 1)
    task = partial(_new_events, Earlier(before, ratings), since, share)
    found = spread(
        context.cluster,
        "Finding new events",
        task,
        ratings.blocks,
        [ratings.count * 8 // len(ratings.blocks)] * len(ratings.blocks),
    )
    events = _NewEvents(
        pa.concat_arrays([one.user_ids for one in found]),
        *(np.concatenate([getattr(one, name) for one in found]) for name in ("users", "items", "names")),
    )
    if not len(events.users):
        return None
    scoring = _Scoring(Serving.of_finished(before, context.cluster), events, ratings.event_names, share)
    scored = [scoring.of(output) for output in outputs_of(before) if not output.stands_in_for]
    return NightOutcomes(
        night=context.run.date,
        lists_of=before.name,
        outcomes=tuple(one for outcomes, _ in scored for one in outcomes),
        experiments=tuple(one for _, experiments in scored for one in experiments),
    )


def _new_events(earlier: Earlier, since: int | None, share: float, block: int) -> _NewEvents:
    ratings = earlier.tonight
    users = ratings.users(block)
    fresh = earlier.responses(users) if since is None else users.rows.where(users.times > since)
    rows = np.flatnonzero((fresh.lengths > 0) & (uniforms(users.keys, _SAMPLE_SEED) < share))
    users, fresh = users.take(rows), fresh.take(rows)
    events = users.events
    width = np.int64(ratings.item_count)
    if since is None:
        is_new = np.isin(events.rows.owners() * width + events.items, fresh.owners() * width + fresh.indices)
    else:
        is_new = events.times > since
    events = events.where(is_new & (ratings.feedback.strength(events.values) > 0))
    ids = ratings.user_ids.read(block)["ids"].take(rows)
    return _NewEvents(ids, events.rows.spread(users.keys), ratings.items["keys"][events.items], events.names)


@dataclass(frozen=True)
class _Scoring:
    live: Serving
    events: _NewEvents
    event_names: tuple[str, ...]
    share: float

    def of(self, output: Output) -> tuple[list[Outcome], list[Experiment]]:
        named, events = self.live.lists.get(output.name), self.events
        control_share = named.control_share if named else 0
        # A list for each group of users is not scored.
        if named and named.user_columns:
            return [], []
        owners, entries = self._chances(output)
        files = output.files(self.live.run)
        task, sizes = partial(_read_places, output, np.unique(owners)), [file.info().size for file in files]
        places = pa.concat_tables(spread(self.live.cluster, f"Scoring {output.name}", task, files, sizes))
        has_list = np.isin(owners, places["owner"].to_numpy())
        pairs, popular = combined(owners, entries), self._popular_hits(output, owners, entries)
        sources = pc.take(places["source"], pc.index_in(pairs, places["pair"].combine_chunks())).to_numpy(
            zero_copy_only=False
        )
        is_control = np.zeros(len(pairs), bool)
        if control_share:
            is_control = is_in_control(output.name, control_share, events.users)
        outcomes = list(self._outcomes(output.name, pairs, has_list & ~is_control, sources, popular))
        if not control_share:
            return outcomes, []
        is_hit = pc.is_valid(pa.array(sources, pa.string())).to_numpy(zero_copy_only=False)
        return outcomes, list(self._experiments(output.name, control_share, is_hit))

    def _chances(self, output: Output) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each event, whose list could have held what."""
        users, items = self.events.users, self.events.items
        if output.entry == "user_id":
            return items, users
        if output.entry == "neighbor_id":
            follows = np.append(False, (users[1:] == users[:-1]) & (items[1:] != items[:-1]))
            return np.where(follows, np.roll(items, 1), _EVERYONE), items
        return users if "user_id" in output.key else np.full(len(items), _EVERYONE), items

    def _popular_hits(self, output: Output, owners: np.ndarray, entries: np.ndarray) -> np.ndarray | None:
        if output.entry == "user_id":
            return None
        if "user_id" not in output.key:
            config = self.live.config
            n = config.lists[output.name].n if output.name in config.lists else config.similarities.k
            maker = self.live.user_lists(RECOMMENDATIONS.name, "popular").maker
            return np.isin(entries, self.live.ratings.items["keys"][maker.popular[:n]])
        lists, ids, listed = self.live.user_lists(output.name, "popular"), self.events.user_ids, []
        for positions, users in self.live.ratings.find_users(ids):
            known = np.flatnonzero(users.places >= 0)
            table = lists.table(users.take(known), ids.take(positions[known]))
            listed.append(combined(column_hashes(table["user_id"]), column_hashes(table["item_id"])))
        return np.isin(combined(owners, entries), np.concatenate(listed))

    def _outcomes(
        self,
        name: str,
        pairs: np.ndarray,
        counts: np.ndarray,
        sources: np.ndarray,
        popular: np.ndarray | None,
    ) -> Iterator[Outcome]:
        named = {event: self.events.names == number for number, event in enumerate(self.event_names) if event}
        for event, is_event in ({ALL: counts} | named).items():
            rows = np.flatnonzero(counts & is_event)
            rows = rows[np.unique(pairs[rows], return_index=True)[1]]
            hits = {
                row["values"]: row["counts"]
                for row in pc.value_counts(pa.array(sources[rows], pa.string()).drop_null()).to_pylist()
            }
            by_popular = None if popular is None else int(popular[rows].sum())
            if len(rows):
                yield Outcome(
                    list=name,
                    event=event,
                    source=ALL,
                    events=len(rows),
                    hits=sum(hits.values()),
                    popular_hits=by_popular,
                )
            for source in sorted(hits.keys() - {ALL}):
                yield Outcome(
                    list=name,
                    event=event,
                    source=source,
                    events=len(rows),
                    hits=hits[source],
                    popular_hits=None,
                )

    def _experiments(self, name: str, control_share: float, is_hit: np.ndarray) -> Iterator[Experiment]:
        """Every user whom the live run knew counts, as those who did nothing are part of the answer."""
        ratings = self.live.ratings
        keys = np.concatenate([ratings.keys("user", block) for block in ratings.blocks])
        keys = keys[uniforms(keys, _SAMPLE_SEED) < self.share]
        is_control = is_in_control(name, control_share, keys)
        for measure, users in (
            ("an event on a listed item", self.events.users[is_hit]),
            ("any event", self.events.users),
        ):
            did = np.isin(keys, users)
            yield Experiment(
                list=name,
                measure=measure,
                users=int((~is_control).sum()),
                successes=int((did & ~is_control).sum()),
                control_users=int(is_control.sum()),
                control_successes=int((did & is_control).sum()),
            )


def _read_places(output: Output, wanted: np.ndarray, file: Location) -> pa.Table:
    """Return the owner, the pair and the source of each place in the lists of the `wanted` owners."""
    key = [name for name in output.key if name in ("user_id", "item_id")]
    texts = [*key, output.entry, *{"source"} & set(output.column_names)]
    table = file.read_table(texts, texts).unify_dictionaries()
    owners = column_hashes(table[key[0]]) if key else np.full(len(table), _EVERYONE)
    chosen = np.isin(owners, wanted)
    table, owners = table.filter(chosen), owners[chosen]
    sources = table["source"].cast(pa.string()) if "source" in texts else pa.repeat(ALL, len(table))
    return pa.table(
        {"owner": owners, "pair": combined(owners, column_hashes(table[output.entry])), "source": sources}
    )
