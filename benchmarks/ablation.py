"""What each part of the blend adds to NDCG on validation data, and to its processor time.

The blend is fitted again without the part. The time is that of fitting the members once and making the lists.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import published
from benchmarks.datasets import DATASETS, write_split
from benchmarks.metrics import ndcg_by_user, paired_lead, relevant_pairs
from longtail.api.workspace import Workspace
from longtail.dataset.splits import settle_nightly_method
from longtail.kernels.sparse import Rows
from longtail.models.base import Model, SettingValues, fit_models
from longtail.models.blend.generators import Generator

_GROUPS = ("closeness", "spectrum", "paths", "calendar", "peers", "habits")
_LEFT_OUT = ("ease", "faded_ease", "item_knn", "sequence", "content")


def variants(blend: Model) -> Iterator[tuple[str, SettingValues]]:
    generators, features = list(blend.facts["generators"]), blend.facts["features"]
    for name in generators:
        yield f"without {name}", {"generators": [other for other in generators if other != name]}
    for name in _GROUPS:
        if name in features:
            yield f"without {name}", {"features": [other for other in features if other != name]}
    yield "linear ranker", {"ranker": "linear"}
    for name in _LEFT_OUT:
        if name not in generators and not Generator.named(name, 1, blend.ratings, blend.plan).model.lacks():
            yield f"with {name}", {"generators": [*generators, name]}


class Trials:
    """Variants of the blend on one task. The members that earlier variants fitted are used again."""

    def __init__(self, task: published.Task, items: Path | None) -> None:
        self.task, self.member_seconds = task, dict[str, float]()
        self.workspace, config, self.ratings = Workspace.with_ratings(task.train, items, {}, None)
        self.plan = config.plan(
            settle_nightly_method(self.workspace.cluster, self.ratings, config.asked_split, config.seed)
        )

    def run(self, settings: SettingValues) -> tuple[Model, np.ndarray, float]:
        """Return the blend, each user's NDCG, and the seconds."""
        blend = self.plan.with_settings("blend", settings).model("blend", self.ratings)
        for member in blend.members:
            began = time.process_time()
            fit_models(self.workspace.cluster, [member])
            self.member_seconds.setdefault(member.path, time.process_time() - began)
        (blend.folder / "model.json").delete()
        (self.ratings.scratch / "blend" / "lessons").delete()
        (self.ratings.scratch / "train" / self.plan.model_dir / "blend" / "ranker").delete()
        fit_models(self.workspace.cluster, [blend])
        began = time.process_time()
        found = scores(blend, self.task)
        fitting = sum(self.member_seconds[member.path] for member in blend.members)
        return blend, found, fitting + time.process_time() - began


def scores(model: Model, task: published.Task) -> np.ndarray:
    ratings, relevant, frames = model.ratings, task.relevant.astype(str), []
    item_ids = ratings.items["ids"].to_numpy(zero_copy_only=False)
    for block in ratings.blocks:
        ids = ratings.user_ids.read(block)["ids"].to_numpy(zero_copy_only=False)
        tested = np.flatnonzero(pd.Index(ids).isin(relevant["user"]))
        for _, users in ratings.users(block).take(tested).batches(3000, 1_000_000):
            banned = Rows.empty(len(users)) if task.repeats else users.rows
            items = model.top(users, ratings.catalogue, banned, task.k)[0]
            row, place = np.nonzero(items >= 0)
            frames.append(
                pd.DataFrame(
                    {"user": ids[users.places[row]], "item": item_ids[items[row, place]], "rank": place + 1}
                )
            )
    return ndcg_by_user(pd.concat(frames), relevant, task.k).to_numpy()


def validation(name: str, data: Path) -> tuple[published.Task, Path | None]:
    """Return the task, and the items file if there is one."""
    if name in published.NAMES:
        return published.load(name, data, "validation"), None
    dataset = DATASETS[name]
    train, held = (dataset.read(write_split(dataset, data)[part]) for part in ("train", "validation"))
    return published.Task(train, relevant_pairs(held, dataset.scale)), data / name / dataset.items


def main() -> None:
    names = [*published.NAMES, *DATASETS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds one folder for each data set")
    parser.add_argument("--datasets", nargs="+", choices=names, default=names)
    arguments = parser.parse_args()
    print("| data | blend | NDCG | change (95% interval) | time |\n|---|---|---|---|---|")
    for name in arguments.datasets:
        trials = Trials(*validation(name, arguments.data))
        blend, whole, seconds = trials.run({})
        print(f"| {name} | default, {blend.facts['ranker']} | {whole.mean():.4f} | | {seconds:.1f} s |")
        for label, settings in list(variants(blend)):
            _, found, taken = trials.run(settings)
            change = "{:+.1%} ({:+.1%} to {:+.1%})".format(*paired_lead(found, whole))
            print(
                f"| {name} | {label} | {found.mean():.4f} | {change} | {taken / seconds - 1:+.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
