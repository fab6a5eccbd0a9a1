"""Copying or filtering a finished run takes less time than a start of Spark, if the run is small."""

from longtail.compute.cluster import Cluster
from longtail.lake.runs import Run
from longtail.outputs.output import outputs_of

_BYTES_PER_RATING = 16


def for_lists(cluster: Cluster, run: Run) -> Cluster:
    """Return the cluster for work that reads all the lists of a run."""
    return cluster.sparing(_size_of_lists(run))


def for_lists_and_ratings(cluster: Cluster, run: Run) -> Cluster:
    ratings = manifest.counts["ratings"] if (manifest := run.manifest) else 0
    return cluster.sparing(_size_of_lists(run) + _BYTES_PER_RATING * ratings)


def _size_of_lists(run: Run) -> int:
    return sum(info.size for output in outputs_of(run) for info in output.folder(run).files().values())
