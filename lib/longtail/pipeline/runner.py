"""Doing a command's steps in order. `steps/table.py` lists them, and `agenda.py` picks those still to do."""

from __future__ import annotations

import logging
import time
from contextlib import suppress

from longtail.compute import session
from longtail.compute.cluster import Cluster
from longtail.config import Config
from longtail.errors import InputError, LongtailError
from longtail.lake.results import StepResult
from longtail.lake.runs import Lake, Run
from longtail.pipeline.agenda import Agenda, draw_up
from longtail.pipeline.context import Command, Context, Night
from longtail.pipeline.deliveries import admit, warn_of_held
from longtail.pipeline.inputs import Inputs, read_inputs
from longtail.pipeline.sending import opened_stores
from longtail.pipeline.steps.cleanup import cleanup
from longtail.pipeline.steps.ingest import ingest
from longtail.pipeline.steps.publish import publish
from longtail.pipeline.steps.table import CLEANUP, GATE, INGEST, PUBLISH, Step, steps_for
from longtail.pipeline.withdrawal import withdraw_after_failure
from longtail.pipeline.writing import writing

_log = logging.getLogger(__name__)


def execute(name: str, command: Command, cluster: Cluster | None = None) -> Run:
    """Do one step, or all for `run`, and return the run. Tasks go to Spark unless a cluster is given."""
    lake = Lake.at(command.out)
    live, agenda = lake.pointed_at(), None
    try:
        agenda = draw_up(name, command, lake)
        config = agenda.config
        # A mistake in a store's settings or in the inputs must show before the lake is touched.
        if PUBLISH in agenda.steps:
            opened_stores(lake, config.stores, command.stores)
        cluster = cluster or session.spark_cluster(config.spark)
        inputs = (
            read_inputs(cluster, lake, command, config, agenda.origin) if INGEST in agenda.steps else None
        )
        return _do_under_lease(lake, command, agenda, cluster, inputs)
    except Exception:
        steps = agenda.steps if agenda else steps_for(name, Config())
        if GATE in steps and live and live == lake.pointed_at() and not command.replay:
            withdraw_after_failure(lake, command, cluster, publishes=PUBLISH in steps)
        raise


def _do_under_lease(
    lake: Lake, command: Command, agenda: Agenda, cluster: Cluster, inputs: Inputs | None
) -> Run:
    with writing(lake, agenda.config, cluster, agenda.scope(command)) as confirm:
        agenda.check_still_valid(lake)
        night = Night(command, lake, agenda.config, cluster, confirm)
        try:
            run = _make_and_publish(night, agenda, inputs)
        except (LongtailError, OSError) as error:
            # A refused night, a store that is down and a full disk all leave runs behind.
            if CLEANUP in agenda.steps and not isinstance(error, InputError):
                with suppress(LongtailError, OSError):
                    cleanup(night)
            raise
        if CLEANUP in agenda.steps:
            cleanup(night, run)
    return run


def _make_and_publish(night: Night, agenda: Agenda, inputs: Inputs | None) -> Run:
    run = ingest(night, inputs, agenda.origin, agenda.resumes) if inputs else agenda.origin
    assert run
    for alert in inputs.audit.alerts if inputs else ():
        _log.warning("%s", alert.message)
    if inputs and CLEANUP not in agenda.steps:
        run.under_way.touch()
    context, is_repeated = night.on(run), bool(inputs) and run.step(GATE.name)
    for step in agenda.steps:
        if step.is_recorded and not run.step(step.name):
            _perform(step, context)
    if PUBLISH in agenda.steps:
        publish(context, is_repeated)
    if {INGEST, GATE} & set(agenda.steps):
        warn_of_held(night.lake)
    return run


def _perform(step: Step, context: Context) -> None:
    began = time.perf_counter()
    if step is GATE:
        admit(context)
    result: StepResult = step.function(context)
    context.finish(result, began)
