"""Longtail as a user meets it: through its command line and its lake."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd


def _longtail(*arguments: str | Path, settings: Sequence[str]) -> str:
    command = [Path(sys.executable).with_name("longtail"), *arguments]
    command += [word for setting in settings for word in ("--set", setting)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def compare(train: Path, test: Path, models: Sequence[str], settings: Sequence[str] = ()) -> dict[str, Any]:
    """Each model's metrics. A setting is `KEY=VALUE`."""
    arguments = ("compare", train, "--test", test, "--models", ",".join(models), "--json")
    return json.loads(_longtail(*arguments, settings=settings))["models"]


def served_lists(ratings: Path, items: Path, settings: Sequence[str] = ()) -> pd.DataFrame:
    """The user, item and rank that one run serves, for data with integer ids."""
    with tempfile.TemporaryDirectory() as folder:
        lake = Path(folder) / "lake"
        _longtail("run", ratings, "--items", items, "--out", lake, settings=settings)
        run = lake / json.loads((lake / "current.json").read_text())["path"]
        lists = pd.read_parquet(run / "recommendations", columns=["user_id", "item_id", "rank"])
    return lists.dropna().astype("int64").set_axis(["user", "item", "rank"], axis=1)
