import re

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from longtail.lake.runs import Lake
from longtail.outputs.lookup import Lookup
from longtail.pipeline.context import Command
from longtail.pipeline.forget import forget
from longtail.starter.example import example_tables
from tests.report.lakes import report_of, run_on

ONLY_POPULAR = "train.models=popular"


def pairs(users, items, **columns):
    return pa.table({"user_id": list(users), "item_id": list(items), **columns})


def trend_of(run):
    return re.findall(r'"row">(2025[^<]*)</th>\s*<td class="text"><span class="badge (\w+)', report_of(run))


@pytest.mark.parametrize(
    ("ratings", "settings", "phrases"),
    [
        (
            pairs("a", "x", rating=[4]),
            [],
            ["no user has a held-out item", "The list is empty", "The defaults"],
        ),
        (pairs("aaaaa", "vwxyz", rating=[1, 2, 3, 4, 5]), [ONLY_POPULAR], ["by 1 user", "The list is empty"]),
        (pairs("abcde", "xxxxx", rating=[1, 2, 3, 4, 5]), [ONLY_POPULAR], ["1 of 1 item,", "only model"]),
        (pairs("aabbc", "xyyzx"), [ONLY_POPULAR], ["Interaction distribution", "used most"]),
        (
            pairs("aabbc", "xyyzx", plays=[1, 20, 300, 4, 5_000_000]),
            ["input.feedback=implicit", "train.models=ials", "serve.model=ials", "gate.enabled=false"],
            ["5,000,000", "serve.model</code> asks", "only the scores were checked"],
        ),
    ],
    ids=["one rating", "one user", "one item", "bare pairs", "counts"],
)
def test_a_degenerate_run_has_a_report(tmp_path, ratings, settings, phrases):
    text = report_of(run_on(tmp_path, ratings, *settings))
    assert [phrase for phrase in ["Passed the gate", *phrases] if phrase not in text] == []
    assert not re.search(r"\b(nan|inf|None)\b", text)
    assert str(tmp_path) not in text


def test_the_gates_decisions_and_trend_before_and_after_users_are_erased(tmp_path):
    ratings, _ = example_tables(users=40)
    ids = pc.binary_join_element_wise("person", ratings["user_id"].cast(pa.string()), "id", "-")
    ratings, lake = ratings.set_column(0, "user_id", ids), Lake.at(str(tmp_path / "lake"))
    settings = ONLY_POPULAR, "lists.mail.n=3", "lists.fans.kind=audience", "lists.fans.n=40"
    first = run_on(tmp_path, ratings, *settings)
    run_on(tmp_path, ratings, *settings, day=2, step="ingest")
    held = run_on(tmp_path, ratings.slice(0, 60), *settings, day=3)
    forced = run_on(tmp_path, ratings.slice(0, 61), *settings, day=4, force=True)
    assert "Passed the gate, with some parts held back" in report_of(held)
    assert "Forced through the gate" in report_of(forced)

    gone = {*Lookup(first).sample_users(3), *Lookup(forced).sample_users(100)}
    assert all(any(user in report_of(run) for user in gone) for run in (first, held, forced))
    forget(Command(str(lake.root)), pa.array(gone))
    assert not any(user in report_of(run) for user in gone for run in (first, held, forced))
    assert len(set(re.findall(r"person-\d+-id", report_of(first)))) == 3
    assert f"{len(gone)} users were erased" in report_of(first)
    assert "No user is left" in report_of(forced)
    assert trend_of(first) == [("2025-03-01", "passed")]
    assert trend_of(forced) == [("2025-03-04", "forced"), ("2025-03-03", "passed"), ("2025-03-01", "passed")]


def test_an_item_that_the_run_does_not_know_is_shown_by_its_id(tmp_path):
    """A list that kept its last good rows may hold one."""
    assert Lookup(run_on(tmp_path, pairs("aabbc", "xyyzx"), ONLY_POPULAR)).title("gone") == "gone"
