"""PyIceberg reaches files through these classes. Importing them needs the extra `iceberg`."""

import re

from pyarrow import fs
from pyiceberg.io import InputFile, OutputFile
from pyiceberg.io.pyarrow import PyArrowFile, PyArrowFileIO

from longtail.lake.location import Location

_AZURE = ("abfs://", "abfss://")


def located(uri: str) -> Location:
    """Iceberg's paths look like URIs, but a percent sign in one is part of the name."""
    return Location.parse(re.sub("^file:(//)?", "", uri))


class StorageIO(PyArrowFileIO):
    """Files are reached like any other source, with the credentials in the environment."""

    def resolve(self, uri: str) -> tuple[fs.FileSystem, str]:
        location = located(uri)
        return location.filesystem, location.native_path

    def new_input(self, location: str) -> PyArrowFile:
        filesystem, path = self.resolve(location)
        return PyArrowFile(location, path, filesystem)

    new_output = new_input


class CatalogIO(StorageIO):
    """Files are reached as the catalog's properties say.

    Azure is the exception: PyIceberg takes all of `container@account` for the container.
    """

    def resolve(self, uri: str) -> tuple[fs.FileSystem, str]:
        if uri.startswith(_AZURE):
            return super().resolve(uri)
        scheme, authority, path = self.parse_location(uri, self.properties)
        return self.fs_by_scheme(scheme, authority), path

    def delete(self, location: str | InputFile | OutputFile) -> None:
        uri = location if isinstance(location, str) else location.location
        if uri.startswith(_AZURE):
            located(uri).delete()
        else:
            super().delete(uri)
