"""Commands that list the deliveries and decide about them."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from longtail.cli.options import Conf, Out, Set
from longtail.cli.text import print_table, printable
from longtail.errors import InputError

if TYPE_CHECKING:
    from longtail.history.ledger import Delivery

app = typer.Typer()


@app.command()
def history(
    out: Out,
    action: Annotated[str | None, typer.Argument(metavar="[accept|drop]", show_default=False)] = None,
    deliveries: Annotated[
        list[str] | None, typer.Argument(metavar="[DELIVERY]...", help="Numbers or file names.")
    ] = None,
    conf: Conf = None,
    assignments: Set = None,
) -> None:
    """List the lake's deliveries, or accept or drop some. The next run follows the decision."""
    from longtail.pipeline.context import Command
    from longtail.pipeline.deliveries import decide, list_deliveries

    command = Command(out, conf=conf or [], assignments=assignments or [])
    states: dict[str, Literal["accepted", "dropped"]] = {"accept": "accepted", "drop": "dropped"}
    if action is None:
        header = ["delivery", "state", "from", "to", "rows", "new", "night", "name", "note"]
        print_table(header, list(map(_row, list_deliveries(command))))
    elif action in states and deliveries:
        for delivery in decide(command, deliveries, states[action]):
            print(printable(f"{delivery.state.capitalize()} {delivery.label}"))
    else:
        raise InputError("expected `longtail history`, or `longtail history accept|drop DELIVERY`")


def _row(delivery: "Delivery") -> list[object]:
    period: list[object] = [delivery.day or ""] * 2
    if delivery.timed:
        times = (datetime.fromtimestamp(time / 1000, UTC) for time in (delivery.first, delivery.last))
        period = [f"{time:%Y-%m-%d %H:%M}" for time in times]
    new = "" if delivery.new_rows is None else f"{delivery.new_rows:,}"
    note = delivery.reason or (f"a later version of {delivery.revises}" if delivery.revises else "")
    return [
        delivery.number,
        delivery.state,
        *period,
        f"{delivery.rows:,}",
        new,
        delivery.night,
        delivery.name,
        note,
    ]
