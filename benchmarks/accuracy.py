"""Rating accuracy of longtail and Surprise on the same five folds."""

import json
import time
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from itertools import chain, zip_longest
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any

from benchmarks import ours
from benchmarks.cache import OUT, Entry, digest
from benchmarks.datasets import DATASETS, write_folds
from benchmarks.peers.surprise_models import REFERENCE_SVD, SurpriseFold, knn_options
from benchmarks.workers import common_arguments, run_jobs

AGGREGATIONS = {"weighted": "KNNBasic", "centered": "KNNWithMeans", "baseline": "KNNBaseline"}
DEFAULT_MODELS = ["baseline", "als", "svd", "bmf", "item_knn", "user_knn", "blend"]
BASELINE = {"user_regularization": 15, "item_regularization": 10}


@dataclass(frozen=True)
class Peer:
    label: str
    algorithm: str
    options: dict[str, Any]
    model: str | None = None
    """The longtail model that `settings` make the same as this peer."""
    settings: dict[str, Any] = field(default_factory=dict)

    def entry(self, fold_digest: str) -> Entry:
        return Entry(version("scikit-surprise"), fold_digest, self.algorithm, self.options)


def _matched_knn(side: str, similarity: str, aggregation: str) -> Peer:
    algorithm = AGGREGATIONS[aggregation]
    settings = {"k": 40, "similarity": similarity, "aggregation": aggregation}
    return Peer(
        f"{algorithm}, {side}, {similarity}",
        algorithm,
        knn_options(similarity, user_based=side == "user"),
        f"{side}_knn",
        settings | {"shrinkage": 0, "min_support": 1},
    )


# A group runs in one process, which reads the fold once and shares similarities.
GROUPS = [
    [Peer("SVD++", "SVDpp", {"cache_ratings": True, "random_state": 0})],
    [
        Peer("BaselineOnly", "BaselineOnly", {"verbose": False}, "baseline", BASELINE),
        Peer("SVD", "SVD", {"random_state": 0}),
        Peer(
            "SVD, 50 factors",
            "SVD",
            REFERENCE_SVD,
            "svd",
            {"rank": 50, "epochs": 20, "learning_rate": 0.005, "regularization": 0.02},
        ),
        Peer("KNNBaseline, item, pearson_baseline", "KNNBaseline", knn_options("pearson_baseline", False)),
    ],
    # User-based msd is KNNBaseline's default.
    *([_matched_knn(side, "msd", aggregation) for aggregation in AGGREGATIONS] for side in ("user", "item")),
]
PEERS = [peer for group in GROUPS for peer in group]


def run_group(group: list[Peer], files: tuple[Path, Path], deadline: float) -> None:
    fold_digest, fold = digest(files), None
    for peer in group:
        entry = peer.entry(fold_digest)
        if entry.read() is None and time.time() < deadline:
            fold = fold or SurpriseFold(*files)
            start = time.perf_counter()
            entry.write(fold.errors(peer.algorithm, peer.options) | {"seconds": time.perf_counter() - start})


def run_longtail(train: Path, test: Path) -> dict[str, dict[str, float]]:
    """Errors by a matched peer's label and, at default settings, by model. Unlike models share a call."""
    errors = ours.compare(train, test, DEFAULT_MODELS)
    by_model = [[peer for peer in PEERS if peer.model == model] for model in DEFAULT_MODELS]
    for together in zip_longest(*by_model):
        peers = [peer for peer in together if peer]
        # The k-NN models read the baseline's settings too.
        settings = {f"models.baseline.{key}={value}" for key, value in BASELINE.items()}
        settings |= {f"models.{p.model}.{key}={value}" for p in peers for key, value in p.settings.items()}
        matched = ours.compare(train, test, [peer.model for peer in peers], sorted(settings))
        errors |= {peer.label: matched[peer.model] for peer in peers}
    return errors


def _summary(folds: list[dict[str, float] | None]) -> str:
    done = [fold for fold in folds if fold]
    if not done:
        return " | "
    rmse = [fold["rmse"] for fold in done]
    unfinished = f" ({len(done)} of {len(folds)} folds)" if len(done) < len(folds) else ""
    return f"{fmean(rmse):.4f} ± {pstdev(rmse):.4f}{unfinished} | {fmean(fold['mae'] for fold in done):.4f}"


def print_table(name: str, theirs: list[dict[str, Any]], longtail: list[dict[str, Any]]) -> None:
    print(f"\n{name}\n\n| model | Surprise RMSE | MAE | longtail RMSE | MAE |\n|---|---|---|---|---|")
    for label in [peer.label for peer in PEERS] + (DEFAULT_MODELS if longtail else []):
        cells = " | ".join(_summary([fold.get(label) for fold in side]) for side in (theirs, longtail))
        print(f"| {label} | {cells} |")


def main() -> None:
    rated = [name for name, dataset in DATASETS.items() if dataset.scale]
    arguments = common_arguments(__doc__, rated).parse_args()
    folds = {name: write_folds(DATASETS[name], arguments.data) for name in arguments.datasets}
    jobs = [partial(run_group, group, files) for group in GROUPS for files in chain(*folds.values())]
    run_jobs(jobs, arguments.seconds)
    for name, pairs in folds.items():
        theirs = [{peer.label: peer.entry(key).read() for peer in PEERS} for key in map(digest, pairs)]
        longtail = [] if arguments.peers_only else [run_longtail(*files) for files in pairs]
        (OUT / f"accuracy-{name}.json").write_text(json.dumps({"surprise": theirs, "longtail": longtail}))
        print_table(name, theirs, longtail)


if __name__ == "__main__":
    main()
