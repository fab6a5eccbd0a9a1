"""What commands print."""

import sys

from longtail.cli.text import print_table, printable
from longtail.lake.records import Record
from longtail.lake.results import EvaluateResult, IngestResult
from longtail.lake.runs import Run
from longtail.outputs.lookup import Lookup, Row
from longtail.outputs.output import BUILT_IN, RECOMMENDATIONS, Output, outputs_of

_SAMPLE_USERS, _SAMPLE_ITEMS = 2, 5


def print_step(step: str, run: Run) -> None:
    print(f"Run {run.name}")
    if step in ("run", "ingest"):
        _print_data(run.result(IngestResult), run)
    if step in ("run", "evaluate"):
        result = run.result(EvaluateResult)
        method = result.method or run.result(IngestResult).split["method"]
        when = f", measured on {result.measured}" if result.measured not in (None, run.date) else ""
        print(f"\nOn {result.ratings.test:,} held-out ratings ({method} split){when}:")
        plain_rule = {"plain_rule": result.plain_rule.metrics} if result.plain_rule else {}
        # The gate may have served the next best model.
        served = manifest.served if (manifest := run.manifest) else result.served
        print_metrics(result.test | plain_rule, result.k, served)
    if step == "run":
        lookup = Lookup(run)
        # A log is read by more people than may know what a customer bought.
        for user in lookup.sample_users(_SAMPLE_USERS) if sys.stdout.isatty() else ():
            print(f"\nUser {printable(user)}")
            print_rows(
                lookup, RECOMMENDATIONS, (lookup.recommendations(user) or [])[:_SAMPLE_ITEMS], reasons=1
            )
        if named := [
            output.name for output in outputs_of(run) if not (output in BUILT_IN or output.stands_in_for)
        ]:
            print(f"\nNamed lists: {', '.join(named)}")
        print(f"\nReport: {run.folder / 'report.html'}")


def _print_data(data: IngestResult, run: Run) -> None:
    low, high = data.scale
    kind = f"ratings from {low:g} to {high:g}" if data.feedback == "explicit" else "implicit interactions"
    print(
        f"{data.ratings:,} {kind}; {data.users:,} users, {data.items:,} items; sparsity {data.sparsity:.2%}"
    )
    if data.guests or data.returns or data.orders:
        print(
            f"Of {data.rows:,} rows, {data.guests:,} are from guests and {data.returns:,} "
            f"are returns; {data.orders:,} orders"
        )
    if data.rejected:
        print(f"{data.rejected:,} rows were rejected; see {run.folder / 'rejects'}")


def print_metrics(metrics: dict[str, dict[str, float]], k: int, served: str | None = None) -> None:
    ranking = (f"{name}@{k}" for name in ("ndcg", "precision", "recall", "coverage"))
    columns = [
        c for c in ("rmse", "mae", *ranking, "fit_seconds") if any(c in one for one in metrics.values())
    ]

    def cell(one: dict[str, float], column: str) -> str:
        digits = 1 if column == "fit_seconds" else 4
        return " ± ".join(f"{one[key]:.{digits}f}" for key in (column, f"{column}_std") if key in one)

    rows = [
        [name, *(cell(one, c) for c in columns), "served" * (name == served)] for name, one in metrics.items()
    ]
    print_table(["model", *columns, ""], rows)


def print_rows(
    lookup: Lookup, output: Output, rows: list[Row], reasons: int | None = None, with_key: bool = False
) -> None:
    """Print rows of an output, with the title of each item."""
    names = [
        *(output.key if with_key else ()),
        *(name for name in output.column_names if name not in output.key),
    ]
    titled = None if output.entry == "user_id" else output.entry

    def cells(row: Row, name: str) -> list[object]:
        value = "" if row.get(name) is None else row[name]
        if name == "because":
            return ["; ".join(map(lookup.title, value[:reasons]))]
        return (
            [value, lookup.title(value)]
            if name == titled
            else [f"{value:.3f}" if isinstance(value, float) else value]
        )

    header = [
        cell
        for name in names
        for cell in (["item", "title"] if name == titled else [name.removesuffix("_id")])
    ]
    print_table(header, [[cell for name in names for cell in cells(row, name)] for row in rows])


def print_tuning(result: Record) -> None:
    rows = [
        [
            name,
            one["trials"],
            one["metric"],
            *(f"{one[key]:.4f}" if key in one else "" for key in ("before", "after")),
        ]
        for name, one in result["models"].items()
    ]
    print_table(["model", "trials", "validation metric", "before", "after"], rows)
    print(f"Wrote {result['file']}")
