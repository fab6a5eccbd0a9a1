from pydantic import Field, field_validator

from longtail.models.blend.features.registry import FEATURES
from longtail.models.blend.generators import GENERATORS
from longtail.models.blend.rankers import ranker_names
from longtail.models.registry import MODELS
from longtail.settings import Names, Section


class BlendSettings(Section):
    """The blend ranks the other models' candidates."""

    generators: Names = Field(("default",), min_length=1)
    """The models that put candidates forward. `default` stands for the usual ones."""
    features: Names = Field(("default",), min_length=1)
    """The groups of features that the ranker sees. `default` stands for the usual ones."""
    ranker: str = "auto"
    """How features become a score: `linear`, `network` or a plug-in. `auto` cross-validates the first two."""
    candidates: int = Field(80, ge=10, le=5000)
    """Each generator puts forward its share of this many items per user."""
    learning_users: int | None = Field(None, ge=1)
    """The most visits, or users with held-out likes, that teach the ranker. Unset: 5,000 to 30,000."""
    regularization: float = Field(3, gt=0)
    """The ridge on the weights of the linear ranker."""

    @field_validator("generators")
    @classmethod
    def _known_generators(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return _among(names, [name for name in {"default": None, **GENERATORS, **MODELS} if name != "blend"])

    @field_validator("ranker")
    @classmethod
    def _known_ranker(cls, name: str) -> str:
        return _among((name,), ["auto", *ranker_names()])[0]

    @field_validator("features")
    @classmethod
    def _known_features(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return _among(names, ["default", *FEATURES])


def _among(names: tuple[str, ...], known: list[str]) -> tuple[str, ...]:
    for name in names:
        if name not in known:
            raise ValueError(f"there is no {name!r}; expected some of {', '.join(known)}")
    return names
