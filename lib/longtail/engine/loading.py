"""From a history and an items file to blocks."""

from functools import partial

from longtail.data.catalog import read_catalog
from longtail.data.features import item_features
from longtail.data.history import History, read_part
from longtail.data.settings import ItemsSettings
from longtail.engine.building import MAIN, Catalog, Source
from longtail.lake.location import Location


def history_sources(folder: Location, history: History, layer: str = MAIN) -> list[Source]:
    # Tasks need no list of every file that was ever read.
    light = history.model_copy(update={"sources": (), "parts": ()})
    return [
        Source(partial(read_part, folder, light, part), part.rows, layer)
        for part in history.parts
        if part.rows
    ]


def load_catalog(source: str | None, settings: ItemsSettings) -> Catalog | None:
    if source is None:
        return None
    table = read_catalog(source, settings)
    return Catalog(table, item_features(table, settings))
