"""Doing each thing for all the named lists of a configuration."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import pyarrow as pa

from longtail.dataset.ratings import Ratings
from longtail.outputs.kinds.base import ListKind
from longtail.outputs.kinds.registry import open_list
from longtail.outputs.scope import cells_by_number, cells_of_files
from longtail.outputs.settings import ListSettings


def named_lists(lists: Mapping[str, ListSettings]) -> list[ListKind]:
    return [open_list(name, settings) for name, settings in lists.items()]


def check_lists(lists: Mapping[str, ListSettings], items: pa.Table | None, users: pa.Table | None) -> None:
    """Refuse a list that names a wrong column, or too many segments, before any work is done."""
    for named in named_lists(lists):
        named.check_columns(cells_of_files(items, users))


def prepare_lists(
    ratings: Ratings,
    lists: Mapping[str, ListSettings],
    items: pa.Table | None,
    users: pa.Table | None,
    fitted: Collection[str],
) -> None:
    """Store what each list needs of the items and users files. `fitted` names the run's models."""
    cells = cells_by_number(ratings, items, users) if lists else {}
    for named in named_lists(lists):
        for setting, model in named.models.items():
            if model not in fitted:
                raise named.refusal(setting, f"add {model} to train.models")
        named.prepare(ratings, cells)
