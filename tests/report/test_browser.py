"""The report as a browser shows it, for ids and titles that look like markup."""

from pathlib import Path

import pyarrow as pa
import pytest
from scipy.stats import t

from longtail.outputs.lookup import Lookup
from longtail.starter.example import example_tables
from tests.report.lakes import run_on

MARKUP = "<script>window.ran=1</script><img src=x onerror=window.ran=1>$x$ $\\oops{$ {{7*7}} \"'&amp;"


def marked(table, column):
    values = [f"{value}{MARKUP}" for value in table[column].to_pylist()]
    return table.set_column(table.column_names.index(column), column, pa.array(values))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("markup")
    ratings, items = example_tables(users=80)
    ratings = marked(marked(ratings, "user_id"), "item_id")
    items = marked(marked(items, "item_id"), "title")
    run_on(folder, ratings.slice(0, 2000), "train.models=popular", items=items)
    return run_on(folder, ratings, "split.method=time", "split.share=0.3", items=items, day=2, force=True)


@pytest.fixture(scope="module")
def visit(browser, run):
    # With its policy ignored, the page is only as safe as its escaping.
    page, requests = browser.new_page(bypass_csp=True, offline=True), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(f"file://{run.folder}/report.html")
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    return page, requests


@pytest.fixture
def page(visit):
    return visit[0]


def rows(page, selector):
    """The text of each row's cells."""
    return page.locator(selector).evaluate_all(
        "rows => rows.map(row => [...row.children].map(cell => cell.innerText.trim()))"
    )


def with_interval(estimate, form=".4f"):
    margin = t.ppf(0.975, estimate["count"] - 1) * estimate["error"] if estimate["error"] else None
    return f"{estimate['mean']:{form}}" + (f" ± {margin:.4f}" if margin else "")


def test_no_script_runs_and_no_request_leaves(visit, run):
    page, requests = visit
    assert MARKUP in page.inner_text("#samples")
    assert page.evaluate("window.ran") is None
    assert page.locator("script, img, link, iframe").count() == 0
    assert requests == [f"file://{run.folder}/report.html"]


def test_the_policy_stops_a_script_that_got_in(browser, run, tmp_path):
    text = (
        (run.folder / "report.html").read_bytes().replace(b"<main>", b"<main><script>window.ran=1</script>")
    )
    (tmp_path / "changed.html").write_bytes(text)
    page = browser.new_page(offline=True)
    page.goto((tmp_path / "changed.html").as_uri())
    assert page.locator("script").count() == 1
    assert page.evaluate("window.ran") is None


def stored_json(run, name):
    return (run.folder / f"{name}.json").read_json()


def test_headline_figures_and_checks_are_the_stored_ones(page, run):
    manifest, evaluation = stored_json(run, "manifest"), stored_json(run, "steps/evaluate")
    served, plain = evaluation["test"][manifest["served"]], evaluation["plain_rule"]["metrics"]
    shown = dict(
        page.locator(".tiles b").evaluate_all("all => all.map(b => [b.dataset.figure, b.innerText])")
    )
    assert shown == {
        "lead": f"{served['ndcg@10'] / plain['ndcg@10'] - 1:+.0%}",
        "hits": f"{served['hit_rate@10']:.1%}",
        "users": "80",
        "ratings": f"{manifest['counts']['ratings']:,}",
        "items": f"{manifest['counts']['items']:,}",
    }
    assert sorted(row for row in rows(page, "#gate li") if len(row) == 3) == sorted(
        [check.status, check.name.replace(f"{Path(run.folder.path).parents[2]}/", ""), check.figures]
        for check in run.decision.checks
    )


def test_the_heads_share_is_that_of_the_input(page):
    ratings, items = example_tables(users=80)
    counts = sorted(ratings["item_id"].value_counts().field("counts").to_pylist(), reverse=True)
    assert page.inner_text("[data-figure=head]") == f"{sum(counts[: len(items) // 5]) / len(ratings):.1%}"


@pytest.mark.parametrize("split", ["test", "validation"])
def test_every_stored_metric_is_shown(page, run, split):
    models = rows(page, f"#{split}-metrics thead tr")[0][1:]
    selector = f"#{split}-metrics [data-metric]"
    keys = page.locator(selector).evaluate_all("rows => rows.map(row => row.dataset.metric)")
    shown = {
        (model, key): cell
        for key, row in zip(keys, rows(page, selector), strict=True)
        for model, cell in zip(models, row[1:], strict=True)
        if cell != "\N{EN DASH}"
    }
    stored = stored_json(run, "steps/evaluate")[split]
    assert shown == {(model, key): f"{value:.4f}" for model in stored for key, value in stored[model].items()}
    assert {"cold_user_ndcg@10", "cold_item_rmse"} <= set(keys)


def test_intervals_are_the_stored_ones(page, run):
    evaluation, served = stored_json(run, "steps/evaluate"), stored_json(run, "manifest")["served"]
    details = evaluation["details"] | {"plain": evaluation["plain_rule"]["details"]}
    assert {row[0].split()[0]: row[1:3] for row in rows(page, "#standings tbody tr")} == {
        name: [
            with_interval(one["ndcg"]),
            with_interval(one["lead_over_plain_rule"], "+.4f") if name != "plain" else "",
        ]
        for name, one in details.items()
    }
    for key in ("ndcg_by_user_activity", "recall_by_item_popularity"):
        assert [row[1:] for row in rows(page, f"#{key} tbody tr")] == [
            [f"{own['count']:,}", with_interval(own), with_interval(plain)]
            for own, plain in zip(details[served][key], details["plain"][key], strict=True)
        ]


def test_weights_and_timings_are_the_stored_ones(page, run):
    weights = stored_json(run, "steps/train")["models"]["blend"]["weights"]
    assert rows(page, "#weights tr") == [[name, f"{value:+.3f}", ""] for name, value in weights.items()]
    assert rows(page, "#steps tr") == [
        [name, f"{s:.2f} s", ""] for name, s in stored_json(run, "manifest")["timings"].items()
    ]


def test_sample_users_show_history_list_and_reasons_by_title(page, run):
    lookup = Lookup(run)

    def titles(ids):
        return [title if len(title) <= 120 else title[:119] + "…" for title in map(lookup.title, ids)]

    for user, card in zip(lookup.sample_users(3), page.locator("#samples .user").all(), strict=True):
        assert card.locator("summary bdi").inner_text() == user
        history, listed = lookup.history(user, 10), lookup.recommendations(user)
        assert card.locator(".history bdi").all_inner_texts() == titles(row["item_id"] for row in history)
        assert any(row["because"] for row in listed)
        assert card.locator(".list tbody bdi").all_inner_texts() == titles(
            item for row in listed for item in (row["item_id"], *row["because"][:1])
        )


@pytest.mark.parametrize("width", [340, 768, 1280])
def test_everything_fits_the_screen(page, width):
    page.set_viewport_size({"width": width, "height": 720})
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator("svg").count() == 11
    cut_off = page.locator("svg text").evaluate_all(
        """labels => labels.filter(label => {
            const inner = label.getBoundingClientRect(), outer = label.closest('svg').getBoundingClientRect();
            return inner.left < outer.left || inner.right > outer.right || inner.bottom > outer.bottom;
        }).map(label => label.textContent)"""
    )
    assert cut_off == []
