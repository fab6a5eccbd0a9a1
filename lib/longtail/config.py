"""One validated, frozen configuration, from a TOML file and `--set`."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import reduce
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationError, create_model

from longtail import plugins
from longtail.checks.registry import GateSettings
from longtail.compute.session import SparkSettings
from longtail.dataset.build_blocks import EngineSettings
from longtail.dataset.splits import Split, SplitSettings
from longtail.errors import InputError
from longtail.evaluation.settings import EvaluationSettings
from longtail.feedback import Feedback
from longtail.history.version import HistorySettings
from longtail.lake.location import Location
from longtail.lake.upgrades import moved_settings, upgraded_settings
from longtail.models.base import Plan, model_class
from longtail.models.registry import MODELS, default_models, known_model
from longtail.outputs.kinds.registry import KINDS, AnyListSettings, settings_class
from longtail.outputs.named import named_lists
from longtail.outputs.settings import ListName, RulesSettings, ServeSettings
from longtail.outputs.similar_items import SimilaritiesSettings
from longtail.readers.infer.values import word
from longtail.readers.settings import InputSettings, ItemsSettings, UsersSettings
from longtail.settings import Names, Section
from longtail.stores.settings import BUILT_IN as BUILT_IN_STORES
from longtail.stores.settings import StoreName, StoreSettings, store_kinds

OPERATIONAL = {"spark", "stores", "gate", "lake", "tune"}
"""Sections that change no list, so changing them starts no new run."""
Tree = dict[str, Any]
ModelNames = Annotated[Names, AfterValidator(lambda names: tuple(map(known_model, names)))]

_APPLIED_AFTER_READING = {"events", "history", "max_bad_share"}


class TrainSettings(Section):
    """The models that a run fits and chooses among."""

    models: ModelNames = ()
    """Unset: `ials`, `sparse_ease` and `blend`, and on ratings also `baseline`, `item_knn` and `als`.
    `popular`, `serve.model` and `similarities.source` are always among them."""
    warm_start: bool = True
    """Whether a night starts from the last one's models. Off, it equals a rebuild."""
    compare_every_days: int = Field(7, ge=0)
    """The models are compared afresh after this many days. 0 compares them in every run that fits them."""
    compare_after_growth: float = Field(0.1, ge=0)
    """They are also compared once this share of the history is new."""


class LakeSettings(Section):
    """Keeping and sharing the lake."""

    keep_runs: int = Field(5, ge=1)
    """How many runs that passed the gate are kept. The live run always is."""
    wait_seconds: float = Field(3600, ge=0)
    """How long to wait for another command that is writing to the lake."""


class TuneSettings(Section):
    """`longtail tune`."""

    models: ModelNames = ()
    """The models to tune. Unset: those that the nightly run fits, with the blend's members."""
    minutes: float = Field(30, gt=0)
    """No trial starts after this long."""
    trials: int = Field(60, ge=1)
    """The most trials per model."""


_MODEL_SECTIONS: dict[str, Any] = {
    name: (settings, Field(default_factory=settings))
    for name in MODELS
    if (settings := model_class(name).Settings) is not Section
}
ModelsSettings: Any = create_model("ModelsSettings", __base__=Section, **_MODEL_SECTIONS)


class Config(Section):
    seed: int = Field(0, ge=0, lt=2**31)
    """Decides every split and random start."""
    input: InputSettings = InputSettings()
    history: HistorySettings = HistorySettings()
    items: ItemsSettings = ItemsSettings()
    users: UsersSettings = UsersSettings()
    similarities: SimilaritiesSettings = SimilaritiesSettings()
    train: TrainSettings = TrainSettings()
    models: ModelsSettings = ModelsSettings()
    split: SplitSettings = SplitSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    serve: ServeSettings = ServeSettings()
    rules: RulesSettings = RulesSettings()
    lists: dict[ListName, AnyListSettings] = Field(default_factory=dict)
    gate: GateSettings = GateSettings()
    stores: dict[StoreName, StoreSettings] = Field(default_factory=dict)
    lake: LakeSettings = LakeSettings()
    tune: TuneSettings = TuneSettings()
    engine: EngineSettings = EngineSettings()
    spark: SparkSettings = SparkSettings()

    def candidates(self, feedback: Feedback) -> list[str]:
        """Return the models that a run fits."""
        others = filter(None, [self.serve.model, self.similarities.model])
        return list(
            dict.fromkeys(["popular", *(self.train.models or default_models(feedback.explicit)), *others])
        )

    def storable(self) -> Tree:
        """Return the settings without Spark's properties, which may hold secrets."""
        return self.model_dump(mode="json", exclude={"spark"})

    def results_depend_on(self) -> Tree:
        return self.model_dump(mode="json", exclude=OPERATIONAL)

    def reading_depends_on(self) -> Tree:
        return self.input.model_dump(mode="json", exclude=_APPLIED_AFTER_READING)

    def fit_depends_on(self) -> Tree:
        """Return what the blocks and the fitted models depend on. No rule and no list is among it."""
        fitted = {"seed", "input", "history", "models", "split", "engine"}
        others = [self.train.warm_start, self.serve.max_candidates, self.asked_split.model_dump()]
        return self.model_dump(mode="json", include=fitted) | {"others": others}

    def evaluation_depends_on(self) -> Tree:
        """Return what the comparison of the models depends on. It scores lists as they would be served."""
        served = {
            "train": {"models"},
            "serve": {"model", "long_tail"},
            "rules": {"repeats"},
            "similarities": {"source"},
        }
        return self.fit_depends_on() | self.model_dump(mode="json", include={"evaluation": True, **served})

    @property
    def asked_split(self) -> Split:
        """This is the split as configured. Its method may still be `auto`."""
        targets = tuple(map(word, self.evaluation.target_events))
        return Split(
            **self.split.model_dump(), relevant_from=self.evaluation.relevant_from, target_events=targets
        )

    def plan(self, split: Split) -> Plan:
        return Plan.of(self.storable(), split.model_dump())


def load_config(
    files: Sequence[str] = (), assignments: Sequence[str] = (), base: Mapping[str, Any] | None = None
) -> Config:
    """Later files override earlier ones, and assignments override them all."""
    tree = dict(base or {})
    for file in files:
        tree = _merged(tree, _read(file))
    for assignment in assignments:
        key, is_assignment, text = assignment.partition("=")
        if not is_assignment:
            raise InputError("--set expects KEY=VALUE, such as serve.n=20")
        tree = _merged(tree, _nested(key.strip(), _value(key, text)))
    for old, new in moved_settings(tree):
        change = f"is now {'.'.join(new)}" if new else "is no longer a setting; remove it"
        raise InputError(f"{'.'.join(old)} {change}")
    config = _validated(tree)
    of_lists = (model for named in named_lists(config.lists) for model in named.models.values())
    for name in filter(None, [config.serve.model, config.similarities.model, *of_lists]):
        known_model(name)
    return config


def stored_settings(stored: Mapping[str, Any]) -> Tree:
    """Return settings that any release stored in today's shape, less those of plug-ins that are gone."""
    tree = upgraded_settings(stored)
    tree["models"] = {
        name: table for name, table in tree.get("models", {}).items() if name in _MODEL_SECTIONS
    }
    for section in (tree.get("train", {}), tree.get("tune", {})):
        section["models"] = [name for name in section.get("models", ()) if name in MODELS]
    kinds = {*BUILT_IN_STORES, *plugins.installed("stores")}
    tree["stores"] = {name: table for name, table in tree.get("stores", {}).items() if table["kind"] in kinds}
    return tree


def stored_config(stored: Mapping[str, Any]) -> Config:
    """Return the configuration that a run or a saved model was stored with.

    It may name a model that is no longer installed, which matters only once that model is asked for.
    """
    return _validated(stored_settings(stored))


def _validated(tree: Tree) -> Config:
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        raise InputError(_explain(error.errors()[0])) from None


def config_from(settings: Mapping[str, Any]) -> Config:
    """Return the configuration that dotted keys and Python values describe."""
    return load_config(base=reduce(_merged, (_nested(*item) for item in settings.items()), Tree()))


def _nested(key: str, value: Any) -> Tree:
    """Return a dotted key as tables. The name of a Spark property or of an event stays whole."""
    for part in reversed(key.split(".", 2 if key.startswith(("spark.conf.", "input.events.")) else -1)):
        value = {part: value}
    return dict(value)


def _read(file: str) -> Tree:
    try:
        return tomllib.loads(Location.parse(file).read_bytes().decode("utf-8-sig"))
    except OSError:
        raise InputError(f"{file}: no such configuration file") from None
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{file}: is not TOML in UTF-8: {error}") from None


def _value(key: str, text: str) -> Any:
    """Plain text is left to the setting's own type, so that `007` stays `007`. Nothing means unset."""
    if not text.startswith(("[", "{", '"', "'")):
        return text or None
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        raise InputError(f"{key}: a value that starts with {text[0]} must be TOML") from None


def _merged(below: Mapping[str, Any], above: Mapping[str, Any]) -> Tree:
    tree = dict(below)
    for key, value in above.items():
        both_tables = isinstance(value, dict) and isinstance(tree.get(key), dict)
        tree[key] = _merged(tree[key], value) if both_tables else value
    return tree


def sections(section: type[Section] = Config, name: str = "") -> Iterator[tuple[str, type[Section]]]:
    """Yield every table of settings, with its dotted name."""
    yield name, section
    for key, field in section.model_fields.items():
        if key == "stores":
            yield from (("stores.NAME", kind) for kind in store_kinds())
        elif key == "lists" and not name:
            yield from (("lists.NAME", settings_class(kind)) for kind in KINDS)
        elif isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from sections(field.annotation, f"{name}.{key}".lstrip("."))


def _explain(error: Mapping[str, Any]) -> str:
    path = [str(part) for part in error["loc"]]
    store = path[1] if path[:1] == ["stores"] and len(path) > 1 else "NAME"
    if store != "NAME":
        del path[2:3]  # Pydantic puts the store's kind here.
    if error["type"].startswith("union_tag"):
        # Pydantic's message quotes the value, which may be a misplaced URL.
        kinds = (kind.model_fields["kind"].default for name, kind in sections() if name == "stores.NAME")
        return f"stores.{store}.kind: expected one of {', '.join(kinds)}"
    if error["type"] != "extra_forbidden":
        return f"{'.'.join(path).removesuffix('.[key]')}: {error['msg'].removeprefix('Value error, ')}"
    value = error["input"]
    while isinstance(value, dict) and value:
        part, value = next(iter(value.items()))
        path.append(part)
    key = ".".join(path)
    keys = [
        f"{name}.{field}".lstrip(".").replace("NAME", path[1] if len(path) > 1 else "NAME")
        for name, section in sections()
        for field in section.model_fields
    ]
    nearest = (
        get_close_matches(key, keys, 1, 0.8)
        or [k for k in keys if k.endswith(f".{key}")]
        or get_close_matches(key, keys, 1, 0)
    )
    return f"there is no setting {key}; did you mean {nearest[0]}?"
