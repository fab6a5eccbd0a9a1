"""The one point at which lists go live."""

import logging

from longtail.evaluation.outcomes import keep_outcomes
from longtail.lake.records import write_stored
from longtail.outputs.catalogue import remember_listed
from longtail.pipeline.context import Context

_log = logging.getLogger(__name__)


def go_live(context: Context) -> bool:
    """Make a run that has passed the gate live, unless it is a preview or a backfill, and say if it is."""
    run, live = context.run, context.lake.current()
    if live != run:
        run.take_inventory()
    if run.request.preview:
        _log.info("Run %s is a preview: see `longtail diff`, and `longtail promote %s`", run.name, run.name)
        return False
    if live and live.order > run.order:
        _log.warning("Run %s is kept, but the newer %s stays live", run.name, live.name)
        return False
    commit(context)
    return True


def commit(context: Context) -> None:
    lake, run = context.lake, context.run
    context.confirm_lease()
    if run.request.preview:
        with run.changing():
            write_stored(run.folder / "request.json", run.request.model_copy(update={"preview": False}))
    lake.commit(run)
    if not run.damaged_files():
        remember_listed(lake, context.ratings)
        keep_outcomes(lake, run)
