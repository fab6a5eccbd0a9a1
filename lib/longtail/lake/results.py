"""What a run stores about itself: its request, the result of each step, and its manifest.

These are lake format. A field that an older format lacked has a default, and settings pass through
`upgrades.py` as they are read.
"""

from __future__ import annotations

from datetime import date, datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from longtail.lake.upgrades import Settings, upgraded_settings

StoredConfig = Annotated[Settings, AfterValidator(upgraded_settings)]
Part = Literal["fit", "similarities", "comparison", "lists"]
"""The parts of a night's work that can be taken over from another run."""


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, populate_by_name=True)


class Estimate(Stored):
    """A mean over `count` cases, and its standard error."""

    mean: float
    error: float
    count: int


Level = Literal["fail", "warn", "off"]
SubjectKind = Literal["delivery", "file", "model", "list"]


class Finding(Stored):
    """The outcome of one check on one subject."""

    name: str
    check: str = ""
    subject: SubjectKind | None = None
    about: str = ""
    """The name of what was checked."""
    level: Level = "fail"
    passed: bool | None
    """This is None for a check that could not be made, which is neither a pass nor a failure."""
    figures: str
    is_excused: bool = False
    """Whether it would have failed, but for an override."""

    def excused(self) -> Finding:
        return self.model_copy(update={"level": "warn", "is_excused": True}) if self.failed else self

    @property
    def failed(self) -> bool:
        return self.passed is False and self.level == "fail"

    @property
    def warned(self) -> bool:
        return self.passed is False and self.level == "warn"

    @property
    def status(self) -> str:
        if self.passed is False:
            return "failed" if self.failed else "warning"
        return "passed" if self.passed else "not made"

    @property
    def line(self) -> str:
        return f"{self.name}: {self.figures}"


class Alert(Stored):
    """Something that a night left out or replaced, and that needs a person. The night goes on without it."""

    subject: str
    """What it is about, as `--allow` names it."""
    message: str
    delivery: int | None = None
    """The number of the delivery that it reports as held."""


class Identities(Stored):
    """A hash of all that each part of a run depends on."""

    fit: str = ""
    comparison: str = ""
    """This covers the settings of the comparison of the models, and not its events."""
    rules: str = ""


class Reuse(Stored):
    """Whether a run takes a part of its work from another run, and why."""

    source: str | None = None
    reason: str

    def __str__(self) -> str:
        return f"{f'taken from {self.source}' if self.source else 'made anew'}, as {self.reason}"


class ReuseRecord(Stored):
    parts: dict[Part, Reuse] = {}


class RunRequest(Stored):
    """What a run was started with."""

    number: int
    started: datetime
    config: StoredConfig
    items: str | None
    users: str | None = None
    fingerprints: dict[str, str]
    identity: str
    """The same date and identity mean the same run."""
    identities: Identities = Identities()
    conf_files: int = 0
    """How many files its settings came from."""
    rule_files: dict[str, str] = {}
    """The full path of `rules.blocked` and of `rules.exclusions`, for commands that run in another folder."""
    preview: bool = False
    """Whether it waits for `promote`."""


class Audit(Stored):
    """The checks on one delivery, or on a night's deliveries together."""

    deliveries: tuple[int, ...]
    label: str
    checks: tuple[Finding, ...]

    @property
    def failed(self) -> bool:
        return any(check.failed for check in self.checks)


class NightAudit(Stored):
    audits: tuple[Audit, ...] = ()
    forced: bool = False
    alerts: tuple[Alert, ...] = ()
    """The inputs that the night went on without. A night that is run again finds them afresh."""

    @property
    def refused(self) -> bool:
        """Up to format 2, a failed audit ended its run."""
        return not (self.forced or self.alerts) and any(audit.failed for audit in self.audits)


class StepResult(Stored):
    step: ClassVar[str]
    seconds: float = 0
    reused_from: str | None = None
    """The run whose work this step took over."""
    alerts: tuple[Alert, ...] = ()


class IngestResult(StepResult):
    step = "ingest"
    rows: int
    rejected: int
    guests: int = 0
    returns: int = 0
    orders: int = 0
    ratings: int
    users: int
    items: int
    unrated_items: int
    sparsity: float
    feedback: Literal["explicit", "implicit"]
    scale: tuple[float, float]
    has_time: bool
    blocks: int
    histogram: list[tuple[float, int]]
    split: Settings
    servable_items: int | None = None
    blocked_items: int | None = None
    exclusions: int | None = None
    unlisted_items: int | None = None
    unlisted_share: float | None = None
    """The items that have events and are not in the items file, and their share of the recent events."""


class SimilaritiesResult(StepResult):
    step = "similarities"
    rows: int


class TrainResult(StepResult):
    step = "train"
    models: dict[str, dict[str, Any]]
    """The facts that each fitted model reports, which are its own to define."""


class Band(Estimate):
    """An estimate for the users or items whose number of training ratings lies in a range."""

    low: int = Field(alias="from")
    high: int = Field(alias="to")


class ModelDetails(Stored):
    ndcg: Estimate
    lead_over_popular: Estimate
    ndcg_by_user_activity: list[Band]
    recall_by_item_popularity: list[Band]
    lead_over_plain_rule: Estimate | None = None


class PlainRuleResult(Stored):
    """How the plain rule did on the test split, with its best half-life."""

    half_life_days: float
    metrics: dict[str, float]
    details: ModelDetails


class SplitSizes(Stored):
    train: int
    validation: int
    test: int


class EvaluateResult(StepResult):
    step = "evaluate"
    served: str
    rater: str | None
    k: int
    ratings: SplitSizes
    validation: dict[str, dict[str, float]]
    test: dict[str, dict[str, float]]
    """Each metric of each model."""
    details: dict[str, ModelDetails]
    ranking: tuple[str, ...] = ()
    """The models in the order in which they would be served."""
    method: str | None = None
    """The method of the splits. Without one, it is that of ingest."""
    days: int | None = None
    """The test split lies in this many last days, if it was cut at one moment."""
    plain_rule: PlainRuleResult | None = None
    measured: date | None = None
    """The date of the run that compared the models. Later nights carry its figures forward."""
    deliveries: tuple[int, ...] = ()
    """The deliveries that this run saw."""


class RecommendResult(StepResult):
    step = "recommend"
    served: str
    personal: bool
    rows: int
    users: int
    model_rows: int
    new_rows: int
    non_finite: int
    failed_lists: dict[str, str] = {}
    """Why each of these lists could not be made, or was given up by the gate."""


class GateResult(StepResult):
    step = "gate"
    committed: bool


class Erased(Stored):
    """How many users, and what share of its ratings, a finished run has lost to `forget`."""

    users: int = 0
    share: float = 0


class OutputSize(Stored):
    lists: int
    places: int
    items: int
    """The number of distinct items, or of users in an audience."""
    non_finite: int = 0
    """The number of scores that are not finite."""
    changed: float | None = None
    """The share of places whose entry was not in the owner's live list."""
    compared: int = 0
    """The number of the live run's lists in the sample that this share describes."""


class GateDecision(Stored):
    accepted: bool
    forced: bool
    compared_with: str | None
    checks: tuple[Finding, ...]
    sizes: dict[str, OutputSize] = {}
    held: tuple[str, ...] = ()
    """A line for each delivery that is held."""
    kept_lists: dict[str, str] = {}
    """For each list that failed, the run that made the rows which stand in."""
    replaced_model: str | None = None
    """The model that failed, so that the next best is served."""

    @property
    def warnings(self) -> list[str]:
        """Return a line for each unusual thing that went live, and for each model that gave way."""
        left_out = {(finding.subject, finding.about) for finding in self.checks if finding.failed}
        unusual = [finding for finding in self.checks if finding.warned]
        lines = [finding.line for finding in unusual if (finding.subject, finding.about) not in left_out]
        failures = [finding.line for finding in self.checks if finding.failed and finding.subject == "model"]
        return lines + [f"another model is served in place of {line}" for line in failures]


class Manifest(Stored):
    format: int
    run: str
    started: datetime
    finished: datetime
    served: str
    config: StoredConfig
    inputs: dict[str, str]
    versions: dict[str, str | None]
    counts: dict[str, int]
    outputs: dict[str, int] = {}
    """The rows of each output. Stores check the files against them."""
    timings: dict[str, float]
    gate: GateDecision
