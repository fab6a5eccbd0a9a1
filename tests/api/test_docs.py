import re
from pathlib import Path

import pytest

from longtail.models.base import model_class
from longtail.models.registry import MODELS

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["python.md", "migrating.md"])
def test_the_examples_run_on_spark(page, spark_tasks, tmp_path, monkeypatch):
    """They hold their own assertions, and `getOrCreate` finds the suite's session."""
    assert spark_tasks.spark
    monkeypatch.chdir(tmp_path)
    code = "\n".join(
        re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)
    )
    assert "assert" in code
    exec(compile(code, page, "exec"), {})


@pytest.mark.parametrize("name", MODELS)
def test_the_manual_explains_every_model_and_setting(name):
    sections = (DOCS / "models.md").read_text().split("\n### ")[1:]
    (section,) = [text for text in sections if name in re.findall(r"\w+", text.partition("\n")[0])]
    assert [key for key in model_class(name).Settings.model_fields if f"`{key}`" not in section] == []
