"""The publish step writes the live run to the stores."""

import logging

from longtail.pipeline.context import Context
from longtail.pipeline.sending import Stores, chosen_stores, known_stores, send
from longtail.stores.known import KnownStores

_log = logging.getLogger(__name__)


def publish(context: Context, is_repeated: bool = False) -> None:
    """Write the live run to the chosen stores. A night that is repeated leaves out those that have it."""
    lake, live = context.lake, context.lake.live()
    if live != context.run:
        _log.warning("Run %s is not live; %s is", context.run.name, live.name)
    stores = chosen_stores(lake, _configured_stores(context), context.command.stores)
    is_unchanged = is_repeated and stores == known_stores(lake)
    send(context.cluster, live, stores, only_if_behind=live != context.run or is_unchanged)
    lake.rollback_record.delete()


def _configured_stores(context: Context) -> Stores:
    """Return the configured stores, less those that only the run's own, outdated configuration describes."""
    command, run, known = context.command, context.run, KnownStores(context.lake)
    if command.conf or command.assignments:
        return context.config.stores

    def is_current(name: str) -> bool:
        if record := known.get(name):
            return record.since < run.request.number
        # An older run's store without a record has been retired.
        return name in command.stores or run == context.lake.latest()

    return {name: settings for name, settings in context.config.stores.items() if is_current(name)}
