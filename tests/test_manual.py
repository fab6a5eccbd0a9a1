"""The manual's links lead somewhere, its examples hold, and the commands of its short path run in order."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.pipeline.shop import read_rows

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
HISTORY = (ROOT / "docs" / "history.md").read_text()


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.S | re.M)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    """GitHub makes these of the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_has_its_file_and_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def follow(shop, page):
    """Run the page's commands, each with the exit code that its comment gives, and return their output."""
    printed = []
    for line in "".join(blocks(page, "sh")).splitlines():
        command, _, code = line.partition("# exits")
        if not command.startswith("longtail "):
            subprocess.run(command, shell=True, check=True)
            continue
        quick = " --set train.models=ials" if command.startswith("longtail run shop") else ""
        printed.append(shop(command.removeprefix("longtail ") + quick, int(code or 0), out=None).out)
    return "".join(printed)


def test_a_first_run_prints_what_the_page_shows(shop):
    printed = follow(shop, "first-run.md")
    shown = set("".join(blocks("first-run.md", "text")).splitlines()) - {"..."}
    assert shown - set(printed.splitlines()) == set()
    assert re.search(r"^recommendations .* better", printed, re.M)


def test_going_to_production_ends_with_a_sound_lake(shop):
    (conf,) = blocks("production.md", "toml")
    Path("nightly.toml").write_text(conf)
    printed = follow(shop, "production.md")
    assert re.search(r"delivery 15 .* copied_rows", printed)
    lists = shop.lake.lists()
    assert "C2" not in lists and max(map(len, lists.values())) == 10
    assert not {"P101", "P102"} & {item for items in lists.values() for item in items}
    assert "Nothing needs a person" in shop("status").out


@pytest.mark.parametrize(
    "diagram", re.findall(r"^monday\.csv.*?\n(.*?)^```", HISTORY, re.S | re.M), ids=["expired", "deleted"]
)
def test_two_files_leave_the_history_that_is_drawn(shop, diagram):
    monday, tuesday, history = (
        [cells for line in diagram.splitlines() if (cells := line[start : start + 15].split())]
        for start in (0, 19, 38)
    )
    for name, rows in (("monday.csv", monday), ("tuesday.csv", tuesday)):
        lines = [f"{user},{item},2024-03-04 {time}\n" for user, item, time in rows]
        Path(name).write_text("user,item,time\n" + "".join(lines))
        shop(f"ingest {name}")
    stored = read_rows(shop.lake.path / "ratings")
    assert sorted([row["user_id"], row["item_id"]] for row in stored) == [row[:2] for row in history]
    assert {row["rating"] for row in stored} == {1}
