"""Deciding which run a command goes on with, which steps are missing, and what it must lock."""

from __future__ import annotations

from dataclasses import dataclass

from longtail.compute.cluster import Cluster
from longtail.config import Config, load_config
from longtail.errors import InputError, LongtailError
from longtail.lake.leases import EVERYTHING
from longtail.lake.runs import Lake, Run
from longtail.pipeline.context import Command
from longtail.pipeline.inputs import Inputs

ALL_STEPS = ("ingest", "train", "similarities", "evaluate", "recommend", "gate", "publish", "cleanup")
_ALWAYS_DONE_AGAIN = ("publish", "cleanup")


@dataclass(frozen=True)
class Work:
    command: Command
    config: Config
    steps: tuple[str, ...]
    """The step that was asked for, after those that it needs."""
    basis: Run | None
    """The run that a command without ratings starts from."""
    resumes: bool
    """Whether the command is for that very run, and not for one like it with other inputs or settings."""
    missing: tuple[str, ...]

    @property
    def scope(self) -> str:
        """The similarities may be found beside training, and one store may be written beside another."""
        if self.missing == ("similarities",):
            return "similarities"
        if self.missing in (("train",), ("evaluate",)):
            return "models"
        is_one_store = self.missing == ("publish",) and len(self.command.stores) == 1
        return f"store {self.command.stores[0]}" if is_one_store else EVERYTHING

    def read_inputs(self, cluster: Cluster) -> Inputs | None:
        if "ingest" not in self.missing:
            return None
        command, before = self.command, self.basis.request if self.basis else None
        items, users = command.items or (before and before.items), command.users or (before and before.users)
        for flag, name, given in (("--items", items, command.items), ("--users", users, command.users)):
            if name and not given and str(name).startswith("sql:"):
                raise InputError(f"the text of a query is never stored; give {flag} again")
        return Inputs.read(cluster, command.ratings, items or None, users or None, self.config, command.day)

    def check_still_valid(self, lake: Lake) -> None:
        """The plan was made before the lease was held."""
        done = [step for step in self.steps if step not in self.missing]
        if self.basis and not (self.basis in lake.runs() and all(map(self.basis.step, done))):
            raise LongtailError(f"another command removed work of run {self.basis.name} meanwhile; run again")


def plan_work(step: str, command: Command, lake: Lake) -> Work:
    if command.run and command.ratings:
        raise InputError("--run goes on with a run's own ratings; give it or the ratings, not both")
    if command.ratings:
        tuned = [str(lake.tuned_conf)] if lake.tuned_conf.exists() else []
        config = load_config([*tuned, *command.conf], command.assignments)
        steps = _with_needs(step, config)
        return Work(command, config, steps, None, False, steps)
    basis = _basis(step, command, lake)
    config = load_config(command.conf, command.assignments, basis.request.config)
    if step == "cleanup" or (step == "publish" and basis == lake.current()):
        return Work(command, config, (step,), basis, True, (step,))
    steps, resumes = _with_needs(step, config), _resumes(step, basis, command, config)
    missing = [
        name for name in steps if not (resumes and name not in _ALWAYS_DONE_AGAIN and basis.step(name))
    ]
    return Work(command, config, steps, basis, resumes, tuple(missing))


def _with_needs(step: str, config: Config) -> tuple[str, ...]:
    if step == "similarities" and config.similarities.model:
        return ("ingest", "train", step)
    if step in ("similarities", "train", "evaluate", "cleanup"):
        return ("ingest", step)
    if step == "recommend":
        return ("ingest", "train", *(() if config.serve.model else ("evaluate",)), step)
    return ALL_STEPS if step == "run" else ALL_STEPS[: ALL_STEPS.index(step) + 1]


def _basis(step: str, command: Command, lake: Lake) -> Run:
    if command.run:
        return lake.find(command.run)
    if (latest := lake.latest(command.day)) is None:
        day = f" for {command.day}" if command.day else ""
        raise InputError(f"{lake.root} has no run{day} to go on with; name the ratings")
    # The latest run may be an abandoned experiment, which `publish` alone must not make live.
    if step == "publish" and not command.day and not (command.force and latest.status == "refused"):
        return lake.current() or latest
    return latest


def _resumes(step: str, basis: Run, command: Command, config: Config) -> bool:
    before = load_config(base=basis.request.config)
    if before.reading_depends_on() != config.reading_depends_on():
        raise InputError(f"run {basis.name} read its ratings with other input settings; name them again")
    same = not (command.items or command.users) and before.results_depend_on() == config.results_depend_on()
    if command.run and not same:
        raise InputError(f"run {basis.name} has other items or settings; leave --run out to start a new run")
    # Since a run has ended, its block list may have changed, or a delivery may have been accepted or dropped.
    has_ended = basis.status == "accepted" or (basis.status == "refused" and not command.force)
    return same and not (step in ("run", "ingest") and has_ended and not command.run)
