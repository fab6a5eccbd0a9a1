"""From an items file or a users file to its table and features."""

from __future__ import annotations

import pyarrow as pa

from longtail.compute.cluster import Cluster
from longtail.dataset.build_blocks import Catalog
from longtail.dataset.item_features import item_features, user_features
from longtail.readers.attributes import item_prices
from longtail.readers.items import read_catalog, read_users
from longtail.readers.settings import ItemsSettings, UsersSettings


def load_catalog(
    source: str | None, settings: ItemsSettings, cluster: Cluster, stock_column: str | None
) -> Catalog | None:
    if source is None:
        return None
    return catalog_of(read_catalog(source, settings, cluster), settings, stock_column)


def catalog_of(table: pa.Table, settings: ItemsSettings, stock_column: str | None) -> Catalog:
    """The stock column is no feature, or a change of stock would cause a fit."""
    features = item_features(table, settings, without=[stock_column] if stock_column else [])
    return Catalog(table, features, item_prices(table, settings))


def load_users(source: str | None, settings: UsersSettings, cluster: Cluster) -> Catalog | None:
    if source is None:
        return None
    table = read_users(source, settings, cluster)
    return Catalog(table, user_features(table, settings))
