"""Commands that list the deliveries and decide about them."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, cast, get_args

import typer

from longtail.cli.options import Conf, Out, Set
from longtail.cli.text import print_table, printable
from longtail.errors import InputError

if TYPE_CHECKING:
    from longtail.history.ledger import Delivery, Effect

app = typer.Typer()

_HEADER = ["delivery", "state", "from", "to", "rows", "added", "repeated", "removed", "night", "name", "note"]


@app.command()
def history(
    out: Out,
    action: Annotated[str | None, typer.Argument(metavar="[accept|drop|restore]", show_default=False)] = None,
    deliveries: Annotated[
        list[str] | None, typer.Argument(metavar="[DELIVERY]...", help="Numbers or file names.")
    ] = None,
    meaning: Annotated[
        str | None,
        typer.Option(
            "--as",
            metavar="merge|append|replace",
            help="Settles a doubt: equal rows count once (the default), all rows are new, "
            "or the rows that it lacks leave.",
        ),
    ] = None,
    conf: Conf = None,
    assignments: Set = None,
) -> None:
    """List the deliveries, accept or drop some, or restore what they removed. The next run follows."""
    from longtail.history.ledger import Meaning
    from longtail.pipeline.context import Command
    from longtail.pipeline.deliveries import Action, decide, list_deliveries

    command = Command(out, conf=conf or [], assignments=assignments or [])
    if meaning and (action != "accept" or meaning not in get_args(Meaning)):
        raise InputError("expected `longtail history accept DELIVERY --as merge`, `append` or `replace`")
    if action is None:
        print_table(_HEADER, [_row(delivery, effect) for delivery, effect in list_deliveries(command)])
    elif action in get_args(Action) and deliveries:
        for delivery in decide(command, deliveries, cast(Action, action), cast(Meaning | None, meaning)):
            print(printable(f"{delivery.state.capitalize()} {delivery.label}"))
    else:
        raise InputError("expected `longtail history`, or `longtail history accept|drop|restore DELIVERY`")


def _row(delivery: "Delivery", effect: "Effect | None") -> list[object]:
    period: list[object] = [delivery.day or ""] * 2
    if delivery.timed:
        times = (datetime.fromtimestamp(time / 1000, UTC) for time in (delivery.first, delivery.last))
        period = [f"{time:%Y-%m-%d %H:%M}" for time in times]
    counts, notes = [""] * 4, [delivery.reason]
    if effect:
        counts = [f"{rows:,}" for rows in (delivery.rows, effect.added, effect.repeated, effect.removed)]
        notes = [*_understood_as(delivery, effect), delivery.reason]
    note = "; ".join(filter(None, notes))
    return [delivery.number, delivery.state, *period, *counts, delivery.night, delivery.name, note]


def _understood_as(delivery: "Delivery", effect: "Effect") -> list[str]:
    if delivery.doubt:
        return [f"settled as {delivery.settled_as}" if delivery.state == "accepted" else ""]
    if delivery.read_again:
        relation = f"reads {delivery.revises} again"
    elif delivery.table_id is not None and delivery.revises and not effect.restates:
        relation = "follows the table's log"
    elif effect.removed and not delivery.effect:
        relation = f"may have removed rows on a guess; `history restore {delivery.number}` brings them back"
    elif restated := effect.restates or ((delivery.revises,) if delivery.revises else ()):
        relation = f"restates {_numbers(restated)}"
    else:
        relation = "new events" if effect.added else "nothing new"
    return [
        relation,
        f"amends {effect.amended:,} rows" if effect.amended else "",
        f"{effect.left_out:,} rows stay out with {_numbers(effect.carries)}" if effect.left_out else "",
    ]


def _numbers(numbers: tuple[int, ...]) -> str:
    return (
        ", ".join(map(str, numbers))
        if len(numbers) < 5
        else f"{len(numbers)} from {numbers[0]} to {numbers[-1]}"
    )
