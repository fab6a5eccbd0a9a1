"""The command that replays past nights."""

from __future__ import annotations

import json
import tempfile
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from longtail.cli.options import Conf, Items, RequiredRatings, Scratch, Set, Users, Verbose
from longtail.cli.text import print_table, printable

if TYPE_CHECKING:
    from longtail.evaluation.backtest import Backtest, Replayed
    from longtail.evaluation.estimates import Interval

app = typer.Typer()
_BAR_WIDTH = 40


@app.command()
def backtest(
    ratings: RequiredRatings,
    nights: Annotated[int, typer.Option(min=1, max=1000, help="How many nights to replay.")] = 14,
    against: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE_OR_KEY=VALUE", help="Also replay with this change, and compare the two."),
    ] = None,
    items: Items = None,
    users: Users = None,
    conf: Conf = None,
    assignments: Set = None,
    day: Annotated[
        datetime | None,
        typer.Option("--date", formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="The last day to score."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every night.")] = False,
    report: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also write an HTML page, with a chart for each list.")
    ] = None,
    scratch: Scratch = None,
    verbose: Verbose = False,
) -> None:
    """Replay the last nights, and score their lists against what people did next. No lake is touched."""
    from longtail.compute import session
    from longtail.config import load_config
    from longtail.lake.location import Location
    from longtail.pipeline.backtest import backtest
    from longtail.pipeline.without_lake import Sources

    config, other = load_config(conf or [], assignments or []), None
    for change in against or ():
        is_file = "=" not in change or change.endswith(".toml")
        base = (other or config).model_dump(mode="json")
        other = load_config([change], base=base) if is_file else load_config([], [change], base)
    cluster, place = session.spark_cluster(config.spark), Location.parse(scratch or tempfile.gettempdir())
    last_day = day.date() if day else None
    result = backtest(cluster, Sources(ratings, items, users), nights, last_day, place, config, other)
    if as_json:
        print(json.dumps(result.as_record(), indent=1))
    else:
        _print(result, ", ".join(against or ()))
    if report:
        from longtail.report.page import backtest_page

        Location.parse(report).write_bytes(backtest_page(result, ", ".join(against or ())).encode())


def _print(result: Backtest, against: str) -> None:
    days = result.days
    print(f"Each night's lists against the next day, from {days[0]} to {days[-1]}, with 95% intervals:\n")
    _print_scores(result.own)
    _print_chart(result.own)
    if result.other:
        print(f"\nWith {printable(against)}:\n")
        _print_scores(result.other)
        print("\nWhat that changes, user by user:\n")
        priced = {name for name, score in result.own.scores.items() if score.possible_revenue}
        rows = [
            [name, *_judged(change.ndcg, 4), *(_judged(change.revenue, 0) if name in priced else ("", ""))]
            for name, change in result.changes.items()
        ]
        print_table(["list", f"ndcg@{result.own.k}", "", "revenue" * bool(priced), ""], rows)


def _print_scores(replayed: Replayed) -> None:
    from longtail.evaluation.estimates import Interval

    scores, rows = replayed.scores, []
    has_money = any(score.possible_revenue for score in scores.values())
    for name, score in scores.items():
        row = [name, f"{score.ndcg.count:,}", _with_margin(Interval.of(score.ndcg), 4, sign="")]
        plain = score.plain if score.ndcg.count else None
        row += [f"{score.ndcg_of(plain):.4f}", *_judged(Interval.of(plain.lead), 4)] if plain else [""] * 3
        rows.append(row + [f"{score.revenue:,.0f}", f"{plain.revenue:,.0f}" if plain else ""] * has_money)
    header = ["list", "cases", f"ndcg@{replayed.k}", "plain rule", "lead", ""]
    print_table(header + ["revenue on list", "on plain rule"] * has_money, rows)
    for trouble in replayed.troubles:
        print(printable(trouble))


def _print_chart(replayed: Replayed) -> None:
    name, overall = next(iter(replayed.scores.items()))
    if not (plain := overall.plain):
        return
    days = {day: (own.ndcg.mean, own.ndcg_of(plain)) for day, own in replayed.by_day(name).items()}
    step = (max(map(max, days.values())) or 1) / _BAR_WIDTH
    print(f"\n{name} by day; | is the plain rule, with a half-life of {plain.half_life_days:g} days:\n")
    for day, (own, rule) in days.items():
        bar, mark = ("#" * round(own / step)).ljust(_BAR_WIDTH + 1), round(rule / step)
        print(f"{day}  {own:.3f}  {bar[:mark]}|{bar[mark + 1 :]}".rstrip())


def _with_margin(interval: Interval, digits: int, sign: str = "+") -> str:
    margin = f" ± {interval.margin:,.{digits}f}" if interval.margin else ""
    return f"{interval.mean:{sign},.{digits}f}{margin}" if interval.count else ""


def _judged(difference: Interval, digits: int) -> tuple[str, str]:
    return _with_margin(difference, digits), difference.finding
