"""Commands that inspect and repair."""

from typing import Annotated

import typer

from longtail.cli.options import Conf, Out, Receipt, Set
from longtail.cli.receipts import leaving_receipt
from longtail.errors import InputError

app = typer.Typer()


@app.command()
def rollback(
    out: Out,
    run: Annotated[str | None, typer.Argument(help="Unset: the run that the live one replaced.")] = None,
    conf: Conf = None,
    assignments: Set = None,
    receipt: Receipt = None,
) -> None:
    """Make an earlier run live again, in the lake and in every store."""
    from longtail.pipeline.context import Command
    from longtail.pipeline.rollback import rollback

    with leaving_receipt(out, receipt, "rollback") as outcome:
        outcome.run = rollback(Command(out, conf=conf or [], assignments=assignments or [], run=run)).name
    print(f"Run {outcome.run} is live")


@app.command()
def promote(
    out: Out,
    run: Annotated[str, typer.Argument(help="A run that passed the gate, such as a preview.")],
    conf: Conf = None,
    assignments: Set = None,
    receipt: Receipt = None,
) -> None:
    """Make a run live, in the lake and in every store."""
    from longtail.pipeline.context import Command
    from longtail.pipeline.rollback import promote

    with leaving_receipt(out, receipt, "promote") as outcome:
        outcome.run = promote(Command(out, conf=conf or [], assignments=assignments or [], run=run)).name
    print(f"Run {outcome.run} is live")


@app.command()
def withdraw(out: Out, conf: Conf = None, assignments: Set = None, receipt: Receipt = None) -> None:
    """Drop what is blocked, excluded or sold out now from the live lists and every store."""
    from longtail.pipeline.context import Command
    from longtail.pipeline.withdrawal import withdraw

    with leaving_receipt(out, receipt, "withdraw") as outcome:
        outcome.run = withdraw(Command(out, conf=conf or [], assignments=assignments or [])).name
    print(f"Run {outcome.run} follows today's blocks and stock")


@app.command()
def forget(
    out: Out,
    users: Annotated[list[str] | None, typer.Argument(help="User ids.")] = None,
    file: Annotated[str | None, typer.Option("--file", metavar="FILE", help="A file of user ids.")] = None,
    conf: Conf = None,
    assignments: Set = None,
) -> None:
    """Erase users from the history, the kept runs and the stores, for good."""
    import pyarrow as pa

    from longtail.pipeline.context import Command
    from longtail.pipeline.forget import forget
    from longtail.readers.id_lists import read_ids

    ids = pa.concat_arrays(
        [pa.array(users or [], pa.string()), *([read_ids(file, "user")] if file else [])]
    ).unique()
    if not len(ids):
        raise InputError("name the users to forget, or give --file")
    known = forget(Command(out, conf=conf or [], assignments=assignments or []), ids)
    print(f"Users forgotten: {len(ids):,}, of whom the live run knew {known:,}")
