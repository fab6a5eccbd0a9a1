"""The report's charts. They hold numbers and our own names, never an id or a title."""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator, NullLocator

from longtail.evaluation.estimates import Interval
from longtail.evaluation.outcomes import ListScore
from longtail.lake.results import Band
from longtail.report.canvas import ACCENT, AMBER, GREY, PALE, RED, chart
from longtail.report.scores import Standing
from longtail.report.trend import Night

_CURVE_POINTS = 120


def short(number: float, digits: int = 3) -> str:
    """12,345 as 12.3k."""
    rounded = float(f"{number:.{digits}g}")
    for size, unit in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(rounded) >= size:
            return f"{rounded / size:g}{unit}"
    return f"{rounded:g}"


def _numbered(axis: Axis, whole: bool = False) -> None:
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1 if whole else 2))
    axis.set_major_formatter(lambda number, _: short(number, 4))


def _whiskers(intervals: Sequence[Interval]) -> tuple[np.ndarray, np.ndarray]:
    """Means, and the distances down and up to the ends of their intervals, within 0 and 1."""
    means = np.array([one.mean if one.count else np.nan for one in intervals]).clip(0, 1)
    margins = np.array([one.margin or 0 for one in intervals])
    return means, np.minimum(margins, [means, 1 - means])


@chart
def long_tail(axes: Axes, counts: np.ndarray, head: int) -> None:
    """`counts` falls. Of a large catalogue some ranks are drawn, most densely where the curve is steep."""
    for start, stop, color in ((0, head, ACCENT), (head, len(counts), PALE)):
        if start < stop:
            edges = np.unique(np.geomspace(start + 1, stop + 1, _CURVE_POINTS).round().astype(int)) - 1
            heights = np.maximum(counts[edges[:-1]], 0.6)
            axes.stairs(heights, edges, baseline=0.6, fill=True, color=color, linewidth=0)
    top = max(counts.max(initial=0) * 1.2, 2)
    axes.set(yscale="log", ylim=(0.6, top), xlim=(0, max(len(counts), 1)), xlabel="items, most rated first")
    powers = 10 ** np.arange(int(np.log10(top)) + 1)
    axes.set_yticks(powers, [short(float(power)) for power in powers])
    axes.yaxis.set_minor_locator(NullLocator())
    _numbered(axes.xaxis, whole=True)


@chart
def distribution(axes: Axes, histogram: list[tuple[float, int]], explicit: bool) -> None:
    values, counts = np.array(histogram).reshape(-1, 2).T
    # Implicit feedback is binned by its logarithm.
    places = values if explicit else np.log2(1 + np.maximum(values, 0)).round()
    gaps = np.diff(np.unique(places))
    width = 0.8 * (max(gaps.min(), gaps.sum() / 180) if len(gaps) else 1)
    axes.bar(places, counts, width, color=ACCENT)
    if not explicit:
        decades = int(np.log10(max(values.max(initial=0), 1)))
        ticks = 10.0 ** np.arange(0, decades + 1, decades // 7 + 1) if decades > 1 else values
        axes.set_xticks(np.log2(1 + np.maximum(ticks, 0)).round(), [short(tick, 2) for tick in ticks])
    elif len(values) > 10:
        _numbered(axes.xaxis)
    else:
        axes.set_xticks(values, [short(value, 4) for value in values])
    axes.margins(x=0.03 if len(gaps) else 2)
    axes.set_xlabel("rating" if explicit else "total per user and item, log scale")
    _numbered(axes.yaxis, whole=True)


@chart
def models(axes: Axes, standings: Mapping[str, Standing], served: str, baseline: str, k: int) -> None:
    means, whiskers = _whiskers([one.ndcg for one in standings.values()])
    colors = [ACCENT if name == served else GREY if name == baseline else PALE for name in standings]
    axes.barh(list(standings), means, 0.62, xerr=whiskers, color=colors, error_kw={"linewidth": 1})
    axes.axvline(standings[baseline].ndcg.mean, color=GREY, linestyle="--", linewidth=1)
    axes.set(xlim=(0, None), ylim=(max(len(means), 3) - 0.4, -0.6), xlabel=f"test NDCG@{k}")
    axes.yaxis.grid(False)
    axes.xaxis.grid(True)
    axes.figure.subplots_adjust(left=0.04 + 0.018 * max(map(len, standings)))
    _numbered(axes.xaxis)


@chart
def segments(axes: Axes, bands: Mapping[str, list[Band]], label: str) -> None:
    """Draw the models side by side. All were evaluated on the same bands."""
    width = 0.76 / len(bands)
    for number, (name, results) in enumerate(bands.items()):
        means, whiskers = _whiskers([Interval.of(band) for band in results])
        places = np.arange(len(results)) + (number - (len(bands) - 1) / 2) * width
        color = GREY if number else ACCENT
        axes.bar(places, means, width, yerr=whiskers, color=color, label=name, error_kw={"linewidth": 1})
    ends = [dict.fromkeys((short(band.low, 3), short(band.high, 3))) for band in results]
    axes.set_xticks(range(len(ends)), ["\N{EN DASH}".join(pair) for pair in ends], fontsize=7.5)
    axes.set(ylim=(0, None), xlabel=label)
    _numbered(axes.yaxis)


@chart
def training(axes: Axes, curve: list[float]) -> None:
    marker = "o" if len(curve) <= 20 else ""
    axes.plot(np.arange(1, len(curve) + 1), curve, color=ACCENT, marker=marker)
    # A warm start hardly moves. Magnified, its noise would look like progress.
    low, high = axes.get_ylim()
    axes.set(xlabel="iteration", ylim=(min(low, high - 0.02 * abs(high)), high + 0.005 * abs(high)))
    axes.figure.subplots_adjust(left=0.16)
    _numbered(axes.xaxis, whole=True)
    _numbered(axes.yaxis)


@chart
def quality_trend(axes: Axes, nights: Sequence[Night]) -> None:
    means, whiskers = _whiskers([night.ndcg for night in nights])
    axes.plot(_whiskers([night.baseline for night in nights])[0], color=GREY, linestyle="--", marker=".")
    axes.vlines(range(len(nights)), means - whiskers[0], means + whiskers[1], color=PALE, linewidth=3)
    _over_runs(axes, nights, means)


@chart
def amount_trend(axes: Axes, nights: Sequence[Night], field: str) -> None:
    _over_runs(axes, nights, np.array([getattr(night, field) for night in nights], float))


@chart
def by_day(
    axes: Axes, days: Mapping[date, ListScore], overall: ListScore, other: Sequence[float] = ()
) -> None:
    """Draw a list's NDCG with its interval, the plain rule's, and that of another configuration."""
    scores, places = list(days.values()), np.arange(len(days))
    means, whiskers = _whiskers([Interval.of(score.ndcg) for score in scores])
    axes.vlines(
        places, means - whiskers[0], means + whiskers[1], color=PALE, linewidth=min(3, 90 / len(days))
    )
    if rule := overall.plain:
        plain = [score.ndcg_of(rule) if score.ndcg.count else np.nan for score in scores]
        axes.plot(plain, color=GREY, linestyle="--", marker="." if len(days) <= 20 else "")
    axes.plot(other, color=AMBER, marker="." if len(days) <= 20 else "")
    axes.plot(means, color=ACCENT, marker="o" if len(days) <= 20 else "", clip_on=False)
    labelled = places[:: -(len(days) // 6 + 1)]
    axes.set_xticks(labelled, [f"{list(days)[place]:%m-%d}" for place in labelled])
    axes.set(xlim=(-0.5, len(days) - 0.5), ylim=(0, max(axes.get_ylim()[1] * 1.1, 0.01)), xlabel="day")
    _numbered(axes.yaxis)


def _over_runs(axes: Axes, nights: Sequence[Night], values: np.ndarray) -> None:
    places = np.arange(len(nights))
    refused = np.array([night.status == "refused" for night in nights])
    axes.plot(places[~refused], values[~refused], color=ACCENT, marker="o", clip_on=False)
    axes.plot(places[refused], values[refused], "X", color=RED, markersize=7, clip_on=False)
    labelled = places[:: -(len(nights) // 6 + 1)]
    axes.set_xticks(labelled, [nights[place].name[5:] for place in labelled])
    axes.set(xlim=(-0.5, len(nights) - 0.5), ylim=(0, axes.get_ylim()[1] * 1.1), xlabel="run")
    _numbered(axes.yaxis)
