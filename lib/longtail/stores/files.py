"""In the files store each version is a folder, and `current.json` lists the files of the live one.

A filesystem offers no lock, so publishers agree by order: versions are numbered, the highest finished one
is live, and a publisher deletes only versions below that.
"""

import errno
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import partial
from itertools import chain
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from longtail.compute.cluster import Cluster
from longtail.errors import InputError
from longtail.lake.location import Location
from longtail.stores.formats import write_batches
from longtail.stores.ownership import Owner
from longtail.stores.publication import Publication
from longtail.stores.settings import BaseStoreSettings, FilesSettings
from longtail.stores.slices import Slice, share_out
from longtail.stores.spreadsheets import safe_ids, safe_titles
from longtail.stores.store import Store, failure

_AUTHOR = "longtail files store"
_CONTENTS = "contents.json"
# The dash keeps this key apart from the names of lists.
_OWNER = "owned-by"
_VERSION = re.compile(r"version-(\d{8})-[0-9a-f]{16}")
# This also matches the names that `Location.create` gives to unfinished files.
_OUR_FILE = re.compile(r"(\w+/\.?part-\d{5,}-\d{5,}\.(csv|jsonl|parquet)|\.?contents\.json)(\.[0-9a-f]{32})?")
_TITLE_COLUMNS = {"item_id": "title", "neighbor_id": "neighbor_title"}
_BATCH_ROWS = 262_144


class FilesStore(Store):
    Settings: ClassVar[type[BaseStoreSettings]] = FilesSettings

    def __init__(self, name: str, settings: FilesSettings) -> None:
        self._name = name
        self._settings = settings
        self._root = Location.parse(settings.path)
        self._pointer = self._root / "current.json"

    @property
    def address(self) -> str:
        return str(self._root)

    def live_run(self) -> str | None:
        with self._reporting():
            return self._live().get("run")

    def owner(self) -> Owner | None:
        with self._reporting():
            return Owner(**owner) if (owner := self._live().get(_OWNER)) else None

    def publish(self, cluster: Cluster, publication: Publication) -> None:
        """Publish, and keep the version that was live for readers who are halfway through it."""
        self._publish(cluster, publication, keep_previous=True)

    def forget(self, cluster: Cluster, publication: Publication) -> None:
        self._publish(cluster, publication, keep_previous=False)

    def _publish(self, cluster: Cluster, publication: Publication, keep_previous: bool) -> None:
        with self._reporting():
            previous = self._live().get("version")
            number = max((int(name.split("-")[1]) for name in self._versions()), default=0) + 1
            version = f"version-{number:08d}-{uuid.uuid4().hex[:16]}"
            contents = {
                "written_by": _AUTHOR,
                _OWNER: asdict(publication.owner),
                "run": publication.run,
                "version": version,
                "format": self._settings.format,
            }
            publication.refuse_names(self._name, contents)
            shares = share_out(publication, cluster.slots)
            try:
                task = partial(self._write_share, version, publication.run, publication.titles)
                written = sorted(chain(*cluster.map(f"publishing to {self._name}", task, enumerate(shares))))
            except Exception:
                with suppress(OSError):
                    self._remove(version)
                raise
            files = {
                output.name: [path for path in written if path.split("/")[1] == output.name]
                for output in publication.outputs
            }
            (self._root / version / _CONTENTS).write_json(contents | files)
            if self._point_at_newest() != version:
                self._remove(version)
                raise failure(self._name, "a later publish took over, so this one was dropped")
            self._went_live(cluster, publication, self._root / version)
            for old in self._versions():
                if old < version and not (keep_previous and old == previous):
                    self._remove(old)

    def _labelled(self, batch: pa.RecordBatch, run: str) -> pa.RecordBatch:
        """Return the batch as it is to be written. A subclass may add the run's name."""
        return batch

    def _went_live(self, cluster: Cluster, publication: Publication, version: Location) -> None:
        """Let a subclass act after the switch, while the earlier versions are still there."""

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise failure(self._name, error) from None

    def _live(self) -> dict[str, Any]:
        if not self._pointer.exists():
            return {}
        with suppress(ValueError):
            contents = self._pointer.read_json()
            if isinstance(contents, dict) and contents.get("written_by") == _AUTHOR:
                return contents
        raise InputError(
            f"store {self._name}: {self._pointer} exists and this store did not write it; choose another path"
        )

    def _versions(self) -> list[str]:
        return [child.name for child in self._root.children() if _VERSION.fullmatch(child.name)]

    def _point_at_newest(self) -> str:
        """Make the newest finished version live, and return it.

        This looks again after writing, in case it has just overwritten a later publisher's pointer.
        """
        pointed = ""
        while True:
            finished = [name for name in self._versions() if (self._root / name / _CONTENTS).exists()]
            if (newest := max(finished, default=pointed)) == pointed:
                return pointed
            self._pointer.write_bytes((self._root / newest / _CONTENTS).read_bytes())
            pointed = newest

    def _remove(self, version: str) -> None:
        """Delete our files of this version, and its folder unless someone else has put a file there."""
        top = self._root / version
        (top / _CONTENTS).delete()
        files = top.files(recursive=True)
        ours = [file for file in files if _OUR_FILE.fullmatch(file.path.removeprefix(f"{top.path}/"))]
        try:
            for place in [top] if len(ours) == len(files) else ours:
                place.delete()
        except OSError as error:
            # A publisher that was overtaken is still writing here, and will remove its own version.
            if error.errno != errno.ENOTEMPTY:
                raise

    def _write_share(
        self, version: str, run: str, catalogue: Location, numbered: tuple[int, list[Slice]]
    ) -> list[str]:
        """Write a file for each slice that has rows, and return their paths within the store."""
        number, share = numbered
        items = catalogue.read_table(["item_id", "title"])
        ids, titles = (column.cast(pa.string()).combine_chunks() for column in items.columns)
        titles = safe_titles(titles, self._settings)

        def for_export(batch: pa.RecordBatch) -> pa.RecordBatch:
            columns = {
                name: safe_ids(column, name, self._settings) if pa.types.is_string(column.type) else column
                for name, column in zip(batch.column_names, batch.columns, strict=True)
            }
            for name, title in _TITLE_COLUMNS.items():
                if name in columns and title not in columns:
                    columns[title] = titles.take(pc.index_in(batch[name], ids))
            return self._labelled(pa.record_batch(columns), run)

        paths = []
        for position, piece in enumerate(share):
            batches = map(for_export, piece.batches(_BATCH_ROWS))
            if (first := next(batches, None)) is not None:
                name = f"part-{number:05d}-{position:05d}.{self._settings.format}"
                paths.append(f"{version}/{piece.output.name}/{name}")
                with self._reporting(), (self._root / paths[-1]).create() as file:
                    write_batches(chain([first], batches), file, self._settings)
        return paths
