"""Arguments that several commands share."""

from typing import Annotated

import typer

SpecArgument = Annotated[
    str, typer.Argument(metavar="SPEC", help="A YAML file, or the name of a ready spec.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Spec overrides, as in search.trials=40."),
]
FolderArgument = Annotated[str, typer.Argument(metavar="DIR", help="A search folder or URI.")]
Folders = Annotated[
    list[str], typer.Argument(metavar="DIR...", help="Search folders, URIs or DomainBed sweeps.")
]
Out = Annotated[
    str, typer.Option(metavar="DIR", help="The search folder, or an s3:// or gs:// URI.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Method = Annotated[str, typer.Option(help="A method's label.")]
Target = Annotated[str, typer.Option(help="The held-out domain.")]
