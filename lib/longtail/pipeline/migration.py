"""Bringing an older lake to today's format. Until the mark is written, a kill only means starting over."""

import logging
from collections.abc import Callable

from longtail.compute.cluster import Cluster
from longtail.dataset.ratings import Ratings
from longtail.history.format1 import Conversion, Listing, numbers_of
from longtail.history.ledger import Ledger
from longtail.history.version import HistorySettings, HistoryVersion
from longtail.lake.results import IngestResult
from longtail.lake.runs import FORMAT, Lake, Run, write_stored
from longtail.outputs.catalogue import remember_listed
from longtail.pipeline.context import HISTORY_FILE

_log = logging.getLogger(__name__)


def migrate(lake: Lake, cluster: Cluster, confirm_lease: Callable[[], None]) -> None:
    """Convert the lake if it is older, and mend those of its own files that are damaged."""
    sources = lake.root / "sources"
    converted = sources / ".converted"
    if lake.format != FORMAT:
        latest = lake.latest()
        is_format_1 = lake.format == 1 if lake.format else not Ledger.load(lake.history).deliveries
        if latest and is_format_1 and sources.exists():
            _log.info("Converting %s to format %d", lake.root, FORMAT)
            _convert(lake, cluster, latest)
            converted.touch()
        confirm_lease()
        lake.mark()
    lake.mend()
    # In a lake that never was of format 1, a folder of this name is the user's own.
    if converted.exists():
        for part in [*sources.children(), sources]:
            part.delete()


def _listing(run: Run, key: str) -> Listing:
    """A rerun of an older day listed all known files as `ledger`, and the ones that it used as `history`."""
    request = (run.folder / "request.json").read_json()
    return Listing.model_validate(request.get(key) or request["history"])


def _convert(lake: Lake, cluster: Cluster, latest: Run) -> None:
    runs = lake.runs()
    lake.history.delete()
    conversion = Conversion(cluster, lake.root / "sources", lake.history)
    ledger = conversion.ledger(_listing(latest, "ledger"), latest.date, lake.forgotten())
    seen = {run: numbers_of(ledger, _listing(run, "history").sources) for run in runs}
    for delivery in ledger.deliveries:
        readers = [run for run in runs if delivery.number in seen[run]]
        delivery.night = readers[0].date if readers else latest.date
        delivery.new_rows = sum(part.rows for part in delivery.parts)
        # Format 1 let a refused file go live on the next night. One that has not done so yet never will.
        if readers and all(run.status == "refused" for run in readers):
            delivery.set_state("held", f"the gate refused run {readers[0].name}")
    if live := lake.current():
        ledger.feedback_settings = {}
        ledger.split_method = live.result(IngestResult).split["method"]
    ledger.save(lake.history)
    for run in runs:
        deliveries, until = [ledger[number] for number in seen[run]], _listing(run, "history").until
        write_stored(
            run.folder / HISTORY_FILE,
            HistoryVersion.of(lake.history, ledger, deliveries, until, HistorySettings()),
        )
        if live and run.accepted and run.order <= live.order:
            remember_listed(lake, Ratings.open(run.state, run.work))
