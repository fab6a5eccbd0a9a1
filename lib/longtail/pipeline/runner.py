"""Running a command's steps in order. `planning` decides which they are."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from contextlib import suppress

from longtail.compute import session
from longtail.compute.cluster import Cluster
from longtail.errors import InputError, LongtailError
from longtail.lake.results import StepResult
from longtail.lake.runs import Lake, Run
from longtail.pipeline.context import Command, Context
from longtail.pipeline.deliveries import admit, warn_of_held
from longtail.pipeline.inputs import Inputs
from longtail.pipeline.opening import Opening, refuse_future
from longtail.pipeline.planning import Work, plan_work
from longtail.pipeline.rollback import end_rollback
from longtail.pipeline.steps.cleanup import cleanup
from longtail.pipeline.steps.evaluate import evaluate
from longtail.pipeline.steps.gate import gate
from longtail.pipeline.steps.ingest import ingest
from longtail.pipeline.steps.publish import chosen_stores, publish
from longtail.pipeline.steps.recommend import recommend
from longtail.pipeline.steps.similarities import similarities
from longtail.pipeline.steps.train import train
from longtail.pipeline.writing import writing
from longtail.stores.registry import open_store

_STEPS: dict[str, Callable[[Context], StepResult]] = {
    step.__name__: step for step in (similarities, train, evaluate, recommend, gate)
}
_log = logging.getLogger(__name__)


def execute(step: str, command: Command, cluster: Cluster | None = None) -> Run:
    """Do one step, or all for `run`, and return the run. Tasks go to Spark unless a cluster is given."""
    refuse_future(command.day)
    lake = Lake.at(command.out)
    work = plan_work(step, command, lake)
    if "publish" in work.steps:
        for name, settings in chosen_stores(lake, work.config.stores, command.stores).items():
            open_store(name, settings)
    cluster = cluster or session.spark_cluster(work.config.spark)
    inputs = work.read_inputs(cluster)
    with writing(lake, work.config, cluster, work.scope) as confirm:
        work.check_still_valid(lake)
        try:
            run = _open_and_perform(lake, work, cluster, inputs, confirm)
        except (LongtailError, OSError) as error:
            # A refused night, a store that is down and a full disk all leave runs behind.
            if "cleanup" in work.steps and not isinstance(error, InputError):
                with suppress(LongtailError, OSError):
                    cleanup(lake, work.config.lake, confirm)
            raise
        if "cleanup" in work.steps:
            cleanup(lake, work.config.lake, confirm, run)
    return run


def _open_and_perform(
    lake: Lake, work: Work, cluster: Cluster, inputs: Inputs | None, confirm: Callable[[], None]
) -> Run:
    # Opening a run reads the new files, which counts as ingest.
    began, earlier, run = time.perf_counter(), lake.runs(), work.basis
    if inputs and not work.resumes:
        run = Opening(lake, cluster, inputs, work.config, work.command, confirm).open(work.basis)
    assert run
    context = Context(work.command, lake, run, work.config, cluster, confirm)
    try:
        for name in work.steps:
            if name == "publish":
                publish(context)
                end_rollback(lake)
            elif name != "cleanup" and not run.step(name):
                _perform(name, context, inputs, began)
                began = time.perf_counter()
    except InputError:
        if run not in earlier and not run.step("ingest"):
            run.delete()
        raise
    if {"ingest", "gate"} & {work.steps[-1]} or work.steps[-2:] == ("publish", "cleanup"):
        warn_of_held(lake)
    return run


def _perform(name: str, context: Context, inputs: Inputs | None, began: float) -> None:
    if name in ("ingest", "gate"):
        admit(context)
    if name == "ingest":
        assert inputs
        result: StepResult = ingest(context, inputs)
    else:
        result = _STEPS[name](context)
    seconds = round(time.perf_counter() - began, 2)
    context.confirm_lease()
    context.run.finish_step(result.model_copy(update={"seconds": seconds}))
    _log.info(
        "%s: %s in %.1f s",
        name,
        f"reused from {result.reused_from}" if result.reused_from else "done",
        seconds,
    )
