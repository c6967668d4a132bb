"""Arguments that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

SpecArgument = Annotated[
    str, typer.Argument(metavar="SPEC", help="A YAML file, or the name of a ready spec.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="KEY=VALUE", help="Spec overrides, as in search.trials=40."),
]
FolderArgument = Annotated[str, typer.Argument(metavar="DIR", help="A search folder or URI.")]
Folders = Annotated[
    list[str], typer.Argument(metavar="DIR", help="Search folders, URIs or DomainBed sweeps.")
]
Out = Annotated[
    str, typer.Option(metavar="DIR", help="The search folder, or an s3:// or gs:// URI.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Method = Annotated[str | None, typer.Option(help="A method's label, if there are several.")]
Target = Annotated[str | None, typer.Option(help="The held-out domain, if there are several.")]
RetryFailed = Annotated[bool, typer.Option("--retry-failed", help="Run the failed runs again.")]
Selection = Annotated[
    str | None,
    typer.Option(
        metavar="RULE",
        help="source, shifted, loss, balanced, worst, lodo or oracle. By default, the search's "
        "own objective.",
    ),
]
Spread = Annotated[
    str,
    typer.Option(
        metavar="KIND", help="std (sample deviation), sem (standard error) or ci (95% t-interval)."
    ),
]
Metric = Annotated[
    str, typer.Option(metavar="NAME", help="accuracy, balanced (mean over classes) or worst-class.")
]
Published = Annotated[bool, typer.Option("--published", help="Add the papers' published rows.")]
Control = Annotated[
    str | None,
    typer.Option(metavar="METHOD", help="The method to compare with: ERM, or else the first."),
]
JobServer = Annotated[
    str, typer.Option(metavar="URL", help="The head's job server, as in http://127.0.0.1:8265.")
]


class Format(StrEnum):
    """How a table is printed."""

    text = "text"
    markdown = "markdown"
    latex = "latex"
    csv = "csv"
    json = "json"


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
