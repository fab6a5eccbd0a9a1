import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "shop.md"


def test_the_walk_through_runs_and_shows_what_it_says(shop):
    shop.draw_reports()
    commands = re.findall(r"^longtail (.*)", PAGE.read_text(), re.MULTILINE)
    printed = {command: shop(command, out=None).out for command in commands}
    shown = {found[1]: out for c, out in printed.items() if (found := re.match(r"show .* --list (\w+)", c))}
    assert [len(shown[name].splitlines()) for name in ("sale", "goes_with", "teapot_fans")] == [5, 5, 7]
    rows = [out for command, out in printed.items() if command.startswith("show user C2 ")]
    on_page = [line.split()[1] for out in rows for line in out.splitlines()[1:]]
    assert len(on_page) == len(set(on_page)) > 10
    assert next(out for command, out in printed.items() if command.startswith("explain")).startswith(
        re.search(r"```text\n(.*)", PAGE.read_text())[1]
    )
    companions = {line.split(None, 2)[2].split("  ")[0] for line in shown["goes_with"].splitlines()[2:]}
    assert companions == {"Rose Saucer", "Rose Teapot", "Rose Cake Stand"}
    assert {"Kitchen", "Garden"} <= set(printed["show list trending --out lake"].split())
    report = (shop.lake.path / "runs/2024-03-14/report.html").read_text()
    assert "Did the lists work?" in report and "What sale caused" in report
    assert (
        re.search(r"```toml\n(.*?)```", PAGE.read_text(), re.DOTALL)[1] in Path("shop/shop.toml").read_text()
    )
    assert shop.lake.json("steps/train.json")["reused_from"] == "2024-03-14"
