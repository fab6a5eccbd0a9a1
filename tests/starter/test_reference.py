from pathlib import Path

from longtail.starter.reference import settings_page


def test_the_manual_is_current():
    page = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()
    assert page == settings_page() + "\n", "run: longtail settings > docs/configuration.md"


def test_every_setting_is_explained():
    rows = [line for line in settings_page().splitlines() if line.startswith("| `")]
    assert "| `n` | `10` | at least 1, at most 1,000 | Items per user. |" in rows
    assert [row for row in rows if row.endswith("|  |")] == []
