"""This module chooses a blend's generators and features, and puts them to work on some ratings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from longtail.dataset.ratings import Ratings
from longtail.models.base import Fitted, Plan
from longtail.models.blend.candidates import Candidates, generate
from longtail.models.blend.features import FEATURES, Columns, FeatureGroup
from longtail.models.blend.generators import GENERATORS, LAST_RESORT, Generator, role_of
from longtail.models.blend.settings import BlendSettings
from longtail.models.content.base import ContentModel


@dataclass(frozen=True)
class Stages:
    ratings: Ratings
    plan: Plan
    shares: dict[str, float]
    """This names the generators, each with its share of the candidates."""
    features: tuple[str, ...]
    """This names the groups of features."""

    @classmethod
    def of(cls, ratings: Ratings, plan: Plan, settings: BlendSettings) -> "Stages":
        usual = [name for name, role in GENERATORS.items() if role.is_default(ratings)]
        names = [name for asked in settings.generators for name in (usual if asked == "default" else [asked])]
        return cls(ratings, plan, {name: role_of(name).share for name in names}, settings.features)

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

    @cached_property
    def _groups(self) -> dict[str, FeatureGroup]:
        groups = {name: FEATURES[name](self.ratings, self.plan, self.possible) for name in self.features}
        return {name: group for name, group in groups.items() if group.applies}

    @property
    def members(self) -> list[Fitted]:
        """Return what must be fitted. Content models store nothing."""
        models = [g.model for g in self.possible if not isinstance(g.model, ContentModel)]
        members = [*models, *(model for group in self._groups.values() for model in group.models)]
        return list({member.path: member for member in members}.values())

    @property
    def applied_features(self) -> list[str]:
        return list(self._groups)

    def columns(self, candidates: Candidates) -> Columns:
        groups = self._groups.values()
        return {name: values for group in groups for name, values in group.columns(candidates).items()}

    @cached_property
    def _for_nobody(self) -> Candidates:
        """Return candidates that cost nothing to describe, and so tell the names of the features."""
        nobody = self.ratings.users(0).take(np.array([-1]))
        return generate(self.generators, nobody, self.ratings.catalogue, nobody.rows, 0)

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


def as_table(columns: Columns, names: Sequence[str], shape: tuple[int, ...]) -> np.ndarray:
    """Return the named features as a table of shape (features, users, places)."""
    table = np.empty((len(names), *shape), np.float32)
    for row, name in enumerate(names):
        table[row] = columns[name]
    return table
