"""From a version of the history, an items file and a users file to blocks."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date

import numpy as np
import pyarrow as pa

from longtail.compute.cluster import Cluster
from longtail.dataset.build_blocks import Catalog
from longtail.dataset.item_features import item_features, user_features
from longtail.dataset.scatter import MAIN, RowSource
from longtail.errors import InputError
from longtail.history.ledger import Ledger
from longtail.history.rejects import write_rejects
from longtail.history.update import update_history
from longtail.history.version import HistorySettings, HistoryVersion
from longtail.lake.location import Location
from longtail.readers.attributes import item_prices
from longtail.readers.items import read_catalog, read_users
from longtail.readers.settings import InputSettings, ItemsSettings, UsersSettings
from longtail.readers.survey import InputFile


def row_sources(
    folder: Location, ledger: Ledger, version: HistoryVersion, layer: str = MAIN
) -> list[RowSource]:
    return [RowSource(view.read, view.rows, layer) for view in version.views(folder, ledger) if view.rows]


def read_without_lake(
    cluster: Cluster,
    files: Sequence[InputFile],
    settings: InputSettings,
    window: HistorySettings,
    folder: Location,
    layer: str = MAIN,
) -> tuple[HistoryVersion, list[RowSource], int]:
    """Read files into a scratch history. Return its version, its rows, and how many rows were rejected."""
    ledger = Ledger()
    update_history(cluster, folder, ledger, files, settings, date.today(), np.empty(0, np.uint64))
    if not any(delivery.rows for delivery in ledger.deliveries):
        raise InputError(f"{files[0].name}: has no usable ratings")
    for held in ledger.in_state("held"):
        raise InputError(
            f"{held.name}: {held.doubt}; leave one of them out, "
            "or set input.history to merge (equal rows count once) or append (all rows are new)"
        )
    version = HistoryVersion.of(folder, ledger, ledger.deliveries, None, window)
    rejected = write_rejects(cluster, folder, ledger.deliveries, version.feedback, folder / "rejects")
    return version, row_sources(folder, ledger, version, layer), rejected


def load_catalog(
    source: str | None,
    settings: ItemsSettings,
    cluster: Cluster | None = None,
    stock_column: str | None = None,
) -> Catalog | None:
    return (
        None
        if source is None
        else catalog_of(read_catalog(source, settings, cluster), settings, stock_column)
    )


def catalog_of(table: pa.Table, settings: ItemsSettings, stock_column: str | None = None) -> Catalog:
    """The stock column is no feature, or a change of stock would cause a fit."""
    features = item_features(table, settings, without=[stock_column] if stock_column else [])
    return Catalog(table, features, item_prices(table, settings))


def load_users(source: str | None, settings: UsersSettings, cluster: Cluster | None = None) -> Catalog | None:
    if source is None:
        return None
    table = read_users(source, settings, cluster)
    return Catalog(table, user_features(table, settings))
