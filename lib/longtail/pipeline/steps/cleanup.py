"""The cleanup step removes old runs. It deletes before it writes, so that it works on a full disk."""

import time

from longtail.history.erasure import delete_unlisted, retire_replaced
from longtail.history.ledger import Ledger
from longtail.lake.runs import Run
from longtail.pipeline.context import Night, deliveries_of

_LONGEST_NIGHT_SECONDS = 24 * 3600


def cleanup(night: Night, own: Run | None = None) -> None:
    """Previews and bad nights are counted apart, so that they never push the good runs out."""
    lake, count = night.lake, night.config.lake.keep_runs
    night.confirm_lease()
    if own:
        own.under_way.delete()
    runs, latest = lake.runs(), (lake.latest(), lake.latest(previews=True))
    kept = {*runs[-count:], *lake.passed_runs()[-count:], *filter(_is_under_way, runs), *latest}
    kept |= {own, lake.pointed_at()}
    for run in lake.run_folders():
        if run not in kept:
            run.delete()
    delete_unlisted(lake.history, Ledger.load(lake.history))
    with Ledger.edit(lake.history, night.confirm_lease) as ledger:
        retire_replaced(lake.history, ledger, {number for run in kept for number in deliveries_of(run)})
    if any(delivery.retired for delivery in ledger.deliveries):
        delete_unlisted(lake.history, ledger)


def _is_under_way(run: Run) -> bool:
    """Airflow runs the nights of a backfill side by side, and each ends with a cleanup of its own."""
    mark = run.under_way.info()
    return bool(mark.is_file and time.time() - mark.mtime_ns / 1e9 < _LONGEST_NIGHT_SECONDS)
