"""Commands that answer from the lake, without Spark."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from longtail.cli.options import Count, ListName, Out, RunName
from longtail.cli.text import print_table, printable
from longtail.errors import InputError

if TYPE_CHECKING:
    from longtail.outputs.lookup import Lookup
    from longtail.outputs.output import Output

app = typer.Typer()
show = typer.Typer(
    help="Print the list of a user or an item, or the start of a whole list.", no_args_is_help=True
)
app.add_typer(show, name="show")
_MATCHES_SHOWN = 20


def _lookup(out: str, name: str | None) -> Lookup:
    from longtail.lake.runs import Lake
    from longtail.outputs.lookup import Lookup

    run = Lake.at(out).find(name) if name else Lake.at(out).live()
    if not run.manifest:
        raise InputError(f"run {run.name} is not finished")
    return Lookup(run)


def _output(lookup: Lookup, name: str, key: str) -> Output:
    output = lookup.output(name)
    if output.key != (key,):
        command = f"{output.key[0][:4]} ID --list" if output.key in (("user_id",), ("item_id",)) else "list"
        raise InputError(f"{name} has no list for each {key[:4]}; ask `longtail show {command} {name}`")
    return output


def _matches(lookup: Lookup, id_or_title: str) -> list[int]:
    if not (matches := lookup.matching_items(id_or_title)):
        raise InputError(f"no item has the id or title {id_or_title!r}")
    return matches


@show.command()
def user(
    user_id: Annotated[str, typer.Argument(metavar="ID")],
    out: Out,
    n: Count = None,
    name: ListName = None,
    run: RunName = None,
) -> None:
    """Print a user's list, with its reasons."""
    from longtail.cli.summaries import print_rows

    lookup = _lookup(out, run)
    output = _output(lookup, name or "recommendations", "user_id")
    rows = lookup.shown_to(user_id, output)
    if lookup.user(user_id).places[0] < 0:
        instead = (
            "this is the list for unknown users" if rows else f"{output.name} has no rows for such users"
        )
        print(f"User {printable(user_id)} is unknown; {instead}.", file=sys.stderr)
    print_rows(lookup, output, rows[:n])


@show.command()
def item(
    id_or_title: str,
    out: Out,
    n: Count = 10,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Ask a fitted model, or `content`.")
    ] = None,
    name: ListName = None,
    run: RunName = None,
) -> None:
    """Print an item's similar items, or its named list. Part of a title lists the items that match."""
    from longtail.cli.summaries import print_rows

    if model and name:
        raise InputError("give --model or --list, not both")
    lookup = _lookup(out, run)
    output, matches = _output(lookup, name or "similar_items", "item_id"), _matches(lookup, id_or_title)
    if len(matches) > 1:
        print(f"{len(matches):,} items match; name one by its id or its whole title.")
        ids = map(lookup.item_id, matches[:_MATCHES_SHOWN])
        rows = [
            [id_, lookup.title(id_), lookup.ratings.item_counts[m]]
            for id_, m in zip(ids, matches, strict=False)
        ]
        print_table(["item", "title", "ratings"], rows)
        return
    found = lookup.related(matches[0], model, n or 10) if model else lookup.of_item(matches[0], output)[:n]
    print(printable(f"{f'{name} for' if name else 'Similar to'} {lookup.title(lookup.item_id(matches[0]))}"))
    print_rows(lookup, output, found)


@show.command("list")
def whole_list(name: str, out: Out, n: Count = 50, run: RunName = None) -> None:
    """Print the first rows of any list, such as a trending one."""
    from longtail.cli.summaries import print_rows

    lookup = _lookup(out, run)
    output = lookup.output(name)
    print_rows(lookup, output, lookup.first_rows(output, n or 50), with_key=True)


@app.command()
def predict(
    user_id: Annotated[str, typer.Argument(metavar="USER")],
    item_id: Annotated[str, typer.Argument(metavar="ITEM")],
    out: Out,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Unset: the served model if it rates, else the best that does."),
    ] = None,
    run: RunName = None,
) -> None:
    """Print a predicted rating or, from a model that only ranks, a score."""
    import numpy as np

    from longtail.models.base import clipped

    lookup = _lookup(out, run)
    chosen = lookup.model(model) if model else lookup.rater()
    users, number = lookup.user(user_id), lookup.item_number(item_id)
    unknown = ["unknown user"] * bool(users.places[0] < 0) + ["unknown item"] * (number < 0)
    value = clipped(chosen, chosen.predict(users, np.array([0]), np.array([number], np.int32)))[0]
    kind = "Rating" if chosen.rates else "Score"
    print(f"{kind} from {chosen.name}", *unknown, sep="; ", file=sys.stderr)
    print(f"{value:.4f}")


@app.command()
def explain(
    user_id: Annotated[str, typer.Argument(metavar="USER")],
    id_or_title: Annotated[str, typer.Argument(metavar="ITEM")],
    out: Out,
    name: ListName = None,
    run: RunName = None,
) -> None:
    """Say why an item is on a user's list, or is not."""
    from longtail.compute.cluster import Cluster
    from longtail.outputs.explain import Explanation
    from longtail.outputs.kinds.by_user import UserListKind
    from longtail.pipeline.serving import Serving

    lookup = _lookup(out, run)
    output, matches = _output(lookup, name or "recommendations", "user_id"), _matches(lookup, id_or_title)
    if len(matches) > 1:
        some = ", ".join(map(lookup.item_id, matches[:5]))
        raise InputError(f"{len(matches):,} items match {id_or_title!r}, such as {some}; name one by its id")
    serving = Serving.of_finished(lookup.run, Cluster())
    named = serving.lists[output.name]
    assert isinstance(named, UserListKind)
    for line in Explanation(serving, named, user_id, matches[0]).lines():
        print(printable(line))


@app.command()
def runs(out: Out) -> None:
    """List the lake's runs."""
    from longtail.lake.results import EvaluateResult
    from longtail.lake.runs import Lake

    lake, rows = Lake.at(out), []
    if not lake.runs():
        raise InputError(f"{lake.root} holds no runs")
    live = lake.current()
    for run in lake.runs():
        status = "live" if run == live else run.status.replace("accepted", "kept")
        status = "preview" if run.request.preview else status
        if (manifest := run.manifest) and run.step("evaluate"):
            ndcg = run.result(EvaluateResult).details[manifest.served].ndcg.mean
            figures = [
                manifest.served,
                f"{ndcg:.4f}",
                *(f"{manifest.counts[name]:,}" for name in ("ratings", "users")),
            ]
            status, checks = status + ", forced" * manifest.gate.forced, list(manifest.gate.checks)
        else:
            figures, checks = [""] * 4, [check for audit in run.audit.audits for check in audit.checks]
        rows.append([run.name, status, *figures, ", ".join(check.name for check in checks if check.failed)])
    print_table(["run", "status", "served", "ndcg", "ratings", "users", "failed checks"], rows)
