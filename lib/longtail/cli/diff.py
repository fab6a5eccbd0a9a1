"""The command `diff`."""

from __future__ import annotations

import json
from collections.abc import Callable
from itertools import zip_longest
from typing import TYPE_CHECKING, Annotated

import typer

from longtail.cli.options import ListName, Out
from longtail.cli.text import print_table, printable
from longtail.errors import InputError

if TYPE_CHECKING:
    from longtail.lake.runs import Run
    from longtail.outputs.differences import Difference
    from longtail.outputs.output import Output

app = typer.Typer()
_SAMPLE_LISTS = 3


@app.command()
def diff(
    out: Out,
    run: Annotated[str | None, typer.Argument(help="Unset: the newest run.")] = None,
    list_name: ListName = None,
    count: Annotated[int, typer.Option("-n", min=1, help="How many gains and losses to show.")] = 10,
) -> None:
    """Compare a run with the live one: settings, lists, the items that moved most, and sample users."""
    from longtail.lake.runs import Lake
    from longtail.outputs.differences import Difference
    from longtail.outputs.lookup import Lookup
    from longtail.outputs.output import RECOMMENDATIONS, outputs_of

    lake = Lake.at(out)
    old = lake.live()
    new = lake.find(run) if run else lake.latest(previews=True) or old
    if not new.manifest:
        raise InputError(f"run {new.name} is unfinished; name another of `longtail runs`")
    if new != old:
        print(f"Run {new.name} against the live run {old.name}")
    elif replaced := lake.replaced_by(old):
        print(f"Run {new.name} is live. Here it is against {replaced.name}, which it replaced")
        old = replaced
    else:
        print(f"Run {new.name} is live, and there is no other to compare it with")
        return
    output, difference = Lookup(new).output(list_name or RECOMMENDATIONS.name), Difference(old, new)
    _print_settings(old, new)
    _print_sizes(difference)
    for finding in new.decision.checks:
        if finding.failed or finding.warned:
            print(f"  {finding.status}: {printable(finding.line)}")
    if output in outputs_of(old):
        _print_items(difference, output, _titles(old, new), count)


def _print_settings(old: Run, new: Run) -> None:
    from longtail.lake.results import RecommendResult
    from longtail.outputs.differences import changed_settings

    def settings(run: Run) -> dict[str, object]:
        request = run.request
        served = run.result(RecommendResult).served
        return {**request.config, "--items": request.items, "--users": request.users, "served model": served}

    rows = [
        [key, *("unset" if value is None else json.dumps(value, ensure_ascii=False) for value in values)]
        for key, *values in changed_settings(settings(old), settings(new))
    ]
    print()
    if rows:
        print_table(["setting", old.name, new.name], rows)
    else:
        print("The settings are the same.")


def _print_sizes(difference: Difference) -> None:
    rows = [
        [
            name,
            *(f"{size.places:,}" if size else "-" for size in (before, after)),
            f"{after.changed:.1%}" if after and after.changed is not None else "",
        ]
        for name, before, after in difference.sizes()
    ]
    print()
    print_table(["places in", difference.live.name, difference.run.name, "changed"], rows)


def _titles(*runs: Run) -> Callable[[str], str]:
    tables = [run.titles.read_table().to_pydict() for run in runs]
    titles = {
        item: title for table in tables for item, title in zip(table["item_id"], table["title"], strict=True)
    }
    return lambda item: item if titles.get(item) in (None, "", item) else f"{item} {titles[item]}"


def _print_items(difference: Difference, output: Output, titled: Callable[[str], str], count: int) -> None:
    names, moved = [difference.live.name, difference.run.name], difference.places_by_item(output)
    gains = [row for row in moved if row[2] > row[1]]
    losses = [row for row in reversed(moved) if row[2] < row[1]]
    for verb, rows in (("gained", gains), ("lost", losses)):
        if rows:
            print(f"\nItems that {verb} most places in {output.name}")
            cells = [[titled(item), f"{before:,}", f"{after:,}"] for item, before, after in rows[:count]]
            print_table(["item", *names], cells)
    show = str if output.entry == "user_id" else titled
    for owner, before, after in difference.sample_lists(output, _SAMPLE_LISTS):
        print(f"\n{'User' if output.key == ('user_id',) else 'List'} {printable(owner or output.name)}")
        pairs = enumerate(zip_longest(map(show, before), map(show, after), fillvalue=""), 1)
        print_table(["rank", *names], [[rank, *pair] for rank, pair in pairs][:count])
