"""The tables of a lake's live run, by name."""

from collections.abc import Iterator, Mapping

import pyarrow as pa

from longtail.api.types import Frame
from longtail.api.workspace import Workspace
from longtail.compute.frames import read_frame
from longtail.lake.runs import Run
from longtail.outputs.output import outputs_of


class Lists(Mapping[str, Frame]):
    """A table is read when it is asked for. A model that comes from no lake has none."""

    def __init__(self, workspace: Workspace, run: Run | None) -> None:
        self._workspace, self._run = workspace, run
        self._outputs = {output.name: output for output in outputs_of(run)} if run else {}

    def __getitem__(self, name: str) -> Frame:
        if not self._run or name not in self._outputs:
            known = ", ".join(self._outputs) or "only those of a lake, from longtail.load(LAKE)"
            raise KeyError(f"there is no list {name!r}; the lists are {known}")
        output = self._outputs[name]
        if self._workspace.spark:
            return read_frame(self._workspace.spark, output.folder(self._run))
        return pa.concat_tables(file.read_table() for file in output.files(self._run)).to_pandas()

    def __contains__(self, name: object) -> bool:
        return name in self._outputs

    def __iter__(self) -> Iterator[str]:
        return iter(self._outputs)

    def __len__(self) -> int:
        return len(self._outputs)

    def __repr__(self) -> str:
        return f"Lists({', '.join(self)})"
