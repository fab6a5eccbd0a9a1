"""Commands that compute."""

import json
import tempfile
from collections.abc import Callable
from typing import Annotated

import typer

from longtail.cli.options import (
    Allow,
    Conf,
    Day,
    Force,
    Items,
    Out,
    Preview,
    Ratings,
    Receipt,
    RequiredRatings,
    RunName,
    Scratch,
    Set,
    Store,
    Users,
    Verbose,
)
from longtail.cli.receipts import leaving_receipt
from longtail.errors import AlertError
from longtail.pipeline.steps.table import NIGHT

app = typer.Typer()
COMMANDS = {"run": "Turn ratings into lists: every step below, in order."} | {
    step.name: step.purpose for step in NIGHT
}


def _step_command(step: str) -> Callable[..., None]:
    def perform(
        out: Out,
        ratings: Ratings = None,
        items: Items = None,
        users: Users = None,
        conf: Conf = None,
        assignments: Set = None,
        day: Day = None,
        run: RunName = None,
        force: Force = False,
        allow: Allow = None,
        preview: Preview = False,
        store: Store = None,
        receipt: Receipt = None,
        verbose: Verbose = False,
    ) -> None:
        from longtail.cli.summaries import print_step
        from longtail.pipeline.context import Command
        from longtail.pipeline.runner import execute

        command = Command(
            out,
            ratings or [],
            items,
            conf or [],
            assignments or [],
            day=day.date() if day else None,
            run=run,
            force=force,
            stores=store or [],
            users=users,
            allowed=allow or [],
            preview=preview,
        )
        with leaving_receipt(out, receipt, step) as outcome:
            finished = execute(step, command)
            outcome.run = finished.name
            print_step(step, finished)
            # Earlier steps only log what they left out, so that a scheduler goes on to the later ones.
            if (step in ("run", "gate") or (step == "publish" and ratings)) and finished.alerts:
                raise AlertError(" ".join(f"{alert.message}." for alert in finished.alerts))

    return perform


for name, purpose in COMMANDS.items():
    app.command(name, help=purpose)(_step_command(name))


@app.command()
def compare(
    ratings: RequiredRatings,
    models: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Unset: those of train.models.")
    ] = None,
    items: Items = None,
    users: Users = None,
    test: Annotated[str | None, typer.Option(metavar="FILE", help="Test on this file.")] = None,
    folds: Annotated[int | None, typer.Option(min=2, max=100, help="Cross-validate.")] = None,
    conf: Conf = None,
    assignments: Set = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every metric.")] = False,
    scratch: Scratch = None,
    verbose: Verbose = False,
) -> None:
    """Fit and evaluate models on the same split."""
    from longtail.cli.summaries import print_metrics
    from longtail.compute.session import spark_cluster
    from longtail.config import load_config
    from longtail.lake.location import Location
    from longtail.pipeline.compare import compare
    from longtail.pipeline.without_lake import Sources

    config, sources = load_config(conf or [], assignments or []), Sources(ratings, items, users, test)
    names, place = models.split(",") if models else [], Location.parse(scratch or tempfile.gettempdir())
    metrics = compare(spark_cluster(config.spark), config, sources, names, folds, place)
    if as_json:
        print(json.dumps({"models": metrics}, indent=1))
    else:
        print_metrics(metrics, config.evaluation.k)


@app.command()
def tune(
    out: Out,
    ratings: Ratings = None,
    items: Items = None,
    conf: Conf = None,
    assignments: Set = None,
    minutes: Annotated[float | None, typer.Option(help="The time budget; sets tune.minutes.")] = None,
    write: Annotated[
        str | None, typer.Option(metavar="FILE", help="Unset: LAKE/tuned.toml, which runs read.")
    ] = None,
    receipt: Receipt = None,
    verbose: Verbose = False,
) -> None:
    """Search the models' settings on validation data."""
    from longtail.cli.summaries import print_tuning
    from longtail.pipeline.context import Command
    from longtail.pipeline.tune import tune

    assignments = [*(assignments or []), *([] if minutes is None else [f"tune.minutes={minutes}"])]
    with leaving_receipt(out, receipt, "tune") as outcome:
        result = tune(Command(out, ratings or [], items, conf or [], assignments), write)
        outcome.run = result["run"]
    print_tuning(result)
