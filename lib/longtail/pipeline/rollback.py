"""Making an earlier run live again, in the lake and in every store."""

from __future__ import annotations

import logging

from pydantic import BaseModel

from longtail.compute import session
from longtail.compute.cluster import Cluster
from longtail.config import Config, load_config, stored_config
from longtail.dataset.ratings import Ratings
from longtail.errors import InputError
from longtail.history.ledger import Cause
from longtail.lake.results import RecommendResult, SimilaritiesResult
from longtail.lake.runs import Lake, Run, read_stored, write_stored
from longtail.outputs.output import count_again
from longtail.outputs.rules import GivenRules, tighten
from longtail.outputs.settings import RulesSettings
from longtail.pipeline.context import Command, Context
from longtail.pipeline.deliveries import accept_held, hold
from longtail.pipeline.steps.publish import chosen_stores, send
from longtail.pipeline.steps.recommend import recommend
from longtail.pipeline.steps.similarities import find_similar_items
from longtail.pipeline.writing import writing
from longtail.stores.publication import check_complete
from longtail.stores.registry import open_store

_STALE = "stale-lists"
_log = logging.getLogger(__name__)


class _Rollback(BaseModel):
    """A rollback that has begun. Repeating the command finishes it, and does not go back a further run."""

    leaves: str
    target: str


def rollback(command: Command, cluster: Cluster | None = None) -> Run:
    lake, config = Lake.at(command.out), load_config(command.conf, command.assignments)
    if not (command.run and lake.runs()):
        lake.live()
    stores = chosen_stores(lake, config.stores, [])
    for name, settings in stores.items():
        open_store(name, settings)
    cluster = cluster or session.spark_cluster(config.spark)
    with writing(lake, config, cluster) as confirm:
        leaves, target = _runs(lake, command)
        if not target.accepted:
            override = f"`longtail publish --run {target.name} --force`"
            raise InputError(f"run {target.name} never passed the gate; {override} overrides it")
        if not (target.folder / _STALE).exists():
            check_complete(target)
        confirm()
        write_stored(lake.rollback_record, _Rollback(leaves=leaves.name, target=target.name))
        own = stored_config(target.request.config)
        _apply_todays_blocks(Context(command, lake, own, cluster, confirm, target), leaves, config)
        reason = f"run {leaves.name} was rolled back"
        for delivery in hold(lake, leaves, target, Cause.ROLLBACK, reason, confirm):
            _log.warning("Held until it is accepted or dropped: %s", delivery.label)
        if target.order > leaves.order:
            accept_held(lake, target, Cause.MADE_LIVE, f"run {target.name} was made live again", confirm)
        lake.commit(target)
        send(cluster, target, stores)
        lake.rollback_record.delete()
    return target


def _runs(lake: Lake, command: Command) -> tuple[Run, Run]:
    """Return the run that is left, and the one that becomes live."""
    live, begun = lake.current(), read_stored(lake.rollback_record, _Rollback)
    if begun and live and live.name in (begun.leaves, begun.target) and command.run in (None, begun.target):
        return lake.run(begun.leaves), lake.find(begun.target)
    if command.run:
        return live or lake.find(command.run), lake.find(command.run)
    assert live
    # The run before it by date may have been rolled back itself.
    replaced = live.decision.compared_with
    if replaced is None or lake.run(replaced) not in lake.runs():
        raise InputError(f"{lake.root} keeps no run that {live.name} replaced; name one of `longtail runs`")
    return live, lake.run(replaced)


def _apply_todays_blocks(context: Context, leaves: Run, config: Config) -> None:
    """Make the run's lists again without what has been blocked or excluded since. Its models stay."""
    run = context.run
    sources = [config.rules]
    if leaves in context.lake.runs():
        sources.append(stored_config(leaves.request.config).rules)
    given = [rule for settings in sources for rule in _readable(settings)]
    later = Ratings.open(leaves.state, leaves.work) if leaves.state.exists() else None
    tighten(context.ratings, given, later, (run.folder / _STALE).touch)
    if not (run.folder / _STALE).exists():
        return
    _log.info("Making the lists of run %s again, without what has been blocked since", run.name)
    for kind, step in ((SimilaritiesResult, find_similar_items), (RecommendResult, recommend)):
        run.finish_step(step(context).model_copy(update={"seconds": run.result(kind).seconds}))
    count_again(run)
    run.work.delete()
    (run.folder / _STALE).delete()


def _readable(settings: RulesSettings) -> list[GivenRules]:
    """Read the block list and the exclusions as they are now. A missing file must not stop a rollback."""
    found = []
    for name in ("blocked", "exclusions"):
        try:
            found.append(GivenRules.read(RulesSettings(**{name: getattr(settings, name)}), None))
        except InputError as error:
            _log.warning("%s; going by what the live run read from it", error)
    return found
