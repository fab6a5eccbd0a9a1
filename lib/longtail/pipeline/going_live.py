"""The one point at which lists go live."""

import logging

from longtail.evaluation.outcomes import keep_outcomes
from longtail.outputs.catalogue import remember_listed
from longtail.pipeline.context import Context

_log = logging.getLogger(__name__)


def go_live(context: Context) -> bool:
    """Make a run that has passed the gate live, unless it is a backfill. Return whether it is live."""
    lake, run = context.lake, context.run
    if (live := lake.current()) and live.order > run.order:
        _log.warning("Run %s is kept, but the newer %s stays live", run.name, live.name)
        return False
    context.confirm_lease()
    lake.commit(run)
    remember_listed(lake, context.ratings)
    keep_outcomes(lake, run)
    return True
