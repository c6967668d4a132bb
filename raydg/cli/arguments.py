"""Arguments that the commands of several files share."""

from typing import Annotated

import typer

SpecArgument = Annotated[
    str, typer.Argument(metavar="SPEC", help="A YAML file, or the name of a ready spec.")
]
OverridesArgument = Annotated[
    list[str] | None,
    typer.Argument(metavar="KEY=VALUE", help="Spec overrides, as in search.trials=40."),
]
FolderArgument = Annotated[str, typer.Argument(metavar="DIR", help="A search folder or URI.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RetryFailed = Annotated[bool, typer.Option("--retry-failed", help="Run the failed runs again.")]
Tensorboard = Annotated[
    bool, typer.Option("--tensorboard", help="Write the runs' curves to DIR/tensorboard.")
]
