"""Optuna searches settings one model at a time, while the others keep their best so far."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NotRequired, TypedDict

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.dataset.ratings import Ratings
from longtail.dataset.splits import Split
from longtail.errors import InputError
from longtail.evaluation.estimates import is_clear_gain
from longtail.evaluation.metrics import measure, ndcg
from longtail.evaluation.predictions import Predictions, predict_held_out
from longtail.evaluation.settings import EvaluationSettings
from longtail.models.base import Model, Plan, SettingValues, fit_models
from longtail.models.blend.model import Blend
from longtail.models.registry import MODELS
from longtail.outputs.settings import ServeSettings

if TYPE_CHECKING:
    from optuna import Study

log = logging.getLogger(__name__)


@dataclass
class Trials:
    """This runs models on one validation split, and fits again only what a change of settings touches."""

    cluster: Cluster
    train: Ratings
    split: Split
    serve: ServeSettings
    evaluation: EvaluationSettings
    _fitted_with: Plan | None = None

    def predictions(self, plan: Plan, name: str) -> Predictions:
        before, self._fitted_with = self._fitted_with or plan, plan
        changed = [other for other in plan.settings if plan.settings[other] != before.settings.get(other)]
        # A model that stays fitted may rest on a changed one, as `item_knn` does on `baseline`.
        outdated = [plan.model(other, self.train) for other in changed if other != Blend.name]
        outdated = [model for model in outdated if model.fitted]
        for stale in [*changed, Blend.name] if changed else []:
            (self.train.folder / plan.model_dir / stale).delete()
        model = plan.model(name, self.train)
        fit_models(self.cluster, [model, *outdated])
        return predict_held_out(self.cluster, [model], self.split, self.serve, self.evaluation)[0]


class Summary(TypedDict):
    metric: str
    trials: int
    before: NotRequired[float]
    after: NotRequired[float]


@dataclass
class Search:
    """A search varies the settings of the model `name`, and measures the model `measured`."""

    name: str
    measured: str
    metric: str
    study: Study
    trials: int = 0
    seconds: float = 0.0
    accepted: list[float] = field(default_factory=list)
    """This holds the metric at the start, and after each trial that was accepted."""

    def summary(self) -> Summary:
        metric = self.metric if self.measured == self.name else f"{self.metric} of {self.measured}"
        if not self.accepted:
            return {"metric": metric, "trials": self.trials}
        return {
            "metric": metric,
            "trials": self.trials,
            "before": self.accepted[0],
            "after": self.accepted[-1],
        }


class Tuner:
    """The served model and its members are tuned for the served lists, and other models for themselves."""

    def __init__(self, trials: Trials, plan: Plan, served: str, names: Sequence[str]) -> None:
        self._trials, self._served, self._present = trials, served, dict[str, Predictions]()
        members = [member.path for member in Blend(trials.train, plan).members if member.path in MODELS]
        self._serving = {served, *(members if served == Blend.name else [])}
        wanted = dict.fromkeys([*names, *(members if Blend.name in names else [])])
        models = [plan.model(name, trials.train) for name in wanted]
        self.searches = [self._search(model) for model in models if model.tunable and not model.lacks()]
        self.best: dict[str, SettingValues] = {
            model.name: model.settings.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
            for model in models
            if model.tunable
        }
        self._plan = plan

    def _search(self, model: Model) -> Search:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=model.plan.seed, n_startup_trials=6)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        if model.rates and model.name != self._served:
            return Search(model.name, model.name, "rmse", study)
        measured = self._served if model.name in self._serving else model.name
        return Search(model.name, measured, f"ndcg@{self._trials.evaluation.k}", study)

    def run(self, most_trials: int, deadline: float) -> None:
        """Give the next trial to the search that has had the least time, until trials or time run out."""
        while (due := [s for s in self.searches if s.trials < most_trials]) and time.monotonic() < deadline:
            search, began = min(due, key=lambda search: search.seconds), time.monotonic()
            if search.trials:
                self._try(search)
            else:
                search.accepted.append(measure(self._with_best(search.measured)).get(search.metric, 0.0))
            search.trials += 1
            search.seconds += time.monotonic() - began

    def _with_best(self, name: str) -> Predictions:
        if name not in self._present:
            self._present[name] = self._trials.predictions(self._plan, name)
        return self._present[name]

    def _try(self, search: Search) -> None:
        model, trial = self._plan.model(search.name, self._trials.train), search.study.ask()
        suggest = model.suggest_for_ratings if search.metric == "rmse" else model.suggest
        settings = {**self.best[search.name], **suggest(trial)}
        plan, present = self._plan.with_settings(search.name, settings), self._with_best(search.measured)
        try:
            found = self._trials.predictions(plan, search.measured)
        except InputError:
            # These settings make the fit diverge.
            search.study.tell(trial, -np.inf)
            return
        score = measure(found).get(search.metric, 0.0)
        search.study.tell(trial, -score if search.metric == "rmse" else score)
        if search.metric == "rmse":
            is_better = score < measure(present).get("rmse", 0.0) and self._spares_lists(search.name, plan)
        else:
            is_better = is_clear_gain(ndcg(found) - ndcg(present))
        if is_better:
            self._plan, self.best[search.name], self._present = plan, settings, {search.measured: found}
            search.accepted.append(score)
            log.info("%s: %s %.4f in trial %d", search.name, search.metric, score, search.trials + 1)

    def _spares_lists(self, name: str, plan: Plan) -> bool:
        if name not in self._serving:
            return True
        before = ndcg(self._with_best(self._served)).sum()
        return bool(ndcg(self._trials.predictions(plan, self._served)).sum() >= before)
