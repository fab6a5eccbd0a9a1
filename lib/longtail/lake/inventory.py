"""Telling whether a finished run's files are still as they were written, from one listing of its folder."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel

from longtail.lake.location import Location

INVENTORY_FILE = "files.json"
# These are written again after a run has finished, or no later night reads them.
_UNWATCHED = (
    INVENTORY_FILE,
    "audit.json",
    "metrics.json",
    "report.html",
    "request.json",
    "steps/gate.json",
    "under-way",
    "work/",
)


class Inventory(BaseModel):
    sizes: dict[str, int]
    """The bytes of each file, by its path in the run."""
    copies: dict[str, dict[str, Any]] = {}
    """The request and the manifest, by file name. Without them, nothing could change the run's live lists."""

    @classmethod
    def of(cls, folder: Location) -> Inventory:
        sizes = {
            file.path.removeprefix(f"{folder.path}/"): info.size
            for file, info in folder.files(recursive=True).items()
            if not file.name.startswith(".")
        }
        return cls(sizes={path: size for path, size in sizes.items() if not path.startswith(_UNWATCHED)})

    def damaged(self, recorded: Inventory | None) -> list[str]:
        """Return the files that are gone or have another size. Without a record, only empty ones show."""
        if recorded is None:
            return [path for path, size in self.sizes.items() if not size]
        return [path for path, size in recorded.sizes.items() if self.sizes.get(path) != size]
