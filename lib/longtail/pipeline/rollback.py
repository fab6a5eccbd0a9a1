"""Making another run live, in the lake and in every store: `rollback` and `promote`."""

from __future__ import annotations

import logging

from pydantic import BaseModel

from longtail.config import load_config, stored_settings
from longtail.errors import InputError
from longtail.history.ledger import Cause, Ledger
from longtail.lake.records import read_stored, write_stored
from longtail.lake.results import Manifest
from longtail.lake.runs import Lake, Run
from longtail.pipeline.context import Command, Context, Night, deliveries_of
from longtail.pipeline.deliveries import accept_held, admit, hold
from longtail.pipeline.going_live import commit
from longtail.pipeline.ratings_table import write_ratings
from longtail.pipeline.sending import Stores, opened_stores, send
from longtail.pipeline.todays_rules import apply_todays_rules
from longtail.pipeline.writing import leased

_log = logging.getLogger(__name__)


class _Rollback(BaseModel):
    """A rollback that has begun. Repeating the command finishes it, and does not go back a further run."""

    leaves: str
    target: str


def rollback(command: Command) -> Run:
    """Go back to an earlier run. The deliveries that only the abandoned one saw are held."""
    lake, config = Lake.at(command.out), load_config(command.conf, command.assignments)
    if not (lake.pointed_at() or (command.run and lake.runs())):
        lake.live()
    stores = opened_stores(lake, config.stores, [])
    with leased(command, config) as night:
        leaves, target = _runs(lake, command)
        context, confirm = _on_passed_run(night, target), night.confirm_lease
        apply_todays_rules(context, _if_started_later(lake, leaves, target))
        confirm()
        write_stored(lake.rollback_record, _Rollback(leaves=leaves.name, target=target.name))
        reason = f"run {leaves.name} was rolled back"
        for delivery in hold(lake, leaves, target, Cause.ROLLBACK, reason, confirm):
            _log.warning("Held until it is accepted or dropped: %s", delivery.label)
        if target.order > leaves.order:
            accept_held(lake, target, Cause.MADE_LIVE, f"run {target.name} was made live again", confirm)
        _switch(context, stores)
    return target


def promote(command: Command) -> Run:
    """Make a run live, such as a preview. Its deliveries join the history, and no others leave it."""
    assert command.run
    lake = Lake.at(command.out)
    target = lake.find(command.run)
    # A preview may bring stores of its own, whereas those of an older run may have moved since.
    is_newest = target.request.preview and target == lake.latest(previews=True)
    settings = stored_settings(target.request.config) if is_newest else {}
    config = load_config(command.conf, command.assignments, settings)
    stores = opened_stores(lake, config.stores, [])
    with leased(command, config) as night:
        context = _on_passed_run(night, lake.find(command.run))
        live, is_preview = lake.current(), target.request.preview
        admit(context)
        apply_todays_rules(context, _if_started_later(lake, live, target))
        for delivery in Ledger.load(lake.history).in_state("held"):
            if delivery.number in deliveries_of(target):
                _log.warning("Accepted with run %s: %s, %s", target.name, delivery.label, delivery.reason)
        accept_held(lake, target, Cause.MADE_LIVE, f"run {target.name} was promoted", night.confirm_lease)
        if live and target not in lake.lineage():
            _record_replaced(target, live)
        _switch(context, stores)
        if is_preview and not target.damaged_files():
            write_ratings(context, context.ratings)
    return target


def _runs(lake: Lake, command: Command) -> tuple[Run, Run]:
    """Return the run that is left, which may be damaged, and the one that becomes live."""
    live, begun = lake.pointed_at(), read_stored(lake.rollback_record, _Rollback)
    if begun and live and live.name in (begun.leaves, begun.target) and command.run in (None, begun.target):
        return lake.run(begun.leaves), lake.find(begun.target)
    if command.run:
        return live or lake.find(command.run), lake.find(command.run)
    assert live
    if (replaced := lake.replaced_by(live)) is None:
        raise InputError(f"{lake.root} keeps no run that {live.name} replaced; name one of `longtail runs`")
    return live, replaced


def _on_passed_run(night: Night, run: Run) -> Context:
    """Return the context of a run that is to go live, which only one that passed the gate may."""
    if not run.accepted:
        finish = f"`longtail publish --run {run.name}`"
        raise InputError(f"run {run.name} never passed the gate; {finish} finishes it and checks it")
    return night.on_finished(run)


def _if_started_later(lake: Lake, run: Run | None, target: Run) -> Run | None:
    return run if run and run in lake.runs() and run.request.number > target.request.number else None


def _record_replaced(run: Run, replaced: Run) -> None:
    """A rollback must lead to the run that was live at the promotion, and not at the preview."""
    manifest = run.stored("manifest.json", Manifest)
    gate = manifest.gate.model_copy(update={"compared_with": replaced.name})
    with run.changing():
        write_stored(run.folder / "manifest.json", manifest.model_copy(update={"gate": gate}))


def _switch(context: Context, stores: Stores) -> None:
    commit(context)
    send(context.cluster, context.run, stores)
    context.lake.rollback_record.delete()
