"""The command `status`."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from longtail.cli.options import Out
from longtail.cli.text import print_table, printable
from longtail.errors import GateRefusedError, InputError

if TYPE_CHECKING:
    from longtail.pipeline.status import Status

app = typer.Typer()
_MOST_HOURS = 1_000_000


@app.command()
def status(
    out: Out,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    prometheus: Annotated[bool, typer.Option("--prometheus", help="Print Prometheus's text format.")] = False,
    max_age: Annotated[
        int, typer.Option(metavar="HOURS", min=0, max=_MOST_HOURS, help="Older lists need a person.")
    ] = 36,
    max_event_age: Annotated[
        int | None,
        typer.Option(metavar="HOURS", min=0, max=_MOST_HOURS, help="So does a newest event that is older."),
    ] = None,
) -> None:
    """Say how fresh the lists are, and what is held or stale. Exit 3 while something needs a person."""
    from longtail.lake.runs import Lake
    from longtail.pipeline.status import read_status

    if as_json and prometheus:
        raise InputError("give --json or --prometheus, not both")
    event_limit = None if max_event_age is None else timedelta(hours=max_event_age)
    found = read_status(Lake.at(out), timedelta(hours=max_age), event_limit)
    if as_json:
        print(found.model_dump_json(indent=1))
    elif prometheus:
        print(*_metrics(found), sep="\n")
    else:
        _print_text(found)
    if not found.ok:
        raise typer.Exit(GateRefusedError.exit_code)


def _print_text(found: Status) -> None:
    rows = []
    if found.lists_age_seconds is not None:
        rows.append(["Live run", f"{found.live_run}, made {_ago(found.lists_age_seconds)}"])
    if found.newest_event_age_seconds is not None:
        when = f"{found.newest_event:%Y-%m-%d %H:%M} UTC, {_ago(found.newest_event_age_seconds)}"
        rows.append(["Newest event", when])
    rows.append(["Held deliveries", ", ".join(str(delivery.number) for delivery in found.held) or "none"])
    rows += [[f"Store {store.name}", "stale" if store.is_stale else "up to date"] for store in found.stores]
    print_table([], rows)
    for title, lines in (("Warnings", found.warnings), ("Needs a person", found.problems)):
        if lines:
            print(f"\n{title}:", *(f"  {printable(line)}" for line in lines), sep="\n")
    if found.ok:
        print("\nNothing needs a person.")


def _ago(seconds: int) -> str:
    hours = seconds / 3600
    return f"{hours:.1f} hours ago" if hours < 48 else f"{hours / 24:,.0f} days ago"


def _metrics(found: Status) -> Iterator[str]:
    # A store's name has only letters, digits and the like, so a label needs no escapes.
    stale = {f'{{store="{store.name}"}}': int(store.is_stale) for store in found.stores}
    gauges: list[tuple[str, str, dict[str, int | None]]] = [
        ("problems", "Things that need a person.", {"": len(found.problems)}),
        ("warnings", "Unusual findings of the live run.", {"": len(found.warnings)}),
        ("held_deliveries", "Deliveries that wait to be accepted or dropped.", {"": len(found.held)}),
        ("lists_age_seconds", "Time since the live run started.", {"": found.lists_age_seconds}),
        ("newest_event_age_seconds", "Age of its newest event.", {"": found.newest_event_age_seconds}),
        ("store_stale", "1 if the store does not serve the live run.", {**stale}),
    ]
    for name, meaning, samples in gauges:
        yield f"# HELP longtail_{name} {meaning}"
        yield f"# TYPE longtail_{name} gauge"
        yield from (
            f"longtail_{name}{label} {value}" for label, value in samples.items() if value is not None
        )
