"""Tuning a peer on validation data, then scoring its best setting once on test data."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
import pandas as pd
from optuna.trial import BaseTrial, FixedTrial

from benchmarks.cache import Entry, digest
from benchmarks.datasets import SEED, Dataset
from benchmarks.metrics import ndcg_by_user, relevant_pairs
from benchmarks.peers import rankers
from benchmarks.ranking import Interactions

TRIALS = 30


@dataclass(frozen=True)
class Peer:
    name: str
    draw: Callable[[BaseTrial], rankers.Fit]
    first_trial: dict[str, float]
    """Where someone who knows the method would start."""
    binary: bool = False


_BPR_START = {"rank/16": 4, "learning_rate": 0.02, "regularization": 0.01, "epochs": 100}
MLLIB = Peer("MLlib ALS", rankers.mllib_als, {"rank/8": 4, "alpha": 3, "regularization": 0.1})
IN_PROCESS = [
    Peer("EASE, weighted", rankers.ease, {"regularization": 400}),
    Peer("EASE, binary", rankers.ease, {"regularization": 400}, binary=True),
    Peer("implicit ALS", rankers.implicit_als, {"rank/16": 4, "alpha": 3, "regularization": 50}),
    Peer("implicit BM25", rankers.bm25, {"neighbours": 200, "k1": 1.2, "b": 0.1}),
    Peer("implicit BPR", rankers.bpr, _BPR_START, binary=True),
]


class Holdout:
    def __init__(self, dataset: Dataset, train: Path, held_out: Path) -> None:
        self.scale = dataset.scale
        self.digest = digest([train, held_out])
        self.relevant = relevant_pairs(dataset.read(held_out), dataset.scale)
        self.interactions = Interactions(dataset.read(train), self.relevant["user"])

    def ndcg(self, lists: pd.DataFrame) -> list[float]:
        return ndcg_by_user(lists, self.relevant).tolist()

    def popular(self) -> list[float]:
        popularity = self.interactions.popularity[None, :]
        return self.ndcg(self.interactions.lists(lambda rows: popularity.repeat(len(rows), axis=0)))

    def try_peer(self, peer: Peer, trial: BaseTrial, deadline: float) -> list[float] | None:
        """NDCG@10 by user; None if it is not cached and time is up."""
        weigh, fit = rankers.draw_weighting(trial, self.scale, peer.binary), peer.draw(trial)
        entry = Entry(self.digest, peer.name, trial.params)
        if entry.read() is None and time.time() < deadline:
            entry.write(self.ndcg(self.interactions.lists(fit(weigh(self.interactions.matrix)))))
        return entry.read()


def tune(peer: Peer, dataset: Dataset, split: dict[str, Path], deadline: float) -> dict[str, Any] | None:
    """The best settings with their NDCG@10 by user; None if time ran out.

    The sampler is seeded, so a rerun asks for the same trials and finds them in the cache.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    validation = Holdout(dataset, split["train"], split["validation"])
    sampler = optuna.samplers.TPESampler(seed=SEED, n_startup_trials=8)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.enqueue_trial(peer.first_trial | {"power": 1, "keep_from": 0, "counts": "log"})
    for _ in range(TRIALS):
        trial = study.ask()
        if (by_user := validation.try_peer(peer, trial, deadline)) is None:
            return None
        study.tell(trial, sum(by_user) / len(by_user))
    best = study.best_params
    test = Holdout(dataset, split["known"], split["test"]).try_peer(peer, FixedTrial(best), deadline)
    if test is None:
        return None
    return {"settings": best, "validation": validation.try_peer(peer, FixedTrial(best), 0), "test": test}
