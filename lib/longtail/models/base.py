"""This module defines the calls that every model answers, and the order in which models are fitted."""

from __future__ import annotations

import inspect
import operator
import time
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, TypedDict

import numpy as np
from pydantic import JsonValue

from longtail import plugins
from longtail.compute.cluster import Cluster, Job
from longtail.dataset.build_blocks import EngineSettings
from longtail.dataset.nights import PastNight
from longtail.dataset.ratings import Ratings
from longtail.dataset.splits import Split
from longtail.dataset.users import Users
from longtail.errors import InputError
from longtail.kernels.sparse import Rows
from longtail.kernels.top_n import Ranked
from longtail.lake.location import Location
from longtail.models.registry import BUILT_IN, MODELS, known_model
from longtail.settings import Section

if TYPE_CHECKING:
    from optuna import Trial

SettingValues = Mapping[str, JsonValue]
"""These are one model's settings by name, as they stand in a configuration file."""
_LONGEST_SCORED_LIST = 1000


class Facts(TypedDict, total=False):
    """A fit reports these small results, which are stored as JSON. A model may add keys in a subclass."""

    seconds: float
    curve: list[float]
    """The training curve has one value for each iteration."""
    curve_name: str
    """This says what the curve measures."""


@dataclass(frozen=True)
class Plan:
    """A plan holds what all the fits of a run share. It travels to tasks."""

    seed: int = 0
    settings: Mapping[str, SettingValues] = field(default_factory=dict)
    """Each model validates its own entry when it is made, so that a lookup imports no other model."""
    split: Split = field(default_factory=Split)
    engine: EngineSettings = field(default_factory=EngineSettings)
    max_candidates: int = 50_000
    model_dir: str = "models"
    """Fitted models go into this folder, beside the ratings."""
    last_night: Ratings | None = None
    """A fit may start from the models of these ratings, which are an earlier run's."""
    earlier: Ratings | None = None
    """Without a last night, a fit may start from its model on these, which end at an earlier moment."""
    has_next_night: bool = False
    """A later fit may start from these models."""
    relearn: bool = False
    """This makes a blend that learns from one hold-out do so anew, and not keep last night's ranker."""
    past_night: PastNight | None = None
    """With this, counts and ages are those of that night, for the blend to learn from."""

    @classmethod
    def of(cls, config: Mapping[str, Any], split: Mapping[str, Any]) -> Plan:
        """Return the plan of a configuration and a split, both as they are stored."""
        return cls(
            config["seed"],
            config["models"],
            Split(**split),
            EngineSettings(**config["engine"]),
            config["serve"]["max_candidates"],
        )

    def with_settings(self, name: str, settings: SettingValues) -> Plan:
        """Return this plan with other settings for one model."""
        return replace(self, settings={**self.settings, name: settings})

    def model(self, name: str, ratings: Ratings) -> Model:
        return model_class(name)(ratings, self)

    def models(self, cluster: Cluster, names: Sequence[str], ratings: Ratings) -> list[Model]:
        """Return models to fit together. If one needs fits on earlier ratings, all may start from those."""
        earlier = (self.model(name, ratings).earlier_ratings(cluster) for name in names)
        plan = replace(self, earlier=next(filter(None, earlier), None))
        return [plan.model(name, ratings) for name in names]


class Fitted(ABC):
    """This is a small handle on the files of a fit. It travels to tasks, which load what they need."""

    def __init__(self, ratings: Ratings, plan: Plan) -> None:
        self.ratings, self.plan = ratings, plan

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.ratings, self.plan)

    @property
    @abstractmethod
    def path(self) -> str:
        """Return where the files lie within the folder of all models."""

    @property
    def folder(self) -> Location:
        return self.ratings.folder / self.plan.model_dir / self.path

    @property
    def fitted(self) -> bool:
        return (self.folder / "model.json").is_file()

    @cached_property
    def facts(self) -> Facts:
        facts: Facts = (self.folder / "model.json").read_json()
        return facts

    def lacks(self) -> str | None:
        """Return what the data lacks for this fit to work, such as "timestamps", or None."""
        return None

    def check_data(self) -> None:
        if lacking := self.lacks():
            raise InputError(f"the model {self.path} needs {lacking}")

    def needs(self, cluster: Cluster) -> Sequence[Fitted]:
        """Return what must be fitted first."""
        return ()

    @property
    def takes_one_task(self) -> bool:
        """Return whether all stages of the fit run inside one task, as they do where each has but one."""
        return self.ratings.small

    def fit(self, cluster: Cluster) -> Facts:
        """Store the fit under `folder`. What a model stores per user, its `erase_users` must erase."""
        return {}


class Model(Fitted):
    """A model scores items for users. A subclass names the class of its settings by annotating `settings`."""

    name: ClassVar[str]
    settings: Section
    Settings: ClassVar[type[Section]] = Section
    predicts_ratings: ClassVar[bool] = False
    personal: ClassVar[bool] = True
    """This says whether the order of items depends on the user."""

    def __init_subclass__(cls) -> None:
        if "settings" in inspect.get_annotations(cls):
            cls.Settings = inspect.get_annotations(cls, eval_str=True)["settings"]

    def __init__(self, ratings: Ratings, plan: Plan) -> None:
        super().__init__(ratings, plan)
        self.settings = self.Settings.model_validate(plan.settings.get(self.name, {}))

    @property
    def path(self) -> str:
        return self.name

    @property
    def rates(self) -> bool:
        """Return whether `predict` gives ratings, and not just scores."""
        return self.predicts_ratings and self.ratings.feedback.explicit

    @property
    def is_idle(self) -> bool:
        """Return whether the fit found that the model has nothing to offer, so that the blend can skip it."""
        return False

    def earlier_ratings(self, cluster: Cluster) -> Ratings | None:
        """Return its ratings up to an earlier moment, if its fit needs models of those."""
        return None

    @abstractmethod
    def top(self, users: Users, allowed: np.ndarray, banned: Rows, n: int) -> Ranked:
        """Return each user's best items and their scores, both of shape (users, n).

        `allowed` has a flag per item, and `banned` a sorted row of items per user. Where the model has
        nothing to go on, a list ends early in item -1.
        """

    @abstractmethod
    def score(self, users: Users, lists: np.ndarray) -> np.ndarray:
        """Return the scores that `top` would give to `lists`, of shape (users, places).

        The items of a row are distinct, except that -1 stands for an unknown item or an empty place.
        """

    def predict(self, users: Users, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Return a rating, or else a score, for each pair of a row of `users` and an item."""
        width = self.ratings.item_count + 1
        pairs, positions = np.unique(rows.astype(np.int64) * width + items + 1, return_inverse=True)
        owners = pairs // width
        # A user's items share a list, since scoring costs most by user. At the mean length, few places idle.
        length = max(len(pairs) // max(len(np.unique(owners)), 1), 1)
        places = (np.arange(len(pairs)) - np.searchsorted(owners, owners)) % min(length, _LONGEST_SCORED_LIST)
        numbers, firsts = np.cumsum(places == 0) - 1, owners[places == 0]
        lists = np.full((len(firsts), places.max(initial=0) + 1), -1, np.int32)
        lists[numbers, places] = pairs % width - 1
        return np.asarray(self.score(users.take(firsts), lists)[numbers, places][positions])

    def reasons(self, users: Users, lists: np.ndarray) -> np.ndarray | None:
        """Return what each like adds to each listed item's score, of shape (likes, places), or None.

        The rows follow the entries of `users.liked`.
        """
        return None

    def related(self, items: np.ndarray, allowed: np.ndarray, n: int) -> Ranked:
        """Return the nearest allowed items of each of `items` and their closeness, of shape (items, n)."""
        raise InputError(
            f"{self.name} has no notion of related items; ask a factor, neighbour or content model"
        )

    def item_vectors(self) -> np.ndarray | None:
        """Return a table of shape (items, width), or None. Dot products with `user_vectors` are scores."""
        return None

    def user_vectors(self, users: Users) -> np.ndarray | None:
        """Return a table of shape (users, width), or None if the model has no vectors."""
        return None

    def erase_users(self, block: int, erased: np.ndarray) -> None:
        """Blank all that the model stores about some users. `erased` has a flag for each user of the block.

        A model that stores nothing per user has nothing to do. The call must be safe to repeat.
        """
        return

    @property
    def tunable(self) -> bool:
        return self.suggest.__func__ is not Model.suggest.__func__  # type: ignore[attr-defined]

    @classmethod
    def suggest(cls, trial: Trial) -> SettingValues:
        """Return settings for `longtail tune` to try on the lists."""
        return {}

    @classmethod
    def suggest_for_ratings(cls, trial: Trial) -> SettingValues:
        """Return settings for `longtail tune` to try on the predicted ratings."""
        return cls.suggest(trial)


def model_class(name: str) -> type[Model]:
    if known_model(name) in BUILT_IN:
        return resolve_name(BUILT_IN[name])
    found = plugins.load("models", name)
    if not (isinstance(found, type) and issubclass(found, Model) and getattr(found, "name", None) == name):
        raise InputError(
            f"the plug-in {name} ({MODELS[name]}) must be a subclass of longtail.extend.Model "
            f'with name = "{name}"'
        )
    return found


def fit_models(cluster: Cluster, models: Sequence[Fitted]) -> dict[Location, float]:
    """Fit these models and those that they need, unless they are in the lake already.

    Returns the seconds that each took, with those that it needs, by its folder.
    """
    needs: dict[Location, Sequence[Fitted]] = {}
    jobs: dict[Hashable, Job] = {}

    def add(model: Fitted) -> None:
        if model.folder in needs:
            return
        model.check_data()
        is_fitted = model.fitted
        needs[model.folder] = () if is_fitted else model.needs(cluster)
        for need in needs[model.folder]:
            add(need)
        if not is_fitted:
            awaited = [need.folder for need in needs[model.folder] if need.folder in jobs]
            jobs[model.folder] = Job(partial(_fit, model=model), awaited)

    for model in models:
        add(model)
    cluster.side_by_side("Fitting models", jobs)

    def with_needs(model: Fitted) -> dict[Location, Fitted]:
        return reduce(operator.or_, map(with_needs, needs[model.folder]), {model.folder: model})

    return {model.folder: sum(m.facts["seconds"] for m in with_needs(model).values()) for model in models}


def _fit(cluster: Cluster, model: Fitted) -> None:
    def timed(cluster: Cluster) -> None:
        began = time.perf_counter()
        facts = model.fit(cluster)
        (model.folder / "model.json").write_json({**facts, "seconds": time.perf_counter() - began})

    cluster.run_job(f"Fitting {model.path}", timed, model.takes_one_task)


def clipped(model: Model, predictions: np.ndarray) -> np.ndarray:
    feedback = model.ratings.feedback
    return np.clip(predictions, feedback.low, feedback.high) if model.rates else predictions
