"""From a function that draws on axes to one that returns inline SVG."""

import io
import re
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

ACCENT, PALE, GREY, RED, AMBER, INK = "#0b6e75", "#9ccfd0", "#8a94a0", "#b3261e", "#c77700", "#4b5563"
_STYLE: dict[str, Any] = {
    # About as wide as a phone, so that lettering is the same size on any screen.
    "figure.figsize": (3.6, 2.45),
    # Fixed margins: measuring the labels would double the time.
    "figure.subplot.left": 0.13,
    "figure.subplot.right": 0.97,
    "figure.subplot.bottom": 0.18,
    "figure.subplot.top": 0.96,
    "font.size": 8.5,
    "text.color": INK,
    "text.parse_math": False,
    "axes.labelcolor": INK,
    "axes.edgecolor": "#c5ccd3",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": "#e8ebee",
    "xtick.color": "#c5ccd3",
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "ytick.major.size": 0,
    "lines.markersize": 4,
    "svg.fonttype": "none",
    "svg.hashsalt": "longtail",
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
# Group ids would repeat from chart to chart, and the font comes from the page.
_UNWANTED = re.compile(r'(?<=<g) id="[^"]*"|font-family: [^;"]*;? ?')
P = ParamSpec("P")


def chart(draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, Markup]:
    def svg(*args: P.args, **kwargs: P.kwargs) -> Markup:
        # From the defaults, so that nobody's matplotlibrc changes the report.
        with style.context(["default", _STYLE]):
            figure, text = Figure(), io.StringIO()
            draw(figure.subplots(), *args, **kwargs)
            figure.savefig(text, format="svg", metadata=_NO_METADATA, transparent=True)
        document = text.getvalue()
        return Markup(_UNWANTED.sub("", document[document.index("<svg") :]))

    return svg
