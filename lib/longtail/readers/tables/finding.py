"""A path may be a table, or lie within one. Its files are then those that the table's log lists."""

from longtail.lake.location import Location
from longtail.lake.storage import is_denied
from longtail.readers.tables import delta, iceberg
from longtail.readers.tables.data_file import DataFile


def is_table(folder: Location) -> bool:
    """A storage error is raised: read as a plain folder, a table would bring back its deleted rows."""
    return bool((folder / delta.LOG).children() or iceberg.metadata_files(folder))


def table_around(place: Location) -> Location | None:
    """Return the table that `place` is, or that it is a data folder, a partition or a data file of."""
    if not place.is_file() and is_table(place):
        return place
    while place.path.strip("/"):
        place = place.parent
        try:
            if is_table(place):
                return place
        except OSError as error:
            # The right to read a folder need not reach the folders above it.
            if is_denied(error):
                return None
            raise
    return None


def live_files(table: Location) -> list[DataFile]:
    """Return the data files of the current version of the table in this folder."""
    if (table / delta.LOG).children():
        return delta.live_files(table)
    return iceberg.files_of_version(iceberg.current_in_folder(table))
