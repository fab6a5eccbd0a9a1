"""The DAGs declare what they read and write as Airflow assets, for lineage and for downstream DAGs."""

import os
from urllib.parse import quote

from airflow.sdk import Asset

from longtail.readers.survey import source_name
from longtail.scheduling.project import Place, Project


def lists_asset(project: Project) -> Asset:
    """Return the asset that is updated once a run is live in the lake and in every store."""
    return Asset(name=f"{project.name}_lists")


def store_assets(project: Project) -> list[Asset]:
    """A server's address is in a connection, which is not read while DAGs are parsed. Its name stands in."""
    return [
        _asset(project, f"store_{name}", getattr(store, "path", f"{store.kind}:{name}"))
        for name, store in project.stores().items()
    ]


def input_assets(project: Project) -> list[Asset]:
    return [_input_asset(project, role, source) for role, source in project.inputs.items()]


def _input_asset(project: Project, role: str, source: Place) -> Asset:
    if isinstance(source, Asset):
        return source
    text = os.fspath(source)
    return _asset(project, role, source_name(text) if text.startswith("sql:") else text)


def _asset(project: Project, role: str, place: str) -> Asset:
    """Airflow fails a task whose asset shares its URI with one of another name, so ours ends in its name."""
    name, path = quote(f"{project.name}_{role}"), quote(place, safe="/:@=*")
    uri = (
        path
        if "://" in place
        else f"file://{path}"
        if place.startswith("/")
        else f"longtail://{quote(project.name)}/{path}"
    )
    return Asset(name=name, uri=f"{uri}?asset={name}")
