"""The flags that commands share."""

import logging
from datetime import datetime
from typing import Annotated

from typer import Argument, Option

Ratings = Annotated[
    list[str] | None,
    Argument(
        help="Files, folders, globs, table:NAME or sql:QUERY. Without any, the history as it is.",
        show_default=False,
    ),
]
RequiredRatings = Annotated[list[str], Argument(help="Files, folders, globs, table:NAME or sql:QUERY.")]
Out = Annotated[str, Option("--out", metavar="LAKE", help="The lake: a folder or a filesystem URI.")]
Items = Annotated[str | None, Option("--items", metavar="SOURCE", help="Items' titles and features.")]
Users = Annotated[
    str | None, Option("--users", metavar="SOURCE", help="Customers and their columns. Each gets a list.")
]
Conf = Annotated[
    list[str] | None, Option("--conf", metavar="FILE", help="A TOML file. A later one overrides an earlier.")
]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting, such as serve.n=20.")
]
Day = Annotated[
    datetime | None,
    Option(
        "--date",
        formats=["%Y-%m-%d"],
        metavar="YYYY-MM-DD",
        help="Names the run; later ratings are not seen.",
    ),
]
RunName = Annotated[
    str | None, Option("--run", metavar="RUN", help="This run, and not the latest or live one.")
]
Force = Annotated[
    bool, Option("--force", help="Override all that tonight's checks find, and say what that was.")
]
Allow = Annotated[
    list[str] | None,
    Option(
        "--allow",
        metavar="SUBJECT",
        help="Override one finding: deliveries, date, items, blocked, exclusions, settings or a list.",
    ),
]
Preview = Annotated[
    bool, Option("--preview", help="Make and check a run that goes live only with `longtail promote`.")
]
Store = Annotated[list[str] | None, Option("--store", metavar="NAME", help="Publish to this store alone.")]
Scratch = Annotated[str | None, Option(metavar="FOLDER", help="On a cluster: storage that executors reach.")]
Receipt = Annotated[
    str | None, Option("--receipt", metavar="NAME", help="Leave the outcome in LAKE/receipts/NAME.json.")
]


def _log_more(wanted: bool) -> None:
    if wanted:
        logging.getLogger("longtail").setLevel(logging.DEBUG)


Verbose = Annotated[
    bool, Option("--verbose", callback=_log_more, help="Log more, with the traceback of a task that fails.")
]
ListName = Annotated[str | None, Option("--list", metavar="NAME", help="A named list.")]
Count = Annotated[int | None, Option("-n", min=1, help="The most rows to show.")]
