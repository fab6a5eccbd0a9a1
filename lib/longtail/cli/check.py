"""`longtail check` looks at the inputs and writes nothing."""

from typing import Annotated

import tomli_w
import typer

from longtail.cli.options import Conf, Items, RequiredRatings, Set, Users
from longtail.cli.text import printable
from longtail.errors import InputError

app = typer.Typer()


@app.command()
def check(
    ratings: RequiredRatings,
    items: Items = None,
    users: Users = None,
    out: Annotated[
        str | None, typer.Option("--out", metavar="LAKE", help="Read each layout as this lake does.")
    ] = None,
    conf: Conf = None,
    assignments: Set = None,
) -> None:
    """Say how the ratings, items and users will be read, and what is wrong with them."""
    from longtail.compute.session import spark_cluster
    from longtail.config import load_config
    from longtail.history.ledger import Ledger
    from longtail.lake.runs import Lake
    from longtail.pipeline.check import check_inputs

    config = load_config(conf or [], assignments or [])
    kept = Ledger.load(Lake.at(out).history).readings if out else []
    report = check_inputs(ratings, items, users, config, spark_cluster(config.spark), kept)
    print(*map(printable, report.lines), sep="\n")
    if report.pins:
        print("\n# To pin this reading, paste these lines into the conf file.")
        for line in tomli_w.dumps({"input": report.pins}).replace("\t", "\\t").rstrip("\n").split("\n"):
            print(printable(line))
    raise typer.Exit(0 if report.usable else InputError.exit_code)
