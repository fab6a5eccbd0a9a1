"""Any models on the same split."""

import logging
import uuid
from collections.abc import Sequence
from statistics import fmean, stdev

from longtail.compute.cluster import Cluster
from longtail.config import Config
from longtail.dataset.splits import fold, hold_out, settle_method
from longtail.errors import InputError
from longtail.evaluation.predictions import predict_held_out
from longtail.evaluation.results import Metrics, all_metrics
from longtail.lake.location import Location
from longtail.models.base import fit_models
from longtail.models.registry import known_model
from longtail.pipeline.without_lake import Sources, ratings_without_lake

_log = logging.getLogger(__name__)


def compare(
    cluster: Cluster,
    config: Config,
    sources: Sources,
    names: Sequence[str],
    folds: int | None,
    scratch: Location,
) -> Metrics:
    """Return each metric's mean and, over several folds, its standard deviation as `METRIC_std`."""
    if sources.test and folds:
        raise InputError("give a test set or folds, not both")
    names = list(dict.fromkeys(known_model(name.strip()) for name in names))
    folder = scratch / f"compare-{uuid.uuid4().hex}"
    try:
        ratings, complaint = ratings_without_lake(cluster, config, sources, folder)
        if complaint:
            _log.warning("%s", complaint)
        names = names or config.candidates(ratings.feedback)
        split = config.asked_split.model_copy(update={"method": "random"}) if folds else config.asked_split
        if folds:
            trains = [fold(cluster, ratings, number, folds, config.seed) for number in range(folds)]
        elif sources.test:
            trains = [ratings]
        else:
            split = settle_method(cluster, ratings, split, config.seed)
            trains = [hold_out(cluster, ratings, split, config.seed)]
        by_fold = [[config.plan(split).model(name, train) for name in names] for train in trains]
        seconds = fit_models(cluster, [model for models in by_fold for model in models])
        results = []
        for models in by_fold:
            predictions = predict_held_out(
                cluster,
                models,
                split.model_copy(update={"repeats": config.rules.repeats}),
                config.serve,
                config.evaluation,
            )
            metrics = all_metrics(cluster, dict(zip(names, predictions, strict=True)))
            results.append(
                {model.name: metrics[model.name] | {"fit_seconds": seconds[model.folder]} for model in models}
            )
        return {name: _over_folds([result[name] for result in results]) for name in names}
    finally:
        folder.delete()


def _over_folds(folds: list[dict[str, float]]) -> dict[str, float]:
    summary = {}
    for metric in dict.fromkeys(metric for one in folds for metric in one):
        values = [one[metric] for one in folds if metric in one]
        summary[metric] = fmean(values)
        if len(values) > 1:
            summary[f"{metric}_std"] = stdev(values)
    return summary
