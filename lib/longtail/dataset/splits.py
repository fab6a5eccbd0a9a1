"""Holding ratings out. A split depends on the seed and the ratings, never on blocks or row order."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from pydantic import Field

from longtail.compute.cluster import Cluster
from longtail.dataset.build_blocks import EngineSettings
from longtail.dataset.events import Events
from longtail.dataset.ratings import Ratings
from longtail.dataset.store_blocks import UserBlock, derive
from longtail.dataset.timeline import sampled_times
from longtail.dataset.users import TIE_SEED, USER_FEATURES, Users
from longtail.errors import InputError
from longtail.kernels.hashing import uniforms
from longtail.kernels.sparse import Rows
from longtail.settings import Section
from longtail.times import DAY

HELD = "held"
"""The layer of held-out ratings, beside the ratings that are left to train on."""
# With fewer users on both sides of one moment, a comparison of models is mostly noise.
_ENOUGH_USERS = 500
USERS_PER_TESTER = 1.5
"""Of the next day's users, a third choose the model and the others test it."""
_NEXT_DAY_USERS = int(USERS_PER_TESTER * _ENOUGH_USERS)
# With fewer, one moment says nothing about personal lists at all.
_FEWEST_RETURNING_USERS = 50
Rule = Callable[[Users], np.ndarray]


class SplitSettings(Section):
    """How ratings are held out, for testing, for validation and for the blend's weights."""

    method: Literal["auto", "next_day", "time", "user_time", "last_n", "random"] = "auto"
    """`next_day`: each user's first visit after a recent midnight. `time`: the latest of all ratings.
    `user_time`: of each user's. `auto`: one of those, or `random`."""
    share: float = Field(0.1, gt=0, lt=1)
    """The share of ratings held out. `next_day` goes back no further than this."""
    last_n: int = Field(1, ge=1)
    """How many ratings of each user `last_n` holds out."""
    max_ratings: int = Field(10_000_000, ge=1000)
    """A nightly run holds out from a sample of users with about this many ratings."""


class Split(SplitSettings):
    """The settings of a split, and what counts as a hit among its held-out ratings."""

    relevant_from: float | None = None
    target_events: tuple[str, ...] = ()
    """The names of the events that count as hits. Without any, every event does."""
    repeats: bool = False
    """Whether an item that the user already had before the cut can be a hit."""

    @property
    def is_at_one_moment(self) -> bool:
        """Return whether nothing that is trained on happened after anything that is held out."""
        return self.method in ("next_day", "time")

    def is_liked(self, values: np.ndarray, ratings: Ratings) -> np.ndarray:
        """Return which values are high enough for a hit. Any interaction is."""
        feedback = ratings.feedback
        if not feedback.explicit:
            return np.ones(len(values), bool)
        default = feedback.low + 0.75 * (feedback.high - feedback.low)
        return np.asarray(values >= np.float32(default if self.relevant_from is None else self.relevant_from))

    def _targets(self, ratings: Ratings) -> list[int]:
        return [number for number, name in enumerate(ratings.event_names) if name in self.target_events]

    def is_target(self, names: np.ndarray, ratings: Ratings) -> np.ndarray:
        """Return which events have a name that counts. All have, if the data holds none of the targets."""
        targets = self._targets(ratings)
        return np.isin(names, targets) if targets else np.ones(len(names), bool)

    def relevant(self, held: Rows, ratings: Ratings) -> Rows:
        return held.where(self.is_liked(held.values, ratings)) if ratings.feedback.explicit else held

    def hits(self, train: Ratings, block: int) -> Rows:
        """Return the held-out items that a list should have found, with a row per user of the block."""
        held = self.relevant(train.layer(HELD).rows(block), train)
        if train.feedback.explicit:
            return held
        if targets := self._targets(train):
            held = _with_names(train.events(block, HELD), targets).added_up()[0]
        if self.repeats:
            return held
        # With a target such as a purchase, an item that was only viewed before is still a find.
        before = _with_names(train.events(block), targets).rows if targets else train.users(block).rows
        return held.where(before.find(held.owners(), held.indices) < 0)


def _with_names(events: Events, names: list[int]) -> Events:
    return events.where(np.isin(events.names, names))


def settle_method(cluster: Cluster, ratings: Ratings, settings: Split, seed: int) -> Split:
    """Return the settings with the method `auto` replaced by the one that suits these ratings."""
    return _settled(cluster, ratings, settings, seed, "time", _ENOUGH_USERS)


def settle_nightly_method(cluster: Cluster, ratings: Ratings, settings: Split, seed: int) -> Split:
    """Work as `settle_method`, for lists that are made tonight for what people do tomorrow."""
    return _settled(cluster, ratings, settings, seed, "next_day", _FEWEST_RETURNING_USERS)


def _settled(
    cluster: Cluster, ratings: Ratings, settings: Split, seed: int, at_one_moment: str, fewest_returning: int
) -> Split:
    if settings.method in ("next_day", "time", "user_time") and not ratings.has_time:
        raise InputError(
            f"split.method = {settings.method} needs timestamps, and the ratings have none; use random"
        )
    if settings.method != "auto":
        return settings
    if not (ratings.has_time and ratings.count):
        return settings.model_copy(update={"method": "random"})

    def count_returning(cluster: Cluster) -> int:
        late = _after_one_moment(cluster, ratings, settings.share, seed)

        def in_block(block: int) -> int:
            users = ratings.users(block).with_events(ratings.events(block))
            held = users.rows.sums(late(users))
            return int(np.count_nonzero((held > 0) & (held < users.rows.lengths)))

        return int(cluster.total("Choosing a split", in_block, ratings.blocks))

    returning = cluster.run_job("Choosing a split", count_returning, ratings.small)
    method = at_one_moment if returning >= fewest_returning else "user_time"
    return settings.model_copy(update={"method": method})


def hold_out(cluster: Cluster, ratings: Ratings, settings: Split, seed: int) -> Ratings:
    """Return what is left to train on, with the layer HELD. Holding out again gives a validation split."""
    salt = seed + 1_000_003 * ratings.depth

    def rule() -> Rule:
        if settings.method == "next_day":
            return _after_recent_midnight(cluster, ratings, settings.share, seed)
        if settings.method == "time":
            return _after_one_moment(cluster, ratings, settings.share, seed)
        if settings.method == "random":
            return lambda users: users.draws(salt) < settings.share
        return lambda users: users.ages < users.rows.spread(_held_counts(users, settings, salt))

    if settings.method == "next_day":
        return _split(cluster, ratings, "before-next-day", rule, _on_first_day)
    return _split(cluster, ratings, "train", rule)


def fold(cluster: Cluster, ratings: Ratings, number: int, folds: int, seed: int) -> Ratings:
    return _split(
        cluster, ratings, f"fold-{number}", lambda: lambda users: users.draws(seed) * folds // 1 == number
    )


def sample_users(cluster: Cluster, ratings: Ratings, settings: Split, engine: EngineSettings) -> Ratings:
    """Return the first users in hash order, with about `max_ratings` ratings, in blocks of their own."""
    if ratings.count <= 1.2 * settings.max_ratings:
        return ratings
    blocks = engine.blocks_for(cluster, settings.max_ratings)
    user_count = -(-ratings.user_count * settings.max_ratings // ratings.count)
    cuts = np.linspace(0, user_count, blocks + 1).astype(int)
    item_bounds = [ratings.item_bounds[len(ratings.blocks) * block // blocks] for block in range(blocks + 1)]

    def make(draft: Ratings) -> UserBlock:
        def block(number: int) -> tuple[Rows, np.ndarray]:
            found = ratings.user_ids.locate(np.arange(cuts[number], cuts[number + 1]))
            parts = [ratings.users(block).take(rows) for block, _, rows in found]
            parts = parts or [ratings.users(0).take(np.arange(0))]
            draft.user_ids.write(number, keys=np.concatenate([part.keys for part in parts]))
            if ratings.user_feature_count:
                features = Rows.stack([part.features for part in parts])
                draft.layer(USER_FEATURES).write(number, **features._asdict())
            rows = Rows.stack([part.rows for part in parts])
            if not ratings.feedback.explicit:
                events = [ratings.events(part.block).take(part.places) for part in parts]
                draft.store_events(number, Events.stack(events), rows)
            return rows, np.concatenate([part.times for part in parts])

        return block

    user_folder = ratings.scratch / "sample"
    return derive(cluster, ratings, "sample", make, user_folder=user_folder, item_bounds=tuple(item_bounds))


def are_testers(keys: np.ndarray) -> np.ndarray:
    """Return for each user's hash whether they test a model of the next day, and do not choose it."""
    return np.asarray(keys % np.uint64(3) > 0)


def held_out_counts(train: Ratings) -> np.ndarray:
    """Return how many ratings are held out of the users who are no testers, and of those who are."""
    held = train.layer(HELD).read_all(["indptr"])
    flags = (are_testers(train.keys("user", block)) for block in train.blocks)
    counts = [np.bincount(own, np.diff(rows["indptr"]), 2) for own, rows in zip(flags, held, strict=True)]
    return np.asarray(np.sum(counts, axis=0), int)


def held_out_users(train: Ratings, block: int, settings: Split, share: float) -> tuple[Users, Rows]:
    """Return a share of the users with a relevant held-out item, and those items."""
    users, relevant = train.users(block), settings.hits(train, block)
    rows = np.flatnonzero((relevant.lengths > 0) & (uniforms(users.keys, TIE_SEED) < share))
    return users.take(rows), relevant.take(rows)


def held_out_user_share(cluster: Cluster, train: Ratings, settings: Split, limit: int) -> float:
    """Return the share of users that gives at most about `limit` with a relevant held-out item."""
    if train.user_count <= limit:
        return 1.0
    count = cluster.total(
        "Counting users", lambda block: len(held_out_users(train, block, settings, 1)[0]), train.blocks
    )
    return float(limit / max(count, 1))


def _after_one_moment(cluster: Cluster, ratings: Ratings, share: float, seed: int) -> Rule:
    times, ties = sampled_times(cluster, ratings, seed)
    last_kept = max(round(len(times) * (1 - share)), 1) - 1
    time, tie = times[last_kept], ties[last_kept]
    return lambda users: (users.times > time) | ((users.times == time) & (users.draws(TIE_SEED) > tie))


def _after_recent_midnight(cluster: Cluster, ratings: Ratings, share: float, seed: int) -> Rule:
    """Cut at the last midnight that enough users came after, but hold out no more than the share.

    That is last night in a busy shop, and some weeks ago in a quiet one.
    """

    def latest_visits(block: int) -> np.ndarray:
        users = ratings.users(block)
        starts = users.rows.indptr[:-1][users.rows.lengths > 0]
        return np.sort(np.maximum.reduceat(users.times, starts))[-_NEXT_DAY_USERS:]

    inner = ratings.light_cluster(cluster)
    visits = np.sort(np.concatenate(inner.map("Finding the last visits", latest_visits, ratings.blocks)))
    within_share = _after_one_moment(inner, ratings, share, seed)
    if len(visits) < _NEXT_DAY_USERS:
        return within_share
    first_day = visits[-_NEXT_DAY_USERS] // DAY
    return lambda users: within_share(users) & (users.times // DAY >= first_day)


def _on_first_day(users: Users, late: np.ndarray) -> np.ndarray:
    """Keep each user's first day among the late ratings, as a later visit would meet a newer list."""
    days, first_days = users.times // DAY, np.full(len(users), np.iinfo(np.int64).max)
    np.minimum.at(first_days, users.rows.owners()[late], days[late])
    return np.asarray(late & (days == users.rows.spread(first_days)))


def _held_counts(users: Users, settings: Split, salt: int) -> np.ndarray:
    """Everyone keeps a rating. Shares are rounded at random, so that light users are tested too."""
    lengths = users.rows.lengths
    wanted = (
        settings.last_n
        if settings.method == "last_n"
        else lengths * settings.share + uniforms(users.keys, salt)
    )
    return np.asarray(np.minimum(wanted, lengths - 1).astype(np.int32))


def _split(
    cluster: Cluster,
    ratings: Ratings,
    name: str,
    make_rule: Callable[[], Rule],
    to_test: Callable[[Users, np.ndarray], np.ndarray] = lambda users, held: held,
) -> Ratings:
    """The rule picks the ratings to leave out of training, and `to_test` those of them that are tested."""

    def make(draft: Ratings) -> UserBlock:
        rule = make_rule()

        def block(number: int) -> tuple[Rows, np.ndarray]:
            users = ratings.users(number)
            if ratings.feedback.explicit:
                held = rule(users)
                draft.layer(HELD).write(number, **users.rows.where(to_test(users, held))._asdict())
                return users.rows.where(~held), users.times[~held]
            # Events are cut before they are added up, or a view before the cut would move with its purchase.
            events = ratings.events(number)
            users = users.with_events(events)
            held = rule(users)
            before, after = events.where(~held), events.where(to_test(users, held))
            (kept, times), held_rows = before.added_up(), after.added_up()[0]
            draft.layer(HELD).write(number, **held_rows._asdict())
            draft.store_events(number, after, held_rows, HELD)
            draft.store_events(number, before, kept)
            return kept, times

        return block

    return derive(cluster, ratings, name, make, depth=ratings.depth + 1)
