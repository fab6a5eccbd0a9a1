"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import io
import sys
from collections.abc import Sequence

import typer

from longtail.cli import backtest, check, diff, history, inspect, manage, run, scaffold, status
from longtail.cli.console import showing_log
from longtail.cli.text import printable
from longtail.errors import LongtailError

app = typer.Typer(
    help="A batch recommender on Apache Spark: ratings in, top-N lists for every user out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (run, backtest, status, diff, inspect, history, check, manage, scaffold):
    app.add_typer(commands.app)


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Ids and titles may have letters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with showing_log():
            app(arguments, prog_name="longtail")
    except (LongtailError, OSError) as error:
        print(f"longtail: {printable(str(error))}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))
