"""What every kind of list answers. Other code loops over a run's lists, and knows no kind by name."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import replace
from typing import ClassVar

import numpy as np

from longtail.dataset.ratings import Ratings
from longtail.errors import InputError
from longtail.outputs.conditions import Condition
from longtail.outputs.kinds.context import ListContext
from longtail.outputs.output import Output
from longtail.outputs.rules import Rules
from longtail.outputs.scope import Cells, Scope
from longtail.outputs.settings import ListSettings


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
    def control_share(self) -> float:
        """Return the share of users who form its control group."""
        return 0

    @property
    def models(self) -> dict[str, str]:
        """Return the models that must be fitted besides the served one, by the setting that names each."""
        return {}

    @property
    def user_columns(self) -> Collection[str] | None:
        """Return the columns of users that its SQL may name, or None for all."""
        return ()

    def refusal(self, setting: str, cause: str) -> InputError:
        return InputError(f"lists.{self.name}{'.' * bool(setting)}{setting}: {cause}")

    def check_columns(self, cells: Cells) -> None:
        """Refuse a wrong column, or too many segments, before any work is done."""
        if not self.settings.where:
            return
        condition = Condition.parse(f"lists.{self.name}.where", self.settings.where)
        allowed = self.user_columns
        if allowed is not None and (others := set(condition.names("user")) - set(allowed)):
            cause = f"this {self.settings.kind} list is not made for each user"
            raise self.refusal("where", f"{cause}, so it cannot name user.{min(others)}")
        condition.evaluate(cells["item"], cells["user"])

    def prepare(self, ratings: Ratings, cells: Cells) -> None:
        """Store what the list needs of the items and users files, whose rows `cells` has by number."""
        Scope(ratings, self.name).store(self.settings, cells)

    @abstractmethod
    def write(self, context: ListContext) -> None:
        """Write the files of `outputs` into the run."""

    def rules_for_anyone(self, context: ListContext) -> Rules:
        """Return the rules, narrowed to the items that meet `where` for some user."""
        selected = Scope(context.ratings, self.name).allowed_for_anyone()
        return replace(context.rules, allowed=np.asarray(context.rules.allowed & selected))
