import re

import pytest
from typer.testing import CliRunner

from longtail.cli import app
from longtail.cli.run import COMMANDS
from longtail.config import load_config
from longtail.shipped import SHIPPED


def test_init_writes_settings_a_job_per_step_and_the_dags(tmp_path):
    folder = tmp_path / "my shop"
    assert CliRunner().invoke(app, ["init", str(folder)]).exit_code == 0
    jobs = {f"jobs/{step}.py" for step in (*COMMANDS, "tune", "rollback", "promote", "withdraw")}
    written = {str(path.relative_to(folder)) for path in folder.rglob("*.*")}
    assert written == {"conf/laptop.toml", "conf/cluster.toml", "dags/longtail_dags.py", *jobs}
    assert all((folder / name).read_bytes() == (SHIPPED / name).read_bytes() for name in written)


def test_init_keeps_what_exists(tmp_path):
    (tmp_path / "conf").mkdir()
    (mine := tmp_path / "conf" / "laptop.toml").write_text("seed = 7")
    lines = CliRunner().invoke(app, ["init", str(tmp_path)]).stdout.splitlines()
    assert mine.read_text() == "seed = 7"
    assert [line for line in lines if not line.startswith("Wrote")] == [f"Kept {mine}"]


@pytest.mark.parametrize(("name", "n", "column"), [("laptop", 10, None), ("cluster", 20, "in_stock")])
def test_examples_load_as_they_are_and_with_every_line_switched_on(tmp_path, name, n, column):
    example = SHIPPED / "conf" / f"{name}.toml"
    assert load_config([str(example)]).serve.n == n
    (full := tmp_path / "full.toml").write_text(re.sub(r"(?m)^#(?=\S)", "", example.read_text()))
    config = load_config([str(full)])
    assert config.stores and config.rules.available_column == column
