"""Arguments of the commands that take a saved model."""

from pathlib import Path
from typing import Annotated

import typer

ModelArgument = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A model file, or DIR/models/METHOD/TARGET for its winner."
    ),
]
MethodFile = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="The .py file of your own method. It is run."),
]
MethodFiles = Annotated[
    list[Path] | None,
    typer.Option(
        exists=True, dir_okay=False, help="The .py file of your own method. It is run. Repeatable."
    ),
]
