import os
import re
import subprocess
import sys
from pathlib import Path

from tests.pipeline.shop import QUICK, LakeReader


def test_a_run_on_spark_is_quiet_and_gives_the_same_lists(shop):
    flags = (
        f"{QUICK} --set serve.model=ials --set spark.master=local[1] --set spark.conf.spark.my.key=hunter2"
    )
    command = [
        Path(sys.executable).with_name("longtail"),
        "run",
        "ratings.csv",
        "--out",
        "spark",
        *flags.split(),
    ]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"TMPDIR": str(shop.folder)}
    )
    assert done.returncode == 0, done.stderr
    ours = r"\S+Z (\w+: (done in|made anew,) .*|  [A-Z].* \d+/\d+)"
    assert [line for line in done.stderr.splitlines() if not re.fullmatch(ours, line)] == []
    assert done.stdout.startswith("Run ")
    assert not [file for file in shop.folder.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()]
    shop.run(flags)
    assert LakeReader(shop.folder / "spark").lists() == shop.lake.lists()
