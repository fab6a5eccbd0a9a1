import re
from pathlib import Path

from longtail.checks.registry import CHECKS, GateSettings, judge
from longtail.checks.subjects import MadeList, RuleFile
from longtail.lake.results import OutputSize


def test_the_manual_names_every_check_with_its_limits():
    rows = re.findall(r"^\| `.*", (Path(__file__).parents[2] / "docs" / "checks.md").read_text(), re.M)
    for check in CHECKS:
        (row,) = (row for row in rows if f"`{check.id}`" in row.split("|")[1])
        assert all(f"`{limit.name}`" in row for limit in check.limits), check.id


def test_a_failure_names_its_limit_which_is_a_setting():
    shrunk = RuleFile("items file", entries=60, last_entries=100)
    assert not any(finding.failed for finding in judge(shrunk, GateSettings()))
    (finding,) = judge(shrunk, GateSettings(min_items=0.8))
    assert finding.failed and finding.line.endswith(
        "against 100 in the last good file (gate.min_items = 0.8)"
    )


def test_with_the_gate_off_only_errors_fail():
    nothing, before = OutputSize(lists=0, places=0, items=0), OutputSize(lists=50, places=500, items=80)
    off = GateSettings(enabled=False)
    assert not any(finding.failed for finding in judge(MadeList("home", nothing, None, before), off))
    assert any(finding.failed for finding in judge(MadeList("home", nothing, "no such column", before), off))
