"""This module chooses a blend's generators and features, and puts them to work on some ratings."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from longtail.dataset.nights import PastNight
from longtail.dataset.ratings import Ratings
from longtail.dataset.users import Users
from longtail.models.base import Fitted, Plan
from longtail.models.blend.candidates import Candidates
from longtail.models.blend.features.base import Columns, FeatureGroup
from longtail.models.blend.features.registry import FEATURES
from longtail.models.blend.generators import GENERATORS, LAST_RESORT, Generator, role_of
from longtail.models.blend.pulse import Pulse
from longtail.models.blend.settings import BlendSettings
from longtail.models.blend.shape import learns_from_nights
from longtail.models.content.base import ContentModel


@dataclass(frozen=True)
class Stages:
    ratings: Ratings
    plan: Plan
    shares: dict[str, float]
    """This names the generators, each with its share of the candidates."""
    features: tuple[str, ...]
    """This names the groups of features."""
    maturing: str | None = None
    """This is one of the pulse's half-lives. With it, fitted models speak for an item only as it matures.

    The models behind the examples of past nights were fitted before the first of those nights. If they spoke
    for new items tonight and were silent then, the ranker would take their praise for a sign of age.
    """

    @classmethod
    def of(cls, ratings: Ratings, plan: Plan, settings: BlendSettings) -> "Stages":
        usual = [name for name, role in GENERATORS.items() if role.is_default(ratings, plan)]
        shares = {name: role_of(name).share for name in _spelled_out(settings.generators, usual)}
        usual = [name for name, group in FEATURES.items() if group(ratings, plan, []).is_default]
        return cls(ratings, plan, shares, tuple(_spelled_out(settings.features, usual)))

    def on(self, night: PastNight) -> "Stages":
        """Return these stages on another past night. The fitted models stay, and so are loaded once."""
        stages = replace(self, plan=replace(self.plan, past_night=night))
        pairs = zip(self.possible, stages.possible, strict=True)
        stages.possible[:] = [own if own.role.rests_on_fits else anew for own, anew in pairs]
        return stages

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def possible(self) -> list[Generator]:
        """Return the generators whose inputs the data has."""
        named = (Generator.named(name, share, self.ratings, self.plan) for name, share in self.shares.items())
        possible = [generator for generator in named if not generator.model.lacks()]
        return possible or [Generator.named(LAST_RESORT, 1, self.ratings, self.plan)]

    @cached_property
    def generators(self) -> list[Generator]:
        """Return the generators that have something to offer, which is known once they are fitted."""
        return [generator for generator in self.possible if not generator.model.is_idle] or self.possible

    @property
    def offers_repeats(self) -> bool:
        return any(generator.role.offers_own_items for generator in self.generators)

    @cached_property
    def _groups(self) -> dict[str, FeatureGroup]:
        groups = {name: FEATURES[name](self.ratings, self.plan, self.possible) for name in self.features}
        return {name: group for name, group in groups.items() if group.applies}

    @property
    def members(self) -> list[Fitted]:
        """Return what must be fitted. Content models store nothing."""
        models = [g.model for g in self.possible if not isinstance(g.model, ContentModel)]
        members = [*models, *(model for group in self._groups.values() for model in group.models)]
        members += [Pulse(self.ratings, self.plan)] if learns_from_nights(self.plan) else []
        return list({member.path: member for member in members}.values())

    @property
    def applied_features(self) -> list[str]:
        return list(self._groups)

    @property
    def setup(self) -> str:
        """Return a digest of the settings and the kind of data. A ranker suits only its own setup."""
        ratings, plan = self.ratings, self.plan
        choices = plan.seed, plan.settings, plan.split.model_dump(), self.shares, self.applied_features
        data = ratings.feedback.kind, ratings.event_names, [generator.name for generator in self.possible]
        return hashlib.sha256(json.dumps([choices, data], sort_keys=True).encode()).hexdigest()[:16]

    def columns(self, candidates: Candidates) -> Columns:
        found = Columns()
        maturity = self._maturity[candidates.items] if self.maturing else None
        for group in self._groups.values():
            columns = group.columns(candidates)
            if group.rests_on_fits and maturity is not None:
                columns |= {name: columns[name] * maturity for name in columns.keys() - self._up_to_date}
            found |= columns
        return found if maturity is None else found | {"maturity": maturity}

    @cached_property
    def _maturity(self) -> np.ndarray:
        assert self.maturing
        return Pulse(self.ratings, self.plan).maturity(self.maturing)

    @cached_property
    def _up_to_date(self) -> set[str]:
        """Return the features of those generators whose scores need no fit."""
        generators = (generator for generator in self.generators if not generator.role.rests_on_fits)
        return {name for generator in generators for name in self.evidence_names[generator.name]}

    @cached_property
    def _for_nobody(self) -> Candidates:
        """Return candidates that cost nothing to describe, and so tell the names of the features."""
        scales = {g.name: np.zeros((1, 1), np.float32) for g in self.generators if g.role.is_scored}
        return Candidates(Users.nobody(self.ratings), np.full((1, 1), -1, np.int32), scales)

    @cached_property
    def feature_names(self) -> list[str]:
        return list(self.columns(self._for_nobody))

    @cached_property
    def evidence_names(self) -> dict[str, list[str]]:
        """Return for each generator the features that are 0 for an item about which it has nothing to say."""
        groups = self._groups.values()
        return {
            generator.name: [name for group in groups for name in group.evidence(generator, self._for_nobody)]
            for generator in self.generators
        }

    @property
    def priors(self) -> dict[str, float]:
        """Return the weights that some features have when there is nothing to learn from."""
        return {name: weight for group in self._groups.values() for name, weight in group.priors.items()}


def _spelled_out(asked: Sequence[str], usual: list[str]) -> list[str]:
    return [name for word in asked for name in (usual if word == "default" else [word])]


def as_table(columns: Columns, names: Sequence[str], shape: tuple[int, ...]) -> np.ndarray:
    """Return the named features as a table of shape (features, users, places)."""
    table = np.empty((len(names), *shape), np.float32)
    for row, name in enumerate(names):
        table[row] = columns[name]
    return table
