"""Deciding which run a command goes on with, which steps it still has to do, and what it must lease."""

from __future__ import annotations

from dataclasses import dataclass

from longtail.config import Config, load_config, stored_config, stored_settings
from longtail.errors import InputError, LongtailError
from longtail.lake.leases import EVERYTHING
from longtail.lake.runs import Lake, Run, latest_date
from longtail.outputs.named import named_lists
from longtail.outputs.output import BUILT_IN
from longtail.pipeline.context import Command, deliveries_of
from longtail.pipeline.steps.table import CLEANUP, INGEST, PUBLISH, STEPS, Step, steps_for
from longtail.pipeline.vanishing import refuse_vanished_settings

_SUBJECTS = ("deliveries", "date", "items", "blocked", "exclusions", "settings")
"""What `--allow` can name, besides a list."""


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
    if command.preview and name in (PUBLISH.name, CLEANUP.name):
        raise InputError(f"--preview makes a run that does not go live; give it to `run`, not to `{name}`")
    if command.replay:
        return Agenda(command.replay.config, steps_for(name, command.replay.config))
    if command.ratings:
        config = load_config(command.conf, command.assignments, stored_settings(lake.tuned_settings()))
        _check_overrides(command, config)
        if live := next(iter(lake.lineage()), None):
            refuse_vanished_settings(command, config, live)
        return Agenda(config, _steps(name, command, config))
    origin = _origin(name, command, lake)
    config = load_config(command.conf, command.assignments, stored_settings(origin.request.config))
    _check_overrides(command, config)
    only_publishes = origin == lake.current() or (origin.status == "refused" and not _overrides(command))
    if name == CLEANUP.name or (name == PUBLISH.name and only_publishes and not _is_retried(origin, command)):
        return Agenda(config, (STEPS[name],), origin, resumes=True)
    steps, resumes = _steps(name, command, config), _resumes(name, origin, command, config)
    done = tuple(step for step in steps if resumes and step.is_recorded and origin.step(step.name))
    return Agenda(config, tuple(step for step in steps if step not in done), origin, resumes, done)


def _steps(name: str, command: Command, config: Config) -> tuple[Step, ...]:
    return tuple(step for step in steps_for(name, config) if not (command.preview and step is PUBLISH))


def _check_overrides(command: Command, config: Config) -> None:
    outputs = [*BUILT_IN, *(output for named in named_lists(config.lists) for output in named.outputs)]
    known = [*_SUBJECTS, *(output.name for output in outputs)]
    for subject in set(command.allowed) - set(known):
        raise InputError(f"--allow {subject}: expected one of {', '.join(known)}")


def _overrides(command: Command) -> bool:
    return command.force or bool(command.allowed)


def _is_retried(run: Run, command: Command) -> bool:
    """Return whether the command overrides something that the run left out, which takes a new run."""
    return not command.run and any(command.overrides(alert.subject) for alert in run.alerts)


def _origin(name: str, command: Command, lake: Lake) -> Run:
    if command.run:
        return lake.find(command.run)
    if (latest := lake.latest(command.day, command.preview)) is None:
        day = f" for {command.day}" if command.day else ""
        raise InputError(f"{lake.root} has no run{day} to go on with; name the ratings")
    live = next(iter(lake.lineage()), None)
    if not live or command.day not in (None, live.date):
        return latest
    return latest if _goes_on_with(latest, live, name, command) else live


def _goes_on_with(latest: Run, live: Run, name: str, command: Command) -> bool:
    """Return whether a command without ratings is about the run that was started last, and not the live one.

    A single step finishes what was begun. `run` and `publish` must not make an abandoned trial live.
    """
    if latest.status != "unfinished":
        return latest.status == "refused" and _overrides(command)
    if name in ("run", INGEST.name):
        is_new_night = latest.date > live.date or deliveries_of(latest) > deliveries_of(live)
        return latest.order > live.order and is_new_night
    return name != PUBLISH.name or bool(command.day)


def _resumes(name: str, origin: Run, command: Command, config: Config) -> bool:
    before = stored_config(origin.request.config)
    if before.reading_depends_on() != config.reading_depends_on():
        raise InputError(f"run {origin.name} read its ratings with other input settings; name them again")
    same = not (command.items or command.users) and before.results_depend_on() == config.results_depend_on()
    if command.run:
        if not same:
            raise InputError(f"run {origin.name} has other items or settings; leave --run out to start anew")
        if command.preview and not origin.request.preview:
            raise InputError(f"run {origin.name} is no preview; leave --run out to start one")
        return True
    if not same or command.preview != origin.request.preview or _is_retried(origin, command):
        return False
    # Since a run began, its block list may have changed, or a delivery may have been accepted or dropped.
    return name not in ("run", INGEST.name) and not origin.damaged_files()
