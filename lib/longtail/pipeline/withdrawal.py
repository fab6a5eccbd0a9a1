"""Taking what is forbidden today out of the live lists, on command or after a night that made no run."""

from dataclasses import replace

from longtail.compute import session
from longtail.compute.cluster import Cluster
from longtail.config import Config, load_config, stored_config
from longtail.lake.runs import Lake, Run
from longtail.pipeline.context import Command, Context, Night
from longtail.pipeline.steps.publish import chosen_stores, send
from longtail.pipeline.todays_rules import apply_todays_rules
from longtail.pipeline.tolerance import tolerating
from longtail.pipeline.writing import writing


def withdraw(command: Command, cluster: Cluster | None = None) -> Run:
    """Take what is forbidden today out of the live lists, and write them to every store."""
    lake, config = Lake.at(command.out), load_config(command.conf, command.assignments)
    lake.live()
    cluster = cluster or session.spark_cluster(config.spark)
    with writing(lake, config, cluster) as confirm:
        live = _on_live_run(Night(command, lake, config, cluster, confirm))
        apply_todays_rules(live)
        send(cluster, live.run, chosen_stores(lake, config.stores, []))
    return live.run


def withdraw_after_failure(
    lake: Lake, command: Command, config: Config, cluster: Cluster, publishes: bool
) -> None:
    """An error here must not hide the night's own. If nothing is newly forbidden, nothing is written."""
    with tolerating("Today's blocks and stock did not reach the live lists"):
        run = lake.current()
        if not run or command.preview or (command.day and command.day < run.date):
            return
        # The night may have failed because the lake is busy, and must not wait for it twice.
        impatient = config.model_copy(update={"lake": config.lake.model_copy(update={"wait_seconds": 0})})
        with writing(lake, impatient, cluster) as confirm:
            live = _on_live_run(Night(command, lake, config, cluster, confirm))
            if apply_todays_rules(live) and publishes:
                send(cluster, live.run, chosen_stores(lake, {}, []))


def _on_live_run(night: Night) -> Context:
    run = night.lake.live()
    return replace(night, config=stored_config(run.request.config)).on(run)
