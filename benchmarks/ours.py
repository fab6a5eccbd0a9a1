"""Longtail's side of the accuracy and quality tables."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from longtail.compute.session import spark_cluster
from longtail.config import load_config
from longtail.lake.location import Location
from longtail.pipeline.compare import compare as compare_step
from longtail.pipeline.without_lake import Sources


def compare(train: Path, test: Path, models: Sequence[str], settings: Sequence[str] = ()) -> dict[str, Any]:
    """What `longtail compare --test` prints, on one Spark session for all calls. A setting is `KEY=VALUE`."""
    # Mostly errors alone are wanted, so just one user's list is made unless a setting asks for more.
    config = load_config(assignments=["evaluation.max_users=1", *settings])
    scratch = Location.parse(tempfile.gettempdir())
    sources = Sources([str(train)], test=str(test))
    return compare_step(spark_cluster(config.spark), config, sources, models, None, scratch)


def served_lists(ratings: Path, items: Path | None, settings: Sequence[str] = ()) -> pd.DataFrame:
    """Return the user, item and rank that one run serves. Ids are text."""
    with tempfile.TemporaryDirectory() as folder:
        lake = Path(folder) / "lake"
        command = [
            Path(sys.executable).with_name("longtail"),
            "run",
            ratings,
            *(["--items", items] if items else []),
            "--out",
            lake,
        ]
        subprocess.run(
            [*command, *(f"--set={setting}" for setting in settings)], check=True, stdout=sys.stderr
        )
        return live_lists(lake)


def live_run(lake: Path) -> Path:
    return lake / json.loads((lake / "current.json").read_text())["path"]


def live_lists(lake: Path) -> pd.DataFrame:
    lists = pd.read_parquet(live_run(lake) / "recommendations", columns=["user_id", "item_id", "rank"])
    return lists.dropna().astype({"rank": int}).set_axis(["user", "item", "rank"], axis=1)
