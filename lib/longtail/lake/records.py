"""The lake's JSON files, and the format version that they carry."""

from contextlib import suppress
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from longtail.errors import InputError
from longtail.lake.location import DamagedFileError, Location

FORMAT = 3

Record = dict[str, Any]
Kind = TypeVar("Kind", bound=BaseModel)


def read_record(location: Location) -> Record | None:
    try:
        record = location.read_json()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if not isinstance(record, dict):
        raise DamagedFileError(f"{location}: is not a JSON object; restore it from a backup")
    return record


def read_stored(location: Location, kind: type[Kind]) -> Kind | None:
    """Return the content of a JSON file, or None if it is missing or was damaged."""
    with suppress(DamagedFileError, ValidationError):
        if (record := read_record(location)) is not None:
            # The fields of a later format may differ, and must not be taken for damage.
            if record.get("format", FORMAT) > FORMAT:
                raise InputError(f"{location} has format {record['format']}, which needs a newer longtail")
            return kind.model_validate(record)
    return None


def write_stored(location: Location, content: BaseModel) -> None:
    location.write_json(content.model_dump(mode="json", by_alias=True))
