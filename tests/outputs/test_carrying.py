from pathlib import Path

import pytest

from longtail.outputs import page
from tests.pipeline.shop import write_csv, write_items

FLAGS = (
    "--items items.csv --set rules.blocked=blocked.txt --set rules.exclusions=excluded.csv "
    "--set rules.available_column=available --set serve.n=3 --set serve.model=ials --force "
    """--set "lists.home.where=item.genres != 'Drama'" --set lists.home.n=2 --set lists.home.pin=i79 """
    "--set lists.home.distinct_from=recommendations"
)


@pytest.fixture
def ranked(monkeypatch):
    """The known users who are ranked."""
    places, fill_in = [], page._fill_in

    def noting(drafts, rows, batch):
        places.extend(batch.places[batch.places >= 0])
        fill_in(drafts, rows, batch)

    monkeypatch.setattr(page, "_fill_in", noting)
    return places


def rows_of(shop):
    rows = [*shop.lake.rows("recommendations"), *shop.lake.rows("lists/home")]
    return [row | {"score": pytest.approx(row["score"], abs=1e-5)} for row in rows]


def test_a_change_of_rules_ranks_only_whom_it_touches_and_gives_the_lists_of_a_full_ranking(
    shop, ranked, monkeypatch
):
    def night(blocked, sold_out, excluded):
        Path("blocked.txt").write_text("\n".join(["i70", *blocked]))
        write_csv("excluded.csv", [("u0", "i71"), *excluded], "user,item")
        write_items("items.csv", unavailable=sold_out)
        ranked.clear()
        shop.run(FLAGS)
        count, carried = len(ranked), rows_of(shop)
        with monkeypatch.context() as patch:
            patch.setattr("longtail.outputs.kinds.by_user.can_carry", lambda page: False)
            shop.run(FLAGS + " --set similarities.k=" + str(len(shop.lake.runs) + 3))
        assert carried == rows_of(shop)
        return count

    assert night([], [], []) == 60
    rows = rows_of(shop)
    blocked, sold_out, pair = rows[0]["item_id"], rows[1]["item_id"], (rows[9]["user_id"], rows[9]["item_id"])
    touched = {
        row["user_id"] for row in rows if row["item_id"] in (blocked, sold_out) or blocked in row["because"]
    }
    assert night([blocked], [sold_out], [pair]) == len(touched | {pair[0]}) < 40
    assert night([blocked], [sold_out], []) == 1
    assert night([blocked], [], []) == 60
    assert night([], [], []) == 60


def test_lists_that_lost_rows_to_a_withdrawal_are_not_carried_over(shop):
    Path("blocked.txt").write_text("i70")
    shop.run("--set rules.blocked=blocked.txt")
    Path("blocked.txt").write_text(f"i70\n{shop.lake.lists()['u0'][0]}")
    shop("withdraw")
    assert len(shop.lake.lists()["u0"]) == 9
    shop.run("--set rules.blocked=blocked.txt")
    assert len(shop.lake.lists()["u0"]) == 10


def test_an_empty_list_and_lists_without_reasons_are_carried_over_in_every_block(shop, ranked):
    flags = "--set lists.none.where=false --set serve.reasons=0 --set engine.blocks=3 --force"
    shop.run(flags)
    before = shop.lake.rows("recommendations")
    Path("blocked.txt").write_text("unknown")
    ranked.clear()
    shop.run(f"{flags} --set rules.blocked=blocked.txt")
    assert len(shop.lake.runs) == 2 and not ranked
    assert shop.lake.rows("recommendations") == before and not shop.lake.rows("lists/none")
