"""The night as a table. The commands, the runner, the leases and Airflow's DAG all follow from it.

It imports no step, so that `--help` and the parsing of a DAG stay quick.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from longtail.config import Config


@dataclass(frozen=True)
class Step:
    name: str
    purpose: str
    needs: Callable[[Config], list[str]]
    """The steps whose results it reads. A command does those first, if they are missing."""
    scope: str | None = None
    """The part of the lake that it leases, or None for all. Steps of different parts may run side by side."""
    is_recorded: bool = True
    """Whether the run records that it is done. Otherwise every command that asks for it does it again."""

    @property
    def function(self) -> Callable[..., Any]:
        """This is the function of the step's name, in the file of the step's name."""
        function: Callable[..., Any] = resolve_name(f"longtail.pipeline.steps.{self.name}:{self.name}")
        return function


def _before_lists(config: Config) -> list[str]:
    avoided = {name for settings in config.lists.values() for name in getattr(settings, "distinct_from", ())}
    return [
        "train",
        *["evaluate"] * (not config.serve.model),
        *["similarities"] * ("similar_items" in avoided),
    ]


INGEST = Step(
    "ingest",
    "Read new ratings into the lake, and start a run.",
    needs=lambda config: [],
)
TRAIN = Step(
    "train",
    "Fit the models on all the ratings.",
    needs=lambda config: ["ingest"],
    scope="models",
)
SIMILARITIES = Step(
    "similarities",
    "Find each item's similar items.",
    needs=lambda config: ["train"] if config.similarities.model else ["ingest"],
    scope="similarities",
)
EVALUATE = Step(
    "evaluate",
    "Choose a model on validation data, and report on test data.",
    needs=lambda config: ["ingest"],
    scope="models",
)
RECOMMEND = Step(
    "recommend",
    "Write every user's list.",
    needs=_before_lists,
)
GATE = Step(
    "gate",
    "Check the run, write its report, and make it live.",
    needs=lambda config: ["similarities", "evaluate", "recommend"],
)
PUBLISH = Step(
    "publish",
    "Write the live run to the stores. With --run or --force, finish that run first.",
    needs=lambda config: ["gate"],
    is_recorded=False,
)
CLEANUP = Step(
    "cleanup",
    "Remove old runs.",
    needs=lambda config: ["ingest"],
    is_recorded=False,
)
NIGHT = (INGEST, TRAIN, SIMILARITIES, EVALUATE, RECOMMEND, GATE, PUBLISH, CLEANUP)
STEPS = {step.name: step for step in NIGHT}


def steps_for(command: str, config: Config) -> tuple[Step, ...]:
    """Return the steps of a command in order: all for `run`, or else one step after all that it needs."""
    wanted = set(STEPS) if command == "run" else {command}
    for step in reversed(NIGHT):
        if step.name in wanted:
            wanted.update(step.needs(config))
    return tuple(step for step in NIGHT if step.name in wanted)


def stages() -> list[list[Step]]:
    """Return the recorded steps in order, with those that may run side by side in one group."""
    groups: list[list[Step]] = []
    for step in (step for step in NIGHT if step.is_recorded):
        if step.scope and groups and all(other.scope not in (None, step.scope) for other in groups[-1]):
            groups[-1].append(step)
        else:
            groups.append([step])
    return groups
