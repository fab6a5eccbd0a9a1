"""Bringing an older lake to today's format. Until the mark is written, a kill only means starting over."""

import logging
from collections.abc import Callable, Sequence

from longtail.compute.cluster import Cluster
from longtail.dataset.ratings import Ratings
from longtail.history.format1 import Conversion, Listing
from longtail.history.ledger import Cause, Delivery, Ledger
from longtail.history.version import HistorySettings, HistoryVersion
from longtail.lake.records import FORMAT, write_stored
from longtail.lake.results import IngestResult
from longtail.lake.runs import Lake, Run
from longtail.outputs.catalogue import remember_listed
from longtail.outputs.output import count_again
from longtail.pipeline.context import HISTORY_FILE

_log = logging.getLogger(__name__)


def migrate(lake: Lake, cluster: Cluster, confirm_lease: Callable[[], None]) -> None:
    """Convert the lake if it is older, and mend those of its own files that are damaged."""
    sources = lake.root / "sources"
    converted = sources / ".converted"
    if lake.format != FORMAT:
        if latest := _latest_of_format_1(lake):
            _log.info("Converting %s to format %d", lake.root, FORMAT)
            _convert(lake, cluster, latest, confirm_lease)
            converted.touch()
        confirm_lease()
        lake.mark()
    lake.mend()
    # In a lake that never was of format 1, a folder of this name is the user's own.
    if converted.exists():
        for part in [*sources.children(), sources]:
            part.delete()


def _latest_of_format_1(lake: Lake) -> Run | None:
    is_format_1 = lake.format == 1 if lake.format else not Ledger.load(lake.history).deliveries
    return lake.latest() if is_format_1 and (lake.root / "sources").exists() else None


def unconverted_deliveries(lake: Lake) -> list[Delivery]:
    """Return the deliveries that a lake of format 1 will have, without converting it."""
    if not (latest := _latest_of_format_1(lake)):
        return []
    conversion = Conversion(Cluster(), lake.root / "sources", lake.history)
    deliveries = conversion.deliveries(_listing(latest, "ledger"), latest.date)
    _settle(deliveries, lake, latest)
    return deliveries


def _seen_by(run: Run, deliveries: Sequence[Delivery]) -> list[Delivery]:
    keys = {file.key for file in _listing(run, "history").sources}
    return [delivery for delivery in deliveries if any(file.key in keys for file in delivery.files)]


def _settle(deliveries: Sequence[Delivery], lake: Lake, latest: Run) -> None:
    seen = {run: {delivery.number for delivery in _seen_by(run, deliveries)} for run in lake.runs()}
    for delivery in deliveries:
        readers = [run for run, numbers in seen.items() if delivery.number in numbers]
        delivery.night = readers[0].date if readers else latest.date
        # Format 1 let a refused file go live on the next night. One that has not done so yet never will.
        if readers and all(run.status == "refused" for run in readers):
            delivery.hold(Cause.GATE, f"the gate refused run {readers[0].name}")
        else:
            delivery.accept(Cause.AUDIT)


def _listing(run: Run, key: str) -> Listing:
    """A rerun of an older day listed all known files as `ledger`, and the ones that it used as `history`."""
    request = (run.folder / "request.json").read_json()
    return Listing.model_validate(request.get(key) or request["history"])


def _convert(lake: Lake, cluster: Cluster, latest: Run, confirm_lease: Callable[[], None]) -> None:
    lake.history.delete()
    conversion, live = Conversion(cluster, lake.root / "sources", lake.history), lake.current()
    with Ledger.edit(lake.history, confirm_lease) as ledger:
        conversion.fill(ledger, _listing(latest, "ledger"), latest.date, lake.forgotten())
        _settle(ledger.deliveries, lake, latest)
        if live:
            ledger.feedback_settings = {}
            ledger.split_method = live.result(IngestResult).split["method"]
    for run in lake.runs():
        deliveries, until = _seen_by(run, ledger.deliveries), _listing(run, "history").until
        write_stored(
            run.folder / HISTORY_FILE,
            HistoryVersion.of(lake.history, ledger, deliveries, until, HistorySettings()),
        )
        count_again(run)
        if live and run.accepted and run.order <= live.order:
            remember_listed(lake, Ratings.of(run))
