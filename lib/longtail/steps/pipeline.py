"""Running steps. Each first runs the steps that it needs and that its run has not finished."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from longtail import progress
from longtail.config import Config, load_config
from longtail.engine.cluster import Cluster
from longtail.engine.session import spark_cluster
from longtail.errors import InputError
from longtail.lake.leases import EVERYTHING, lease
from longtail.lake.runs import Lake, Record, Run
from longtail.steps.cleanup import cleanup
from longtail.steps.context import Context, Request
from longtail.steps.evaluate import evaluate
from longtail.steps.gate import gate
from longtail.steps.ingest import ingest
from longtail.steps.inputs import Inputs, open_run
from longtail.steps.publish import chosen_stores, publish
from longtail.steps.recommend import recommend
from longtail.steps.similarities import similarities
from longtail.steps.train import train
from longtail.stores.registry import open_store

_STEPS: dict[str, Callable[[Context], Record]] = {
    step.__name__: step for step in (similarities, train, evaluate, recommend, gate, publish, cleanup)
}
ALL = ("ingest", *_STEPS)
_REPEATED = ("publish", "cleanup")
"""They change nothing in the run, and run whenever they are asked for."""


def _with_needs(step: str, config: Config) -> tuple[str, ...]:
    if step in ("similarities", "train", "evaluate", "cleanup"):
        return ("ingest", step)
    if step == "recommend":
        return ("ingest", "train", *(() if config.serve.model else ("evaluate",)), step)
    return ALL if step == "run" else ALL[: ALL.index(step) + 1]


def execute(step: str, request: Request, cluster: Cluster | None = None) -> Run:
    """Run one step, or all for `run`, and return the run. Tasks go to Spark unless a cluster is given."""
    lake = Lake.at(request.out)
    basis = None if request.ratings else _basis(lake, request)
    tuned = [str(lake.tuned_conf)] if not basis and lake.tuned_conf.exists() else []
    config = load_config(
        [*tuned, *request.conf], request.assignments, basis.request["config"] if basis else None
    )
    steps = _with_needs(step, config)
    for name, settings in chosen_stores(config.stores, request.stores).items() if "publish" in steps else ():
        open_store(name, settings)

    goes_on = (
        basis is not None
        and not request.items
        and load_config(base=basis.request["config"]).results_depend_on() == config.results_depend_on()
    )
    if request.run and not goes_on:
        raise InputError(
            f"run {request.run} was started with other input or settings; leave --run out to start a new run"
        )
    missing = [name for name in steps if not (basis and goes_on and basis.step(name))]
    inputs = None
    if not (basis and goes_on and basis.step("ingest")):
        inputs = Inputs.read(
            request.ratings, request.items or (basis and basis.request["items"]) or None, config, request.day
        )

    cluster = cluster or spark_cluster(config.spark)
    is_new = not lake.root.exists()
    try:
        with lease(lake.root, _scope(missing, request), config.lake.wait_seconds) as confirm:
            lake.claim()
            run = open_run(lake, cluster, inputs, config, request.day, basis) if inputs else basis
            assert run
            context = Context(request, lake, run, config, cluster, confirm)
            for name in steps:
                if not run.step(name):
                    _perform(name, context, inputs)
            return run
    except InputError:
        if is_new and not lake.runs():
            _remove_empty(lake)
        raise


def _basis(lake: Lake, request: Request) -> Run:
    run = lake.find(request.run) if request.run else lake.latest(request.day)
    if run is None:
        raise InputError(
            f"{lake.root} has no run{f' for {request.day}' if request.day else ''} to go on with; name the ratings"
        )
    return run


def _scope(missing: list[str], request: Request) -> str:
    """What may go on beside other work: the similarities beside training, and one store beside another."""
    if missing == ["similarities"]:
        return "similarities"
    if missing in (["train"], ["evaluate"]):
        return "models"
    return f"store {request.stores[0]}" if missing == ["publish"] and len(request.stores) == 1 else EVERYTHING


def _perform(name: str, context: Context, inputs: Inputs | None) -> None:
    began = time.perf_counter()
    if name == "ingest":
        assert inputs
        record = ingest(context, inputs)
    else:
        record = _STEPS[name](context)
    seconds = round(time.perf_counter() - began, 2)
    if name not in _REPEATED:
        context.confirm_lease()
        context.run.finish_step(name, {**record, "seconds": seconds})
        progress.note(f"{name}: done in {seconds:.1f} s")


def _remove_empty(lake: Lake) -> None:
    if [child.name for child in lake.root.children()] in ([], ["lake.json"]):
        (lake.root / "lake.json").delete()
        with suppress(OSError):
            Path(str(lake.root)).rmdir()
