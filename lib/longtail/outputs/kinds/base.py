"""What every kind of list answers. Other code loops over a run's lists, and knows no kind by name."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import replace
from typing import ClassVar

import numpy as np
import pyarrow as pa

from longtail.dataset.ratings import Ratings
from longtail.errors import InputError
from longtail.outputs.cells import Cells
from longtail.outputs.conditions import Segments, allowed_items, item_boosts
from longtail.outputs.cut import Cut, item_numbers
from longtail.outputs.kinds.context import ListContext
from longtail.outputs.output import Output
from longtail.outputs.scope import Scope
from longtail.outputs.settings import ListSettings, RulesSettings, ShapedSettings
from longtail.outputs.sql import Expression, reads_the_clock


class ListKind(ABC):
    """One named list. A subclass names the class of its settings by annotating `settings`."""

    settings: ListSettings
    Settings: ClassVar[type[ListSettings]]

    def __init_subclass__(cls) -> None:
        if "settings" in inspect.get_annotations(cls):
            cls.Settings = inspect.get_annotations(cls, eval_str=True)["settings"]

    def __init__(self, name: str, settings: ListSettings) -> None:
        self.name, self.settings = name, settings

    @property
    @abstractmethod
    def output(self) -> Output:
        """Return the table that it writes. `table_like` gives one with the columns of another."""

    def table_like(self, output: Output) -> Output:
        return replace(output, name=self.name, path=f"lists/{self.name}", stands_in_for=None)

    @property
    def outputs(self) -> list[Output]:
        """Return `output`, and then any other table that comes with it."""
        return [self.output]

    @property
    def is_restless(self) -> bool:
        """Return whether much of the list is meant to change from night to night."""
        return False

    @property
    def follows_the_date(self) -> bool:
        """Return whether the run's date alone can change it."""
        return any(reads_the_clock(f"lists.{self.name}.{key}", sql) for key, sql in self._sql.items() if sql)

    @property
    def _sql(self) -> dict[str, str | None]:
        return {"where": self.settings.where}

    def allows_repeats(self, rules: RulesSettings) -> bool:
        """Return whether it may offer a user what they already have."""
        return True

    @property
    def control_share(self) -> float:
        """Return the share of users who form its control group."""
        return 0

    @property
    def models(self) -> dict[str, str]:
        """Return the models that must be fitted besides the served one, by the setting that names each."""
        return {}

    @property
    def distinct_from(self) -> tuple[str, ...]:
        """Return the lists that must be made first, since it leaves out what they hold."""
        return ()

    @property
    def user_columns(self) -> Collection[str] | None:
        """Return the columns of users that its SQL may name, or None for all."""
        return ()

    def refusal(self, setting: str, cause: str) -> InputError:
        return InputError(f"lists.{self.name}{'.' * bool(setting)}{setting}: {cause}")

    def expression(self, setting: str, text: str, cells: Cells) -> Expression:
        expression, allowed = (
            Expression.parse(f"lists.{self.name}.{setting}", text, cells.today),
            self.user_columns,
        )
        if allowed is not None and (others := expression.names("user") - set(allowed)):
            cause = f"this {self.settings.kind} list is not made for each user"
            raise self.refusal(setting, f"{cause}, so it cannot name user.{min(others)}")
        return expression

    def _condition(self, cells: Cells) -> Segments | None:
        where = self.settings.where
        return allowed_items(self.expression("where", where, cells), cells) if where else None

    def check_columns(self, cells: Cells) -> None:
        """Refuse a wrong column, or too many segments, before any work is done."""
        self._condition(cells)

    def prepare(self, ratings: Ratings, cells: Cells) -> dict[str, np.ndarray]:
        """Store what the list needs of the items and users, whose rows `cells` has by number.

        Return the arrays to store that have an entry for each user.
        """
        return {"segments": Scope(ratings, self.name).store_condition(self._condition(cells))}

    @abstractmethod
    def write(self, context: ListContext) -> None:
        """Write the files of `outputs` into the run."""

    def allowed_for_anyone(self, context: ListContext) -> np.ndarray:
        """Return a flag for each item that the rules allow, and that meets `where` for some user."""
        return np.asarray(context.rules.allowed & Scope(context.ratings, self.name).allowed_for_anyone())


class ShapedKind(ListKind):
    """A list of items, which takes `boost`, `max_per` and `distinct_from`."""

    settings: ShapedSettings

    @property
    def distinct_from(self) -> tuple[str, ...]:
        return self.settings.distinct_from

    @property
    def _sql(self) -> dict[str, str | None]:
        return super()._sql | {"boost": self.settings.boost}

    def _boosts(self, cells: Cells) -> Segments | None:
        boost = self.settings.boost
        return item_boosts(self.expression("boost", boost, cells), cells) if boost else None

    def _capped_columns(self, cells: Cells) -> dict[str, pa.Array]:
        setting = f"lists.{self.name}.max_per"
        return {
            column: cells.column(setting, "item", column.removeprefix("item."))
            for column in self.settings.max_per
        }

    def check_columns(self, cells: Cells) -> None:
        super().check_columns(cells)
        self._boosts(cells)
        self._capped_columns(cells)

    def prepare(self, ratings: Ratings, cells: Cells) -> dict[str, np.ndarray]:
        scope, by_user = Scope(ratings, self.name), super().prepare(ratings, cells)
        scope.store_caps(self._capped_columns(cells))
        if boosts := self._boosts(cells):
            scope.store_boosts(boosts.values)
            by_user["boost_segments"] = boosts.of_users
        return by_user

    def shown_to_all(self, context: ListContext) -> np.ndarray:
        """Return the items of those lists in `distinct_from` that are the same for everyone."""
        outputs = [output for output in map(context.output, self.distinct_from) if not output.key]
        shown = [item_numbers(context.ratings, o.file(context.run, 0).read_table()[o.entry]) for o in outputs]
        return np.concatenate([np.empty(0, np.int32), *shown])

    def cut(self, context: ListContext, segment: int | None = None, boost_segment: int = 0) -> Cut:
        """Return how a ranking becomes this list, for anyone or for one segment of users."""
        scope = Scope(context.ratings, self.name)
        allowed = (
            self.allowed_for_anyone(context)
            if segment is None
            else context.rules.allowed & scope.allowed(segment)
        )
        allowed[self.shown_to_all(context)] = False
        return Cut(
            self.settings.n,
            allowed,
            context.rules.caps.with_more(scope.caps(self.settings.max_per)),
            None if scope.boosts is None else scope.boosts[boost_segment],
            tuple((context.run, output) for output in map(context.output, self.distinct_from) if output.key),
        )
