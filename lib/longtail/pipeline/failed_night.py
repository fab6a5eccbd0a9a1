"""Today's blocks and stock reach readers even on a night that makes no run."""

from longtail.compute.cluster import Cluster
from longtail.config import Config, stored_config
from longtail.lake.runs import Lake
from longtail.pipeline.context import Command, Context
from longtail.pipeline.steps.publish import chosen_stores, send
from longtail.pipeline.todays_rules import apply_todays_rules
from longtail.pipeline.tolerance import tolerating
from longtail.pipeline.writing import writing


def protect_readers(lake: Lake, command: Command, config: Config, cluster: Cluster, publishes: bool) -> None:
    """Take what is forbidden today out of the live lists. An error here must not hide the night's own."""
    with tolerating("Today's blocks and stock did not reach the live lists"):
        live = lake.current()
        if not live or command.preview or (command.day and command.day < live.date):
            return
        # The night may have failed because the lake is busy, and must not wait for it twice.
        impatient = config.model_copy(update={"lake": config.lake.model_copy(update={"wait_seconds": 0})})
        with writing(lake, impatient, cluster) as confirm:
            live = lake.live()
            context = Context(command, lake, stored_config(live.request.config), cluster, confirm, live)
            if apply_todays_rules(context) and publishes:
                send(cluster, live, chosen_stores(lake, {}, []))
