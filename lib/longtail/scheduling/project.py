"""A project says what the DAGs work on."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from longtail.errors import InputError
from longtail.lake.location import Location
from longtail.shipped import SHIPPED
from longtail.stores.settings import StoreName, StoreSettings

Place = str | os.PathLike[str]
"""A path, a URI or, for an input, the Airflow asset that has that URI."""


class Project:
    """Paths are absolute, or URIs. None of them is a template.

    `ratings`, `items`, `users`, `lake` and `conf` are those of `longtail run`. `spark` holds arguments of
    `SparkSubmitOperator`, such as `conn_id` or `executor_memory`. `name` starts the ids of the DAGs and of
    the assets.
    """

    def __init__(
        self,
        *,
        ratings: Place | Sequence[Place],
        lake: Place,
        items: Place | None = None,
        users: Place | None = None,
        conf: Place | Sequence[Place] = (),
        jobs: Place = SHIPPED / "jobs",
        spark: Mapping[str, Any] | None = None,
        name: str = "longtail",
    ) -> None:
        self.ratings, self.conf = _each_absolute(ratings), _each_absolute(conf)
        self.lake, self.jobs = _absolute(lake), _absolute(jobs)
        self.items = _absolute(items) if items else None
        self.users = _absolute(users) if users else None
        self.spark = {"conn_id": "spark_default", **(spark or {})}
        self.name = name
        sources = {f"ratings_{number}": source for number, source in enumerate(_listed(ratings), 1)}
        self.inputs = sources | {
            role: source for role, source in [("items", items), ("users", users)] if source
        }
        """Each source as it was given."""

    def stores(self) -> dict[str, StoreSettings]:
        """Return the configured stores, without the other settings, whose classes take seconds to import."""
        tables: dict[str, dict[str, Any]] = {}
        for file in self.conf:
            tree = tomllib.loads(Location.parse(file).read_bytes().decode("utf-8-sig"))
            for name, table in tree.get("stores", {}).items():
                tables.setdefault(name, {}).update(table)
        secretive = ConfigDict(hide_input_in_errors=True)
        return TypeAdapter(dict[StoreName, StoreSettings], config=secretive).validate_python(tables)


def _absolute(place: Place) -> str:
    text = os.fspath(place)
    if not re.match(r"/|[a-zA-Z][\w+.-]+:", text):
        raise InputError(f"{text}: a task has no fixed working directory; give an absolute path or a URI")
    return text


def _listed(places: Place | Sequence[Place]) -> Sequence[Place]:
    return [places] if isinstance(places, str | os.PathLike) else places


def _each_absolute(places: Place | Sequence[Place]) -> list[str]:
    return [_absolute(place) for place in _listed(places)]
