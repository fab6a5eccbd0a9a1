"""From a version of the history to the sources of rows that blocks are built from."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.dataset.scatter import MAIN, RowSource
from longtail.errors import InputError
from longtail.history.ledger import Ledger
from longtail.history.rejects import write_rejects
from longtail.history.update import update_history
from longtail.history.version import HistorySettings, HistoryVersion
from longtail.lake.location import Location
from longtail.readers.settings import InputSettings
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
) -> tuple[HistoryVersion, list[RowSource]]:
    """Read files into a scratch history. Return its version and its rows. Bad rows go to `rejects/`."""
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
    write_rejects(cluster, folder, ledger.deliveries, version.feedback, folder / "rejects")
    return version, row_sources(folder, ledger, version, layer)
