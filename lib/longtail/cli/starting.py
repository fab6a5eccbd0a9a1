"""Commands that write files to start from."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def example(folder: Annotated[Path, typer.Argument()] = Path("example")) -> None:
    """Write a small, made-up set of ratings and films to try."""
    from longtail.starter.example import write_example

    print("Wrote", *write_example(folder))
