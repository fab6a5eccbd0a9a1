"""Taking what is forbidden today out of the live lists, on command or after a night that made no run."""

from dataclasses import replace

from longtail.compute.cluster import Cluster
from longtail.config import Config, load_config, stored_settings
from longtail.errors import AlertError, InputError
from longtail.lake.results import Alert
from longtail.lake.runs import Lake, Run
from longtail.pipeline.context import Command, Night
from longtail.pipeline.light_work import for_lists_and_ratings
from longtail.pipeline.sending import chosen_stores, send
from longtail.pipeline.todays_rules import apply_todays_rules
from longtail.pipeline.tolerance import tolerating
from longtail.pipeline.writing import leased


def withdraw(command: Command) -> Run:
    """Take what is forbidden today out of the live lists, and write them to every store."""
    lake, config = Lake.at(command.out), load_config(command.conf, command.assignments)
    lake.live()
    with leased(command, config) as night:
        live, alerts = _filter_live_run(night)
        send(night.cluster, live, chosen_stores(lake, config.stores, []))
    if alerts:
        raise AlertError(" ".join(f"{alert.message}." for alert in alerts))
    return live


def withdraw_after_failure(lake: Lake, command: Command, cluster: Cluster | None, publishes: bool) -> None:
    """An error here must not hide the night's own. If nothing is newly forbidden, nothing is written."""
    with tolerating("Today's blocks and stock did not reach the live lists"):
        live = lake.current()
        if not live or command.preview or (command.day and command.day < live.date):
            return
        with leased(*_impatient(command, live), cluster) as night:
            live, _ = _filter_live_run(night)
            if publishes:
                send(night.cluster, live, chosen_stores(lake, {}, []), only_if_behind=True)


def _filter_live_run(night: Night) -> tuple[Run, tuple[Alert, ...]]:
    live = night.lake.live()
    night = replace(night, cluster=for_lists_and_ratings(night.cluster, live))
    return live, apply_todays_rules(night.on_finished(live))


def _impatient(command: Command, live: Run) -> tuple[Command, Config]:
    """The night may have failed on its own settings, or on a busy lake, which is not waited for twice."""
    no_wait, settings = ["lake.wait_seconds=0"], stored_settings(live.request.config)
    try:
        return command, load_config(command.conf, [*command.assignments, *no_wait], settings)
    except InputError:
        return replace(command, conf=[], assignments=[]), load_config([], no_wait, settings)
