"""Doing each thing for all the named lists of a configuration."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter

import pyarrow as pa

from longtail.compute.cluster import Sums
from longtail.dataset.ratings import Ratings
from longtail.errors import InputError
from longtail.lake.runs import Run
from longtail.outputs.cells import Cells
from longtail.outputs.kinds.base import ListKind
from longtail.outputs.kinds.by_user import UserListKind, write_together
from longtail.outputs.kinds.context import ListContext
from longtail.outputs.kinds.for_user import Recommendations
from longtail.outputs.kinds.registry import open_list, parse_settings
from longtail.outputs.output import BUILT_IN_LISTS, Output
from longtail.outputs.scope import Scope
from longtail.outputs.settings import ListSettings

_FAILURE = "failure.json"


def named_lists(lists: Mapping[str, ListSettings]) -> list[ListKind]:
    """Return the lists so that each follows those in its `distinct_from`."""
    opened: dict[str, ListKind] = {name: open_list(name, settings) for name, settings in lists.items()}
    outputs = {
        output.name: output for output in (*BUILT_IN_LISTS, *(named.output for named in opened.values()))
    }
    for named in opened.values():
        for other in named.distinct_from:
            if other not in outputs:
                raise named.refusal("distinct_from", f"expected some of {', '.join(outputs)}, not {other!r}")
            own_key = named.output.key if named.output.key in (("user_id",), ("item_id",)) else ()
            if outputs[other].entry == "user_id" or outputs[other].key not in ((), own_key):
                cause = "does not list items for the same user or item, nor the same items for everyone"
                raise named.refusal("distinct_from", f"{other} {cause}")
    try:
        order = list(
            TopologicalSorter({name: named.distinct_from for name, named in opened.items()}).static_order()
        )
    except CycleError as error:
        circle = error.args[1]
        raise opened[circle[0]].refusal("distinct_from", f"goes in a circle: {', '.join(circle)}") from None
    return [opened[name] for name in order if name in opened]


def check_lists(lists: Mapping[str, ListSettings], items: pa.Table | None, users: pa.Table | None) -> None:
    """Refuse a list that names a wrong column, or too many segments, before any work is done."""
    for named in named_lists(lists) if lists else ():
        named.check_columns(Cells.of_files(items, users))


def prepare_lists(
    ratings: Ratings,
    lists: Mapping[str, ListSettings],
    cells: Cells,
    fitted: Collection[str],
    proven: Collection[str],
) -> None:
    """Store what each list needs of the items and users. `fitted` names the run's models.

    The `proven` lists were made before with the same settings. If tonight's data does not suit one of them,
    only that list fails.
    """
    for named in named_lists(lists):
        scope = Scope(ratings, named.name)
        for setting, model in named.models.items():
            if model not in fitted:
                raise named.refusal(setting, f"add {model} to train.models")
        (scope.folder / _FAILURE).delete()
        try:
            scope.store_by_user(named.prepare(ratings, cells))
        except InputError as error:
            if named.name not in proven:
                raise
            (scope.folder / _FAILURE).write_json({"message": str(error)})


def stored_conditions(run: Run) -> dict[Output, Scope]:
    """Return the `where` of each output that has one, as it was last worked out for the run."""
    tables = run.request.config.get("lists", {})
    lists = [open_list(name, parse_settings(table)) for name, table in tables.items() if table.get("where")]
    if not lists:
        return {}
    ratings = Ratings.of(run)
    scopes = {output: Scope(ratings, named.name) for named in lists for output in named.outputs}
    return {output: scope for output, scope in scopes.items() if not (scope.folder / _FAILURE).exists()}


def write_lists(context: ListContext) -> tuple[Sums, dict[str, str]]:
    """Write `recommendations` and the named lists. Return counts of its rows, and why any list failed."""
    by_user: list[UserListKind] = [Recommendations(context.config.serve)]
    failed: dict[str, str] = {}
    for named in named_lists(context.config.lists):
        failure = Scope(context.ratings, named.name).folder / _FAILURE
        if failure.exists():
            failed[named.name] = failure.read_json()["message"]
        elif other := next((other for other in named.distinct_from if other in failed), None):
            failed[named.name] = f"lists.{named.name}.distinct_from: {other} could not be made"
        elif isinstance(named, UserListKind):
            by_user.append(named)
        else:
            named.write(context)
    return write_together(context, by_user), failed
