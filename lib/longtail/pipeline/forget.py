"""Erasing users from the history, the kept runs and the stores. It is safe to repeat."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from longtail.compute.cluster import Cluster
from longtail.config import load_config
from longtail.dataset.erasure import UserEraser, erase_from_ratings
from longtail.dataset.ratings import Ratings
from longtail.errors import InputError, LongtailError
from longtail.history.erasure import delete_unlisted, erase_rejects, erase_users
from longtail.history.forgotten import is_forgotten
from longtail.history.ledger import Ledger
from longtail.kernels.hashing import hash_ids
from longtail.lake.location import Location
from longtail.lake.records import FORMAT, read_record, write_stored
from longtail.lake.results import Erased, Manifest, TrainResult
from longtail.lake.runs import Lake, Run
from longtail.outputs.lookup import Lookup
from longtail.outputs.output import count_again, outputs_of
from longtail.outputs.refilter import without_rows
from longtail.outputs.scope import Scope
from longtail.outputs.tables import ROW_GROUP
from longtail.outputs.vectors import USER_VECTORS
from longtail.pipeline.context import HISTORY_FILE, Command
from longtail.pipeline.light_work import for_lists_and_ratings
from longtail.pipeline.rule_files import kept_file
from longtail.pipeline.runner import execute
from longtail.pipeline.sending import chosen_stores, send
from longtail.pipeline.tolerance import tolerating
from longtail.pipeline.writing import leased
from longtail.report.page import write_report
from longtail.report.samples import shown_users
from longtail.stores.known import KnownStores

_log = logging.getLogger(__name__)


def forget(command: Command, user_ids: pa.Array) -> int:
    """Erase these users, and return how many of them the live run knew."""
    lake, config = Lake.at(command.out), load_config(command.conf, command.assignments)
    if not lake.exists:
        raise InputError(f"{lake.root} holds no runs")
    _mend_live_run(lake, command)
    with leased(command, config) as night:
        live, cluster, confirm = lake.current(), night.cluster, night.confirm_lease
        found = Ratings.of(live).find_users(user_ids) if live else ()
        known = sum(int((users.places >= 0).sum()) for _, users in found)
        confirm()
        lake.forget(hash_ids(user_ids))
        forgotten = lake.forgotten()
        (lake.root / "tuning").delete()
        # A damaged run cannot be searched for the users, so it loses all that it holds.
        finished = [run for run in lake.runs() if run.manifest and (run == live or not run.damaged_files())]
        for run in set(lake.run_folders()) - set(finished):
            _start_over(run)
        _blank_receipts(lake.root / "receipts")
        with Ledger.edit(lake.history, confirm) as ledger:
            erase_users(cluster, lake.history, ledger, forgotten)
        delete_unlisted(lake.history, ledger)
        _erase_from_tables(cluster, {lake.root / "ratings": False}, forgotten)
        if live:
            KnownStores(lake).outdate(live.name)
        for run in finished:
            confirm()
            with run.changing():
                _erase_from_run(for_lists_and_ratings(cluster, run), lake, run, forgotten)
        if live:
            confirm()
            send(cluster, live, chosen_stores(lake, config.stores, []), erasing=True)
    return known


def _mend_live_run(lake: Lake, command: Command) -> None:
    """The stores lose the users by getting the live run again, so there must be a whole one."""
    if (live := lake.pointed_at()) and (live != lake.current() or live.damaged_files()):
        _log.warning("Run %s is damaged, and is made again first", live.name)
        try:
            execute("run", command)
        except LongtailError as error:
            advice = "nobody was forgotten yet; run a night, and then this command again"
            raise type(error)(f"run {live.name} is damaged, so {advice}. {error}") from None


def _start_over(run: Run) -> None:
    """The steps' results go first, so that a killed deletion leaves no step that seems done."""
    for part in sorted(run.folder.children(), key=lambda part: part.name != "steps"):
        if part.name not in ("request.json", HISTORY_FILE, "audit.json"):
            part.delete()
    run.folder.delete_drafts()


def _blank_receipts(folder: Location) -> None:
    """The message of a failure may quote a row."""
    for file in folder.children():
        if (receipt := read_record(file)) and receipt["message"]:
            file.write_json(receipt | {"message": None})
    folder.delete_drafts()


def _erase_from_run(cluster: Cluster, lake: Lake, run: Run, forgotten: np.ndarray) -> None:
    run.work.delete()
    erase_rejects(cluster, (run.folder / "rejects").children(), forgotten)
    with_users = (output for output in outputs_of(run) if "user_id" in output.column_names)
    folders = {output.folder(run): "user_id" not in output.key for output in with_users}
    _erase_from_tables(cluster, folders | {run.folder / USER_VECTORS: False}, forgotten)
    if (exclusions := kept_file(run, "exclusions")).exists():
        _erase_from_file(forgotten, (exclusions, False))
    count_again(run)
    ratings, lookup, report = Ratings.of(run), Lookup(run), run.folder / "report.html"
    manifest = run.stored("manifest.json", Manifest)
    # The report goes before the ratings do, since only they tell which users it shows.
    if manifest.format != FORMAT or np.isin(hash_ids(pa.array(shown_users(lookup))), forgotten).any():
        report.delete()
    erasers: list[UserEraser] = [lookup.model(name).erase_users for name in run.result(TrainResult).models]
    by_user = (part for folder in (run.state / "lists").children() for part in folder.children())
    erasers += [ratings.shards("user", part).blank_rows for part in by_user if part.name in Scope.BY_USER]
    users, left = erase_from_ratings(cluster, ratings, forgotten, erasers)
    write_stored(run.folder / "erased.json", Erased(users=users, share=1 - left / max(ratings.count, 1)))
    if not report.exists():
        with tolerating(f"The report of run {run.name} was not drawn again"):
            write_report(lake, run, manifest)
    run.folder.delete_drafts()


def _erase_from_tables(cluster: Cluster, folders: Mapping[Location, bool], forgotten: np.ndarray) -> None:
    """Each folder comes with whether its lists rank users, so that gaps in the ranks must be closed."""
    jobs = [(file, ranks_users) for folder, ranks_users in folders.items() for file in folder.children()]
    size = sum(info.size for folder in folders for info in folder.files().values())
    cluster.sparing(size).map("Erasing users", partial(_erase_from_file, forgotten), jobs)
    for folder in folders:
        folder.delete_drafts()


def _erase_from_file(forgotten: np.ndarray, job: tuple[Location, bool]) -> None:
    file, ranks_users = job
    users = file.read_table(["user_id"], ["user_id"]).unify_dictionaries()["user_id"]
    if not len(users) or not (gone := is_forgotten(users, forgotten)).any():
        return
    # The ids are read as plain text, or the erased ones would stay in the file's dictionary.
    table = file.read_table()
    file.write_table(without_rows(table, gone) if ranks_users else table.filter(~gone), ROW_GROUP)
