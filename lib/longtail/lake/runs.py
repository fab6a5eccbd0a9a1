"""The layout of a lake, and its one commit point. docs/lake.md describes the files."""

from __future__ import annotations

import re
import tomllib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Literal, TypeVar

import numpy as np
from pydantic import BaseModel

from longtail.errors import InputError
from longtail.lake.arrays import read_arrays, write_arrays
from longtail.lake.inventory import INVENTORY_FILE, Inventory
from longtail.lake.location import DamagedFileError, Location
from longtail.lake.parallel import in_parallel
from longtail.lake.records import FORMAT, Kind, Record, read_stored, write_stored
from longtail.lake.results import (
    Alert,
    Erased,
    GateDecision,
    Manifest,
    NightAudit,
    Part,
    Reuse,
    ReuseRecord,
    RunRequest,
    StepResult,
)

_RUN_NAME = re.compile(r"\d{4}-\d\d-\d\d(?:\.\d+)?")
_OWN_FOLDERS = ("history", "last_good", "outcomes", "ratings", "runs", "stores", "tuning")
_POINTERS = ("current.json", "current.copy.json")
_MARKS = ("lake.json", "lake.copy.json")
_FORGOTTEN = ("forgotten.arrow", "forgotten.copy.arrow")
"""No run can make these three again, so each has a copy."""
_COPIED: dict[str, type[BaseModel]] = {"manifest.json": Manifest, "request.json": RunRequest}
"""A finished run's inventory has a copy of these."""

Result = TypeVar("Result", bound=StepResult)


def _is_run_name(name: str) -> bool:
    with suppress(ValueError):
        return bool(_RUN_NAME.fullmatch(name) and date.fromisoformat(name[:10]))
    return False


def latest_date() -> date:
    """Return the last date that a run may have. No time zone is more than a day ahead."""
    return datetime.now(UTC).date() + timedelta(days=1)


@dataclass(frozen=True)
class Run:
    folder: Location

    @property
    def name(self) -> str:
        """A run is named by its date. A further run for that date adds `.2`, `.3` and so on."""
        return self.folder.name

    @property
    def date(self) -> date:
        return date.fromisoformat(self.name[:10])

    @property
    def order(self) -> tuple[str, int]:
        """A run that is dated in the future sorts first, so that it holds no night back."""
        return self.name[:10] if self.date <= latest_date() else "", int(self.name[11:] or 1)

    @property
    def state(self) -> Location:
        return self.folder / "state"

    @property
    def titles(self) -> Location:
        return self.folder / "titles.parquet"

    @property
    def work(self) -> Location:
        return self.folder / "work"

    def read(self, name: str, kind: type[Kind]) -> Kind | None:
        """Return the content of one of the run's JSON files, or of its copy if it is lost, or else None."""
        if (content := read_stored(self.folder / name, kind)) is not None:
            return content
        inventory = read_stored(self.folder / INVENTORY_FILE, Inventory)
        return kind.model_validate(inventory.copies[name]) if inventory and name in inventory.copies else None

    def stored(self, name: str, kind: type[Kind]) -> Kind:
        """Return the content of one of the run's JSON files, which must be there."""
        if (content := self.read(name, kind)) is None:
            raise DamagedFileError(f"{self.folder / name}: is missing or damaged; start a new run")
        return content

    @property
    def request(self) -> RunRequest:
        return self.stored("request.json", RunRequest)

    @property
    def manifest(self) -> Manifest | None:
        """The gate writes the manifest once it has decided."""
        return self.read("manifest.json", Manifest)

    @property
    def decision(self) -> GateDecision:
        """This is what the gate decided about a run that must be finished."""
        return self.stored("manifest.json", Manifest).gate

    @property
    def audit(self) -> NightAudit:
        return read_stored(self.folder / "audit.json", NightAudit) or NightAudit()

    @property
    def reuse(self) -> dict[Part, Reuse]:
        """This is what the ingest step decided to take over from other runs."""
        return (read_stored(self.folder / "reuse.json", ReuseRecord) or ReuseRecord()).parts

    def record_reuse(self, parts: dict[Part, Reuse]) -> None:
        write_stored(self.folder / "reuse.json", ReuseRecord(parts=parts))

    @property
    def alerts(self) -> list[Alert]:
        """This is all that its night left out or replaced."""
        return [*self.audit.alerts, *self.alerts_of_steps]

    @property
    def alerts_of_steps(self) -> list[Alert]:
        results = (read_stored(file, StepResult) for file in (self.folder / "steps").children())
        return [alert for result in results if result for alert in result.alerts]

    @property
    def under_way(self) -> Location:
        """This empty file says that a night of several commands has yet to reach its cleanup."""
        return self.folder / "under-way"

    def take_inventory(self) -> None:
        inventory = Inventory.of(self.folder)
        for name, kind in _COPIED.items():
            inventory.copies[name] = self.stored(name, kind).model_dump(mode="json", by_alias=True)
        write_stored(self.folder / INVENTORY_FILE, inventory)

    def damaged_files(self) -> list[str]:
        """Return the files that were emptied, cut short or deleted. No night builds on a run that has any."""
        return Inventory.of(self.folder).damaged(read_stored(self.folder / INVENTORY_FILE, Inventory))

    def mend(self) -> None:
        """Write the request and the manifest again from their copies, if they are lost."""
        for name, kind in _COPIED.items():
            if read_stored(self.folder / name, kind) is None and (copy := self.read(name, kind)):
                write_stored(self.folder / name, copy)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Let a finished run's files be rewritten. A run that was damaged before still counts as damaged."""
        if was_whole := not self.damaged_files():
            (self.folder / INVENTORY_FILE).delete()
        yield
        if was_whole:
            self.take_inventory()

    @property
    def erased(self) -> Erased:
        return read_stored(self.folder / "erased.json", Erased) or Erased()

    @property
    def status(self) -> Literal["unfinished", "accepted", "refused"]:
        if manifest := self.manifest:
            return "accepted" if manifest.gate.accepted else "refused"
        return "refused" if self.audit.refused else "unfinished"

    @property
    def accepted(self) -> bool:
        """Whether it passed the gate, or was forced through."""
        return bool((manifest := self.manifest) and manifest.gate.accepted)

    def step(self, name: str) -> bool:
        """Return whether a step is done. Its result is written last, so without one it has not happened."""
        return read_stored(self.folder / "steps" / f"{name}.json", StepResult) is not None

    def result(self, kind: type[Result]) -> Result:
        """Return the result of a step that must be done."""
        return self.stored(f"steps/{kind.step}.json", kind)

    def finish_step(self, result: StepResult) -> None:
        write_stored(self.folder / "steps" / f"{result.step}.json", result)

    def delete(self) -> None:
        # Without these, what a killed deletion leaves is taken for no run at all.
        for name in (INVENTORY_FILE, *_COPIED):
            (self.folder / name).delete()
        self.folder.delete()


class _Pointer(BaseModel):
    format: int
    run: str
    path: str


class _Mark(BaseModel):
    format: int
    id: str | None = None


@dataclass(frozen=True)
class Lake:
    root: Location

    @classmethod
    def at(cls, place: str) -> Lake:
        lake = cls(Location.parse(place))
        if lake.root.info().is_file:
            raise InputError(f"{lake.root}: is a file; --out needs a folder")
        return lake

    @property
    def history(self) -> Location:
        return self.root / "history"

    @property
    def tuned_conf(self) -> Location:
        """This holds the settings from `longtail tune`. The user's own override them."""
        return self.root / "tuned.toml"

    def tuned_settings(self) -> Record:
        try:
            return tomllib.loads(self.tuned_conf.read_bytes().decode("utf-8-sig"))
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except ValueError as error:
            raise InputError(f"{self.tuned_conf}: is not TOML in UTF-8: {error}") from None

    @property
    def rollback_record(self) -> Location:
        """This exists from the start of a rollback until its run has reached every store."""
        return self.root / "rollback.json"

    @property
    def exists(self) -> bool:
        return any((self.root / name).exists() for name in (*_MARKS, *_POINTERS[1:]))

    def _mark(self) -> _Mark | None:
        return next(filter(None, (read_stored(self.root / name, _Mark) for name in _MARKS)), None)

    @property
    def id(self) -> str:
        """This random name was given to the lake when it was made. A copy of the lake has the same."""
        if not ((mark := self._mark()) and mark.id):
            raise DamagedFileError(
                f"{self.root / _MARKS[0]}: is missing or damaged; restore it from a backup"
            )
        return mark.id

    @property
    def format(self) -> int | None:
        """This is None for a folder that is no lake, and for a lake whose mark and its copy are damaged."""
        return mark.format if (mark := self._mark()) else None

    def mark(self) -> None:
        """Record that the lake has today's format. It keeps its id, by which its stores know it."""
        known = mark.id if (mark := self._mark()) else None
        mark = _Mark(format=FORMAT, id=known or uuid.uuid4().hex)
        for name in _MARKS:
            write_stored(self.root / name, mark)

    def claim(self) -> bool:
        """Return whether the lake is new. Its own folders, which it prunes, must not hold others' files."""
        if self.exists:
            return False
        for name in {child.name for child in self.root.children()} & set(_OWN_FOLDERS):
            raise InputError(f"{self.root}: is not a lake, yet holds {name}; give --out a folder of its own")
        self.mark()
        return True

    def unclaim(self) -> None:
        for name in (*_OWN_FOLDERS, *_MARKS):
            (self.root / name).delete()

    def run(self, name: str) -> Run:
        return Run(self.root / "runs" / name)

    def run_folders(self) -> list[Run]:
        """Return all that looks like a run, oldest date first."""
        runs = [Run(folder) for folder in (self.root / "runs").children() if _is_run_name(folder.name)]
        return sorted(runs, key=lambda run: run.order)

    def requests(self) -> dict[Run, RunRequest]:
        """Return each run with its request, oldest date first. A folder without a readable one is no run."""
        folders = self.run_folders()
        found = in_parallel(lambda run: run.read("request.json", RunRequest), folders)
        return {run: request for run, request in zip(folders, found, strict=True) if request}

    def runs(self) -> list[Run]:
        return list(self.requests())

    def find(self, name: str) -> Run:
        runs = {run.name: run for run in self.runs()}
        if name not in runs:
            raise InputError(f"{self.root} has no run {name!r}; it has {', '.join(runs) or 'none'}")
        return runs[name]

    def latest(self, day: date | None = None, previews: bool = False) -> Run | None:
        """Return the run that was started last, of this date or of any. Previews count only if asked for."""
        numbers = {
            run: request.number
            for run, request in self.requests().items()
            if day in (None, run.date) and (previews or not request.preview)
        }
        return max(numbers, key=numbers.__getitem__, default=None)

    def passed_runs(self) -> list[Run]:
        """Return the runs that passed the gate, but for previews, oldest date first."""
        return [run for run, request in self.requests().items() if not request.preview and run.accepted]

    def replaced_by(self, run: Run) -> Run | None:
        """Return the kept run that was live before this one. The one before it by date may be rolled back."""
        passed = self.passed_runs()
        if manifest := run.manifest:
            return next((other for other in passed if other.name == manifest.gate.compared_with), None)
        return next((other for other in reversed(passed) if other.order < run.order), None)

    def lineage(self) -> list[Run]:
        """Return the live run, the one that it replaced, and so on while kept. Some may be damaged."""
        found: list[Run] = []
        run = self.pointed_at()
        while run and run not in found:
            found.append(run)
            run = self.replaced_by(run)
        passed = self.passed_runs()
        return [run for run in found if run in passed]

    def new_run(self, day: date) -> Run:
        """Return a name that is free.

        Stores and readers may still know the live one, even if it was deleted.
        """
        known = [*self.run_folders(), *filter(None, [self.pointed_at()])]
        taken = [run.order[1] for run in known if run.date == day]
        return self.run(f"{day}.{max(taken) + 1}" if taken else str(day))

    def _pointer(self) -> _Pointer | None:
        return next(filter(None, (read_stored(self.root / name, _Pointer) for name in _POINTERS)), None)

    def pointed_at(self) -> Run | None:
        """Return the run that `current.json` names, even if it is damaged or gone."""
        return self.run(pointer.run) if (pointer := self._pointer()) else None

    def current(self) -> Run | None:
        """Return the live run, or None if there is none or it has been deleted."""
        run = self.pointed_at()
        return run if run and run.accepted and run.read("request.json", RunRequest) else None

    def live(self) -> Run:
        if (run := self.current()) is None:
            raise InputError(f"{self.root} has no committed run; make one with `longtail run`")
        return run

    def commit(self, run: Run) -> None:
        for name in _POINTERS:
            write_stored(self.root / name, _Pointer(format=FORMAT, run=run.name, path=f"runs/{run.name}"))

    def mend(self) -> None:
        """Write again, from its copy, each file that no night can make, if it is damaged or old."""

        def are_current(names: tuple[str, ...], kind: type[_Mark | _Pointer]) -> bool:
            records = [read_stored(self.root / name, kind) for name in names]
            return all(record and record.format == FORMAT for record in records)

        if not are_current(_MARKS, _Mark):
            self.mark()
        if not are_current(_POINTERS, _Pointer) and (live := self.pointed_at()):
            self.commit(live)
        if len(keys := self.forgotten()) and [*map(len, self._forgotten_copies())] != [len(keys)] * 2:
            self.forget(keys)
        for run in self.run_folders():
            run.mend()

    def _forgotten_copies(self) -> list[np.ndarray]:
        files, copies = [file for name in _FORGOTTEN if (file := self.root / name).exists()], []
        for file in files:
            with suppress(DamagedFileError):
                copies.append(read_arrays(file)["keys"])
        if files and not copies:
            raise DamagedFileError(f"{files[0]}: is damaged, and has no whole copy; restore it from a backup")
        return copies

    def forgotten(self) -> np.ndarray:
        """Return the sorted hashes of erased users' ids."""
        return np.unique(np.concatenate([np.empty(0, np.uint64), *self._forgotten_copies()]))

    def forget(self, keys: np.ndarray) -> None:
        keys = np.union1d(self.forgotten(), keys)
        for name in _FORGOTTEN:
            write_arrays(self.root / name, keys=keys)
