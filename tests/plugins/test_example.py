"""The manual's example, built and installed as a package of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.pipeline.shop import LakeReader, ratings, write_csv

MANUAL = Path(__file__).parents[2] / "docs" / "plugins.md"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    for name, text in re.findall(
        r"^```\w+\n# (\S+)\n(.*?)^```", MANUAL.read_text(), re.DOTALL | re.MULTILINE
    ):
        (folder / name).write_text(text)
    (wheel,) = WheelBuilder(str(folder)).build(directory=str(folder / "dist"), versions=["standard"])
    # A pure wheel is installed by unpacking it.
    subprocess.run([sys.executable, "-m", "zipfile", "-e", wheel, folder / "site"], check=True)
    (folder / "together.py").unlink()
    write_csv(folder / "ratings.csv", ratings())
    return folder


def run(project, *flags):
    paths = os.pathsep.join(filter(None, [str(project / "site"), os.environ.get("PYTHONPATH")]))
    command = [Path(sys.executable).with_name("longtail"), "run", "ratings.csv", "--out", "lake", *flags]
    return subprocess.run(
        command, cwd=project, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True
    )


@pytest.mark.usefixtures("spark_tasks")
def test_the_example_joins_the_blend_and_is_served_on_spark(project):
    done = run(project, "--conf=longtail.toml", "--set=train.models=together")
    assert done.returncode == 0, done.stderr
    lake = LakeReader(project / "lake")
    assert {row["source"] for row in lake.rows("recommendations")} == {"blend"}
    blend = lake.json("steps/train.json")["models"]["blend"]
    assert blend["ranker"] == "least_squares" and blend["weights"]["together"] != 0
    metrics = lake.json("metrics.json")["models"]
    assert metrics["together"]["ndcg@10"] > metrics["popular"]["ndcg@10"]
    assert 0 < metrics["together"]["first_hit@10"] <= metrics["together"]["mrr@10"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("models.together.min_users=0", "models.together.min_users: Input should be greater"),
        ("models.together.min_user=2", "did you mean models.together.min_users?"),
        ("models.blend.generators=togther", "models.blend.generators: there is no 'togther'"),
        ("models.blend.ranker=squares", "expected some of auto, linear, network, least_squares"),
    ],
)
def test_its_settings_are_validated(project, setting, message):
    done = run(project, f"--set={setting}")
    assert done.returncode and message in done.stderr and "Traceback" not in done.stderr
