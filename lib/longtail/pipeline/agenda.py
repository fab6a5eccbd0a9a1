"""Deciding which run a command goes on with, which steps it still has to do, and what it must lease."""

from __future__ import annotations

from dataclasses import dataclass

from longtail.config import Config, load_config, stored_config, stored_settings
from longtail.errors import InputError, LongtailError
from longtail.lake.leases import EVERYTHING
from longtail.lake.runs import Lake, Run, latest_date
from longtail.pipeline.context import Command
from longtail.pipeline.steps.table import CLEANUP, INGEST, PUBLISH, STEPS, Step, steps_for


@dataclass(frozen=True)
class Agenda:
    config: Config
    steps: tuple[Step, ...]
    """The steps that are still to do."""
    origin: Run | None = None
    """The run that a command without ratings goes on with, or whose settings it starts a new run from."""
    resumes: bool = False
    """Whether the command is for that very run."""
    done: tuple[Step, ...] = ()
    """The steps that the command needs, and that run has done."""

    def scope(self, command: Command) -> str:
        """Return what the lease must cover. One store may be written beside another."""
        if self.steps == (PUBLISH,) and len(command.stores) == 1:
            return f"store {command.stores[0]}"
        return (self.steps[0].scope if len(self.steps) == 1 else None) or EVERYTHING

    def check_still_valid(self, lake: Lake) -> None:
        """The agenda was drawn up before the lease was held."""
        if (run := self.origin) and not (run in lake.runs() and all(run.step(s.name) for s in self.done)):
            raise LongtailError(f"another command removed work of run {run.name} meanwhile; run again")


def draw_up(name: str, command: Command, lake: Lake) -> Agenda:
    """Return the agenda of the command `name`, which is `run` or a step. Nothing is written."""
    if command.day and command.day > latest_date():
        raise InputError(
            f"--date {command.day} is in the future, and no later night could replace it; check the date"
        )
    if command.run and command.ratings:
        raise InputError("--run goes on with a run's own ratings; give it or the ratings, not both")
    if command.ratings:
        config = load_config(command.conf, command.assignments, stored_settings(lake.tuned_settings()))
        return Agenda(config, steps_for(name, config))
    origin = _origin(name, command, lake)
    config = load_config(command.conf, command.assignments, stored_settings(origin.request.config))
    if name == CLEANUP.name or (name == PUBLISH.name and origin == lake.current()):
        return Agenda(config, (STEPS[name],), origin, resumes=True)
    steps, resumes = steps_for(name, config), _resumes(name, origin, command, config)
    done = tuple(step for step in steps if resumes and step.is_recorded and origin.step(step.name))
    return Agenda(config, tuple(step for step in steps if step not in done), origin, resumes, done)


def _origin(name: str, command: Command, lake: Lake) -> Run:
    if command.run:
        return lake.find(command.run)
    if (latest := lake.latest(command.day)) is None:
        day = f" for {command.day}" if command.day else ""
        raise InputError(f"{lake.root} has no run{day} to go on with; name the ratings")
    # The latest run may be an abandoned experiment, which `publish` alone must not make live.
    if name == PUBLISH.name and not command.day and not (command.force and latest.status == "refused"):
        return lake.current() or latest
    return latest


def _resumes(name: str, origin: Run, command: Command, config: Config) -> bool:
    before = stored_config(origin.request.config)
    if before.reading_depends_on() != config.reading_depends_on():
        raise InputError(f"run {origin.name} read its ratings with other input settings; name them again")
    same = not (command.items or command.users) and before.results_depend_on() == config.results_depend_on()
    if command.run and not same:
        raise InputError(f"run {origin.name} has other items or settings; leave --run out to start a new run")
    # Since a run has ended, its block list may have changed, or a delivery may have been accepted or dropped.
    has_ended = origin.status == "accepted" or (origin.status == "refused" and not command.force)
    return same and not (name in ("run", INGEST.name) and has_ended and not command.run)
