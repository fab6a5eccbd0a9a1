"""`compare`, `fit` and `backtest` read their inputs as a night does, but into a scratch folder."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow.compute as pc

from longtail.compute.cluster import Cluster
from longtail.config import Config
from longtail.dataset.build_blocks import build_ratings
from longtail.dataset.catalogs import load_catalog, load_users
from longtail.dataset.ratings import Ratings
from longtail.dataset.sources import read_without_lake
from longtail.dataset.splits import HELD
from longtail.dataset.user_rows import refuse_unmatched_files, with_user_features
from longtail.errors import InputError
from longtail.history.version import HistorySettings
from longtail.lake.location import Location
from longtail.readers.infer.values import weight_of
from longtail.readers.survey import readings_after, source_name, survey


@dataclass(frozen=True)
class Sources:
    ratings: Sequence[str]
    items: str | None = None
    users: str | None = None
    test: str | None = None
    """These ratings are held out."""


def ratings_without_lake(
    cluster: Cluster, config: Config, sources: Sources, folder: Location
) -> tuple[Ratings, str]:
    """Build the blocks under `folder`. Also return what to tell the user about rejected rows, if any."""
    files, histories = survey(sources.ratings, config.input), folder / "histories"
    test_files = survey([sources.test], config.input, kept=readings_after([], files)) if sources.test else []
    catalog = load_catalog(sources.items, config.items, cluster, config.rules.available_column)
    customers = load_users(sources.users, config.users, cluster)
    history, rows = read_without_lake(cluster, files, config.input, config.history, histories / "train")
    if test_files:
        alike = config.input.model_copy(update={"feedback": history.feedback.kind})
        rows += read_without_lake(cluster, test_files, alike, HistorySettings(), histories / "test", HELD)[1]
    ratings = build_ratings(
        cluster,
        rows,
        catalog,
        history.feedback,
        history.has_time,
        config.engine,
        folder / "state",
        folder / "work",
        partial(weight_of, settings=config.input),
        customers.table["user_id"].combine_chunks() if customers else None,
    )
    if not ratings.count:
        raise InputError(
            f"{files[0].name}: no usable ratings are left: all are guests', returned, disliked or weighed 0"
        )
    names = [source and source_name(source) for source in (sources.items, sources.users)]
    refuse_unmatched_files(ratings, catalog, names[0], customers, names[1])
    complaint = _complaint([histories / name / "rejects" for name in ("train", "test")])
    histories.delete()
    return with_user_features(ratings, customers) if customers else ratings, complaint


def _complaint(folders: Sequence[Location]) -> str:
    reasons = Counter[str]()
    for file in (file for folder in folders for file in folder.children()):
        for counted in pc.value_counts(file.read_table(["reason"])["reason"]).to_pylist():
            reasons[counted["values"]] += counted["counts"]
    causes = "; ".join(f"{count:,} x {reason}" for reason, count in reasons.most_common(3))
    return causes and f"rows left out of the ratings ({causes}): {reasons.total():,}"
