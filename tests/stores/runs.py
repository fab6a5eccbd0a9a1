"""Small runs to publish, and clusters that misbehave."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from longtail.compute.cluster import Cluster
from longtail.lake.location import Location
from longtail.outputs.output import RECOMMENDATIONS, SIMILAR_ITEMS, UNKNOWN_USER, Output
from longtail.stores.ownership import Owner
from longtail.stores.publication import Publication

USERS = [f"u{number}" for number in range(20)]
OWNER = Owner("0123", "/shop's lake")


class ThreeSlots(Cluster):
    slots = 3


class Repeating(ThreeSlots):
    """Runs each task twice at once, as speculation does, and once more, as a retry does."""

    def map(self, label, task, items):
        items = list(items)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(task, [item for item in items for _ in range(2)]))
        return super().map(label, task, items)


class Interrupted(ThreeSlots):
    """Calls `interruption` once `after` tasks are done."""

    def __init__(self, interruption, after=1):
        self.interruption, self.after = interruption, after

    def map(self, label, task, items):
        items = list(items)
        results = super().map(label, task, items[: self.after])
        self.interruption()
        return results + super().map(label, task, items[self.after :])


def list_of(run):
    return [
        (f"{run}-1", 1.5, "ials", ["a", "b"]),
        (f"{run}-2", 0.25, "ials", ["c"]),
        (f"{run}-3", -2, "popular", []),
    ]


def fallback_of(run):
    return [(f"{run}-top", 9, "popular", [])]


def neighbors_of(run):
    return [(f"{run}-1", 0.75, 12), (f"{run}-2", 0.5, 3)]


def named_list(name, key, *columns):
    """Return an output whose rows hold the key, the rank, these text columns and a score."""
    text = [(column, "text") for column in (*key, *columns)]
    typed = (*text[: len(key)], ("rank", "integer"), *text[len(key) :], ("score", "real"))
    return Output(name=name, key=key, columns=typed, path=f"lists/{name}")


def write_run(folder, run, lists=None, similar=None, titles=None, named=None, rows_per_group=7):
    """Write small row groups, so that lists straddle them. `named` maps outputs to their lists."""
    root = Location.parse(folder / "runs" / run)
    lists = dict.fromkeys(USERS, list_of(run)) if lists is None else lists
    similar = {"seed": neighbors_of(run)} if similar is None else similar
    titles = titles or {f"{run}-1": "First", f"{run}-2": None}
    contents = {
        RECOMMENDATIONS: {(user,): rows for user, rows in lists.items()},
        SIMILAR_ITEMS: {(item,): rows for item, rows in similar.items()},
        UNKNOWN_USER: {(): [row[:3] for row in fallback_of(run)]},
        **(named or {}),
    }
    for output, groups in contents.items():
        rows = [(*key, rank, *row) for key, group in groups.items() for rank, row in enumerate(group, 1)]
        records = [dict(zip(output.column_names, row, strict=True)) for row in rows]
        (root / output.name).write_table(pa.Table.from_pylist(records, output.schema), rows_per_group)
    (root / "titles").write_table(pa.table({"item_id": list(titles), "title": list(titles.values())}))
    return Publication(run, OWNER, {output: (root / output.name,) for output in contents}, root / "titles")
