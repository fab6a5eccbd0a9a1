"""The items file, the block list and the exclusions. A broken one gives way to the last good one.

Each run keeps the three as it used them, in `rule_files/`. The last good ones are those of the live run.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Literal, TypeVar

import pyarrow as pa

from longtail.arrays import one_chunk
from longtail.checks.registry import judge
from longtail.checks.subjects import RuleFile
from longtail.compute.cluster import Cluster
from longtail.config import Config
from longtail.dataset.build_blocks import Catalog
from longtail.dataset.catalogs import catalog_of
from longtail.dataset.ratings import EXCLUDED, Ratings
from longtail.dataset.user_rows import refuse_unmatched_items
from longtail.errors import InputError, LongtailError
from longtail.lake.arrays import read_arrays
from longtail.lake.location import DamagedFileError, Location
from longtail.lake.results import Alert, Audit, Finding, IngestResult
from longtail.lake.runs import Run
from longtail.outputs.named import check_lists
from longtail.outputs.rules import GivenRules
from longtail.outputs.settings import RulesSettings
from longtail.readers.items import read_catalog
from longtail.readers.survey import source_name

Role = Literal["items", "blocked", "exclusions"]
BanRole = Literal["blocked", "exclusions"]
StandIn = TypeVar("StandIn")
BAN_ROLES: tuple[BanRole, ...] = ("blocked", "exclusions")
_NAMES: dict[Role, Literal["items file", "block list", "exclusions"]] = {
    "items": "items file",
    "blocked": "block list",
    "exclusions": "exclusions",
}
_UNREADABLE = (LongtailError, OSError, pa.ArrowInvalid)
_log = logging.getLogger(__name__)


def kept_file(run: Run, role: Role) -> Location:
    return run.folder / "rule_files" / f"{role}.parquet"


def kept_table(run: Run, role: Role) -> pa.Table | None:
    """Return the file as the run used it, or None if it used none or has lost it."""
    with suppress(*_UNREADABLE):
        return kept_file(run, role).read_table()
    with suppress(*_UNREADABLE, KeyError):
        if role != "items" and run.request.config["rules"].get(role):
            return _bans_in_state(Ratings.of(run), role)
    return None


def _bans_in_state(ratings: Ratings, role: BanRole) -> pa.Table | None:
    """A run's state holds its bans too, by number, less those of items that it never saw."""
    items, layer = ratings.items["ids"], ratings.layer(EXCLUDED)
    if role == "blocked":
        return pa.table({"item_id": items.filter(read_arrays(ratings.root / "rules.arrow")["blocked"])})
    pairs = []
    for block in ratings.blocks if layer.folder.exists() else ():
        rows, users = layer.rows(block), ratings.user_ids.read(block)["ids"]
        pairs.append(pa.table({"user_id": users.take(rows.owners()), "item_id": items.take(rows.indices)}))
    return pa.concat_tables(pairs) if pairs else None


def read_bans(role: BanRole, source: str) -> pa.Table:
    """Return a block list as a table of `item_id`, or exclusions as one of `user_id` and `item_id`."""
    rules = GivenRules.read(RulesSettings(**{role: source}), None)
    return pa.table({"item_id": rules.blocked}) if role == "blocked" else rules.exclusions


def with_bans(known: pa.Table, more: pa.Table) -> pa.Table:
    """Return the rows of `known`, followed by those that only `more` has."""
    new = more.join(known, known.column_names, join_type="left anti", use_threads=False)
    return pa.concat_tables([known, new.sort_by([(name, "ascending") for name in new.column_names])])


def given_rules(settings: RulesSettings, tables: dict[Role, pa.Table]) -> GivenRules:
    rules = GivenRules.read(settings.model_copy(update=dict.fromkeys(BAN_ROLES)), tables.get("items"))
    blocked = one_chunk(tables["blocked"]["item_id"]) if "blocked" in tables else rules.blocked
    return replace(rules, blocked=blocked, exclusions=tables.get("exclusions", rules.exclusions))


@dataclass
class RuleFileReader:
    """Reads tonight's files, and collects what it finds about them."""

    cluster: Cluster
    config: Config
    good_runs: Sequence[Run]
    """The runs that the last good files are taken from, newest first."""
    overrides: Callable[[str], bool]
    audits: list[Audit] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)

    def items(self, source: str, users: pa.Table | None) -> Catalog:
        """An error that the last good file has too lies in the settings, and is raised."""
        last_run, last = self._last_good("items")
        try:
            catalog = self._usable(read_catalog(source, self.config.items, self.cluster), users)
            self._check_ids(source, catalog.table, last_run)
        except InputError as error:
            with suppress(InputError):
                if last is not None:
                    return self._give_way("items", str(error), self._usable(last, users))
            raise
        last_available = self._available(last)
        if last is None and last_run and last_run.request.config["rules"].get("available_column"):
            with suppress(DamagedFileError):
                last_available = last_run.result(IngestResult).servable_items
        counts = len(catalog.table), None if last is None else len(last)
        subject = RuleFile("items file", *counts, self._available(catalog.table), last_available)
        if not (failure := self._judge("items", source, subject)):
            return catalog
        with suppress(InputError):
            if last is not None:
                return self._give_way("items", failure, self._usable(last, users))
        raise InputError(failure)

    def last_items(self, users: pa.Table | None) -> Catalog:
        if (last := self._last_good("items")[1]) is None:
            raise InputError("no run has kept its items file")
        return self._usable(last, users)

    def bans(self, role: BanRole, source: str) -> pa.Table:
        """What a shrunken file still holds counts too, since a new ban must always reach readers."""
        _, last = self._last_good(role)
        try:
            table = read_bans(role, source)
        except InputError as error:
            if last is None:
                raise
            return self._give_way(role, str(error), last)
        subject = RuleFile(_NAMES[role], len(table), None if last is None else len(last))
        if (failure := self._judge(role, source, subject)) and last is not None:
            return self._give_way(role, failure, with_bans(last, table))
        return table

    def _last_good(self, role: Role) -> tuple[Run | None, pa.Table | None]:
        """Return the newest good run, if it had such a file, and the newest whole copy of that file."""

        def had_one(run: Run) -> bool:
            request = run.request
            bans = request.rule_files.get(role) or request.config["rules"].get(role)
            return bool(request.items if role == "items" else bans)

        runs = list(takewhile(had_one, self.good_runs))
        tables = (kept_table(run, role) for run in runs)
        return next(iter(runs), None), next((table for table in tables if table is not None), None)

    def _usable(self, table: pa.Table, users: pa.Table | None) -> Catalog:
        """Raise unless the table has all that the rules, the lists and the features need."""
        given_rules(self.config.rules, {"items": table})
        check_lists(self.config.lists, table, users)
        return catalog_of(table, self.config.items, self.config.rules.available_column)

    def _check_ids(self, source: str, table: pa.Table, last_run: Run | None) -> None:
        """Ingest checks this against tonight's events, when it is too late to take another file."""
        if last_run and not self.overrides("items") and not last_run.damaged_files():
            refuse_unmatched_items(Ratings.of(last_run), table, source_name(source))

    def _available(self, table: pa.Table | None) -> int | None:
        with suppress(InputError):
            if table is not None:
                available = given_rules(self.config.rules, {"items": table}).available
                return None if available is None else len(available)
        return None

    def _judge(self, role: Role, source: str, subject: RuleFile) -> str | None:
        """Return why the file fails, unless it passes or the user overrides that."""
        findings: list[Finding] = judge(subject, self.config.gate)
        failure = f"{source_name(source)}: " + "; ".join(found.line for found in findings if found.failed)
        if self.overrides(role) and any(found.failed for found in findings):
            _log.warning("Overridden: %s", failure)
            findings = [found.excused() for found in findings]
        self.audits.append(Audit(deliveries=(), label=source_name(source), checks=tuple(findings)))
        if any(found.failed for found in findings):
            return f"{failure}. If that is meant, run again with --allow {role}"
        return None

    def _give_way(self, role: Role, failure: str, stand_in: StandIn) -> StandIn:
        message = f"tonight's {_NAMES[role]} gave way to the last good one. {failure}"
        self.alerts.append(Alert(subject=role, message=message))
        return stand_in
