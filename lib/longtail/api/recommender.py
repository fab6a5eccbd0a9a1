"""A fitted model, as a notebook or a script uses it."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Mapping
from functools import cached_property
from os import PathLike
from typing import Generic, NoReturn, overload

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from longtail.api.ids import distinct_ids, id_column, text_ids
from longtail.api.lists import Lists
from longtail.api.predictions import predict_pairs, with_predictions
from longtail.api.types import Frame, Id, Ids
from longtail.api.visitors import visitor
from longtail.api.workspace import Workspace, is_spark
from longtail.compute.threads import one_blas_thread
from longtail.config import Config, config_from, load_config
from longtail.dataset.ratings import Ratings
from longtail.dataset.splits import Split
from longtail.dataset.timeline import newest_time
from longtail.dataset.users import Users
from longtail.errors import InputError
from longtail.kernels.sparse import union
from longtail.lake.location import Location
from longtail.lake.records import FORMAT
from longtail.lake.runs import Run
from longtail.models.base import Facts
from longtail.models.content.profile import ContentProfile
from longtail.outputs.audiences import MAX_AUDIENCE_ITEMS, Audiences
from longtail.outputs.cut import item_numbers
from longtail.outputs.lookup import Lookup
from longtail.outputs.output import RECOMMENDATIONS
from longtail.outputs.rules import Rules
from longtail.outputs.similar_items import related_items
from longtail.outputs.tables import lists_table, recommendations, similar_items
from longtail.outputs.user_lists import ListMaker


class Recommender(Generic[Frame]):
    """A fitted model, from `longtail.fit` or `longtail.load`. The ids in its results are text."""

    def __init__(
        self, workspace: Workspace, config: Config, split: Split, ratings: Ratings, run: Run | None = None
    ) -> None:
        assert config.serve.model
        self._workspace, self._ratings, self._run = workspace, ratings, run
        self._config, self._split = config, split
        self._model = config.plan(split).model(config.serve.model, ratings)
        self._rule_settings = config.rules if Rules.are_stored(ratings) else None

    def __reduce__(self) -> NoReturn:
        # The model's arrays lie in a folder, which a pickle would only point at.
        raise pickle.PicklingError(
            "a longtail model cannot be pickled or copied; use model.save(path) and longtail.load(path)"
        )

    @property
    def lists(self) -> Mapping[str, Frame]:
        """These are the tables of a lake's live run by name, such as `model.lists["trending"]`."""
        return Lists(self._workspace, self._run)

    @property
    def facts(self) -> Facts:
        """This is what the fit reports, such as its training curve or the blend's weights."""
        return self._model.facts

    @overload
    def predict(self, pairs: Frame) -> Frame: ...
    @overload
    def predict(self, pairs: Id, item: Id) -> float: ...
    @one_blas_thread()
    def predict(self, pairs: Frame | Id, item: Id | None = None) -> Frame | float:
        """Predict ratings or, from a model that only ranks, scores. Unknown ids get the model's fallback.

        Args:
            pairs: A DataFrame of users and items, or one user.
            item: That user's item.

        Returns:
            The DataFrame with the column `prediction`, or the number for the one pair.

        Example:
            >>> model.predict("alice", 318)
        """
        if item is not None:
            return float(predict_pairs(self._model, text_ids([pairs]), text_ids([item]))[0])
        if not hasattr(pairs, "columns"):
            raise InputError("predict expects a DataFrame of users and items, or one user and one item")
        columns = id_column(pairs, self._config.input, "user"), id_column(pairs, self._config.input, "item")
        if isinstance(pairs, pd.DataFrame):
            users, items = (text_ids(pairs.iloc[:, column]) for column in columns)
            return pairs.assign(prediction=predict_pairs(self._model, users, items))
        if not (is_spark(pairs) and self._workspace.spark):
            raise InputError("this model is not on Spark; save it, and ask longtail.load(path, spark)")
        return with_predictions(self._model, pairs, *columns)

    @one_blas_thread()
    def recommend(self, users: Ids | None = None, n: int | None = None, *, items: Ids | None = None) -> Frame:
        """Return lists of items that the users do not have yet. A lake's model follows its rules.

        Args:
            users: The users, or None for all. An unknown one gets the popular items.
            n: The length of each list. Without it, `serve.n`.
            items: The only items to choose among.

        Returns:
            The columns user_id, rank, item_id, score, source and because.

        Example:
            >>> model.recommend(["alice", "bob"], n=3, items=on_sale)
        """
        maker, ratings, result = self._maker(n, items), self._ratings, self._workspace.fresh()
        # Asked as it was last night, a lake's model gives the lists that it serves.
        is_served = self._run and maker.serve == self._config.serve and items is None
        served = self._run if is_served else None
        if served and users is None:
            return self.lists[RECOMMENDATIONS.name]

        def write(found: Users, ids: pa.Array) -> None:
            is_stored = (found.places >= 0) & (served is not None)
            stored, others = ids.filter(is_stored), np.flatnonzero(~is_stored)
            tables = [RECOMMENDATIONS.schema.empty_table()]
            if len(others):
                tables.append(recommendations(maker, found.take(others), ids.take(others)))
            if served and len(stored):
                rows = Lookup(served).of_users(stored, RECOMMENDATIONS, found.block)
                tables.append(rows.take(pc.sort_indices(pc.index_in(rows["user_id"], stored))))
            table = pa.concat_tables(table.cast(RECOMMENDATIONS.schema) for table in tables)
            (result / f"{found.block:05}.parquet").write_table(table)

        def write_block(block: int) -> None:
            ids = ratings.user_ids.read(block)["ids"]
            rows = np.flatnonzero(pc.not_equal(ids, ""))
            write(ratings.users(block).take(rows), ids.take(rows))

        if users is None:
            self._workspace.cluster.map("Recommending", write_block, ratings.blocks)
            return self._workspace.frame(result)
        ids, nobody = distinct_ids(users, self._config.input, "user"), np.arange(0)
        for positions, found in (
            ratings.find_users(ids) if len(ids) else [(nobody, ratings.users(0).take(nobody))]
        ):
            write(found, ids.take(positions))
        return self._workspace.frame(result)

    @one_blas_thread()
    def recommend_for(
        self, events: pd.DataFrame | Iterable[Id], n: int | None = None, *, items: Ids | None = None
    ) -> pd.DataFrame:
        """Return a list for a new visitor from a few of their events, without fitting anything again.

        Args:
            events: The items that they liked, oldest first; or a pandas DataFrame with `item_id` and, if
                there are any, `rating` or `event`.
            n: The length of the list. Without it, `serve.n`.
            items: The only items to choose among.

        Returns:
            A pandas DataFrame with the columns rank, item_id, score, source and because.

        Example:
            >>> model.recommend_for(["teacup", "saucer"], n=5)
        """
        maker, ratings = self._maker(n, items), self._ratings
        given = [events] if isinstance(events, str | int) else events
        user, disliked = visitor(ratings, given, self._config.input, self._now)
        lists = maker.lists(user, union(ratings.item_count, maker.rules.banned(user), disliked))
        table = lists_table(
            maker.with_reasons(user, lists), maker.sources, pa.array([""]), ratings.items["ids"]
        )
        return table.cast(RECOMMENDATIONS.schema).drop_columns("user_id").to_pandas()

    @cached_property
    def _now(self) -> int:
        return newest_time(self._workspace.cluster, self._ratings) if self._ratings.has_time else 0

    def _maker(self, n: int | None, items: Ids | None) -> ListMaker:
        serve = load_config(
            base={"serve": self._config.serve.model_dump() | ({} if n is None else {"n": n})}
        ).serve
        maker = ListMaker(self._model, serve, self._rule_settings)
        if items is not None:
            numbers = item_numbers(self._ratings, distinct_ids(items, self._config.input, "item"))
            maker = maker.narrowed_to(np.isin(np.arange(self._ratings.item_count), numbers))
        return maker.prepared(self._workspace.cluster)

    def similar_items(self, items: Ids | None = None, n: int = 10) -> Frame:
        """Return each item's nearest items, by the model's own notion of nearness, or else by features.

        Args:
            items: The items, or None for all.
            n: The number of neighbours of each.

        Returns:
            The columns item_id, rank, neighbor_id and similarity.

        Example:
            >>> model.similar_items("teacup", n=3)
        """
        n = config_from({"similarities.k": n}).similarities.k
        model, ratings, result = self._model, self._ratings, self._workspace.fresh()
        rules = ListMaker(model, self._config.serve, self._rule_settings).rules
        if items is None:
            parts = [np.arange(*ratings.item_bounds[block : block + 2]) for block in ratings.blocks]
        else:
            parts = [self._known_items(items)]

        def write(job: tuple[int, np.ndarray]) -> None:
            table = similar_items(ratings, job[1], related_items(model, job[1], rules, n))
            (result / f"{job[0]:05}.parquet").write_table(table)

        self._workspace.cluster.map("Finding neighbours", write, enumerate(parts))
        return self._workspace.frame(result)

    def audience(self, items: Ids, n: int = 100) -> Frame:
        """Return the users who are most likely to want each item, among those who do not have it.

        Args:
            items: The items. One without ratings is matched by its features.
            n: The number of users for each.

        Returns:
            The columns item_id, rank, user_id and score.

        Example:
            >>> model.audience("new teapot", n=500)
        """
        numbers, result = np.sort(self._known_items(items)), self._workspace.fresh()
        if len(numbers) > MAX_AUDIENCE_ITEMS:
            raise InputError(f"audience: {len(numbers):,} items are past the limit of {MAX_AUDIENCE_ITEMS:,}")
        maker = self._maker(n, None)
        audiences = Audiences(self._model, numbers[maker.rules.allowed[numbers]], maker.serve.n, maker.rules)
        (result / "audience.parquet").write_table(audiences.find(self._workspace.cluster)[0])
        return self._workspace.frame(result)

    def _known_items(self, items: Ids) -> np.ndarray:
        ids = distinct_ids(items, self._config.input, "item")
        numbers = item_numbers(self._ratings, ids)
        if (numbers < 0).any():
            raise InputError(f"there is no item {ids.filter(numbers < 0)[0].as_py()!r}")
        return numbers

    @one_blas_thread()
    def profile(self, user: Id) -> dict[str, float]:
        """Describe a user's taste by the items' features, as `content_profile` does.

        Args:
            user: The user.

        Returns:
            The weight of each feature that their items have.

        Example:
            >>> model.profile("alice")["genres=Comedy"]
        """
        model = ContentProfile(self._ratings, self._model.plan)
        model.check_data()
        profile = model.profiles(next(self._ratings.find_users(text_ids([user])))[1])
        features = self._ratings.feature_names.take(profile.indices).to_pylist()
        return dict(zip(features, profile.values.tolist(), strict=True))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as Arrow and JSON files, which hold the training ratings and the user ids too.

        Args:
            path: A new or empty folder.

        Example:
            >>> model.save("films-model")
        """
        place = Location.parse(str(path))
        if place.children():
            raise InputError(f"{place} is not empty; save into a new folder")
        self._ratings.folder.copy_to(place)
        (place / "recommender.json").write_json(
            {"format": FORMAT, "config": self._config.storable(), "split": self._split.model_dump()}
        )
