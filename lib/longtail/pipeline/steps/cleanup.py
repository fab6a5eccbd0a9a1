"""The cleanup step removes old runs. It deletes before it writes, so that it works on a full disk."""

from longtail.history.erasure import delete_unlisted, retire_replaced
from longtail.history.ledger import Ledger
from longtail.lake.runs import Run
from longtail.pipeline.context import Night, deliveries_of


def cleanup(night: Night, own: Run | None = None) -> None:
    """Refused and unfinished runs are counted apart, so that bad nights never push the good ones out."""
    lake = night.lake
    runs, count, latest = lake.runs(), night.config.lake.keep_runs, lake.latest()
    kept = {*runs[-count:], *[run for run in runs if run.accepted][-count:], own, lake.pointed_at(), latest}
    night.confirm_lease()
    for run in lake.run_folders():
        if run not in kept:
            run.delete()
    delete_unlisted(lake.history, Ledger.load(lake.history))
    with Ledger.edit(lake.history, night.confirm_lease) as ledger:
        retire_replaced(lake.history, ledger, {number for run in kept for number in deliveries_of(run)})
    if any(delivery.retired for delivery in ledger.deliveries):
        delete_unlisted(lake.history, ledger)
