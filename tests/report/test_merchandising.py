"""The top of the report, as a browser shows it after some nights of a shop."""

import json
from collections import Counter
from pathlib import Path

from tests.pipeline.moving_shop import day_name, write_log
from tests.pipeline.shop import QUICK
from tests.report.test_browser import rows

LISTS = """
lists.mail = { n = 3, control_share = 0.3 }
lists.hot = { kind = "trending", by = ["item.aisle"], n = 2 }
"""


def test_it_opens_with_what_worked_what_changed_and_real_lists(shop, browser):
    log, _ = write_log()
    Path("lists.toml").write_text(LISTS)
    flags, places = f"orders --items items.csv --conf lists.toml {QUICK}", []
    for day in (10, 11, 12):
        if day == 12:
            shop.draw_reports()
        shop(f"run {flags} --date {day_name(day)} --set lists.hot.half_life_days={3 + (day == 12)}")
        places.append(Counter(f"Thing {row['item_id']}" for row in shop.lake.rows("recommendations")))
    page = browser.new_page(offline=True)
    page.goto((shop.lake.live / "report.html").as_uri())
    sections = page.locator("section[id]").evaluate_all("all => all.map(section => section.id)")
    assert sections[:5] == ["outcomes", "changes", "places", "samples", "models"]

    nights = [json.loads(file.read_text()) for file in sorted((shop.lake.path / "outcomes").iterdir())]
    scores = [night["scores"]["recommendations"] for night in nights]
    gain = sum(score["ndcg"]["mean"] * score["ndcg"]["count"] for score in scores)
    lead = min(
        sum(rule["lead"]["mean"] * rule["lead"]["count"] for rule in rules)
        for rules in zip(*(score["plain_rules"] for score in scores), strict=True)
    )
    assert len(scores) == 2 and page.inner_text("[data-figure=lead]") == f"{lead / (gain - lead):+.0%}"
    assert page.inner_text("[data-figure=revenue]") == f"{sum(score['revenue'] for score in scores):,.0f}"
    assert f"of {log.revenue[log.day > 10].sum():,.0f};" in page.inner_text("#headline")
    assert [row[0] for row in rows(page, "#scores tbody tr")] == [
        "recommendations",
        "similar_items",
        "mail",
        "hot",
    ]
    assert [row[0] for row in rows(page, ".experiment tbody tr")] == [
        "users who came back",
        "events per user",
        "revenue per user",
    ]

    before, now = places[1:]
    most = sorted(now.items(), key=lambda row: (-row[1], row[0]))[:10]
    assert [(title, int(count)) for title, count, *_ in rows(page, "#most-placed tbody tr")] == most
    for table, extreme in (("risen", max), ("fallen", min)):
        title, old, new = rows(page, f"#{table} tbody tr")[0]
        assert (int(old), int(new)) == (before[title], now[title])
        assert int(new) - int(old) == extreme(now[item] - before[item] for item in before | now)
    assert rows(page, "#settings tbody tr") == [["lists.hot.half_life_days", "3.0", "4.0"]]

    assert page.locator(".user").first.locator(".list thead bdi").all_inner_texts() == [
        "recommendations",
        "mail",
    ]
    trending = page.locator("#other-lists table", has_text="hot: a0").locator("tbody bdi").all_inner_texts()
    assert trending == [
        f"Thing {row['item_id']}" for row in shop.lake.rows("lists/hot") if row["aisle"] == "a0"
    ]
    page.set_viewport_size({"width": 340, "height": 720})
    assert page.evaluate("document.documentElement.scrollWidth") == 340
