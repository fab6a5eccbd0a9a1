"""Peers' results on disk, so that each is computed once and an interrupted benchmark resumes."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

OUT = Path(__file__).parent / "out"


def digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in files)).hexdigest()


class Entry:
    """One JSON value, filed under everything that it depends on."""

    def __init__(self, *key: Any) -> None:
        name = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:24]
        self.path = OUT / "cache" / f"{name}.json"

    def read(self) -> Any:
        return json.loads(self.path.read_text()) if self.path.exists() else None

    def write(self, value: Any) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_suffix(".partial")
        partial.write_text(json.dumps(value))
        partial.replace(self.path)
