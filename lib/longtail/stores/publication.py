"""A publication is what a store is given to serve: the files of one run, checked against its manifest."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import pyarrow as pa

from longtail.errors import InputError, LongtailError
from longtail.lake.location import Location
from longtail.lake.runs import Run
from longtail.outputs.output import Output, outputs_of, recorded_rows
from longtail.stores.ownership import Owner


@dataclass(frozen=True)
class Publication:
    """The rows of a list are together, in rank order, within one file."""

    run: str
    owner: Owner
    files: Mapping[Output, tuple[Location, ...]]
    """The Parquet files of each output."""
    titles: Location
    """A Parquet file with the columns `item_id` and `title`."""

    @classmethod
    def of(cls, run: Run, owner: Owner) -> Publication:
        check_complete(run)
        files = {output: tuple(output.files(run)) for output in outputs_of(run)}
        return cls(run.name, owner, files, run.titles)

    @property
    def outputs(self) -> list[Output]:
        return list(self.files)

    def refuse_names(self, store: str, reserved: Collection[str]) -> None:
        """Raise if an output has a name that the store uses for something else."""
        for output in self.files:
            if output.name in reserved:
                raise InputError(f"store {store} uses the name {output.name} itself; rename that list")


def check_complete(run: Run) -> None:
    """Raise unless the run's files hold the rows that its manifest records. Call it before any switch."""
    faults = [fault for output in outputs_of(run) if (fault := _fault_of(run, output))]
    if not run.titles.exists():
        faults.append(f"{run.titles.name} is missing")
    if faults:
        raise LongtailError(
            f"run {run.name} is damaged, so nothing was switched to it: {'; '.join(faults)}. "
            f"Restore {run.folder} from a backup, or use another run"
        )


def _fault_of(run: Run, output: Output) -> str | None:
    try:
        rows = output.count_rows(run)
    except pa.ArrowInvalid:
        return f"a file in {output.path} is not whole Parquet"
    if (recorded := recorded_rows(run).get(output.name)) is None:
        return None if output.files(run) else f"{output.path} has no file"
    if rows != recorded:
        return f"{output.path} holds {rows:,} rows and the manifest records {recorded:,}"
    return None
