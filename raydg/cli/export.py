"""`raydg export`."""

from pathlib import Path
from typing import Annotated

import typer

from raydg.cli.model_arguments import MethodFile, ModelArgument
from raydg.errors import no_library_warnings
from raydg.shipping.escaping import escaped


@no_library_warnings()
def export(
    model: ModelArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .onnx or .pt2 file.")],
    plain: Annotated[
        bool,
        typer.Option("--plain", help="Leave out a front-door model's mixture of views."),
    ] = False,
    method_file: MethodFile = None,
) -> None:
    """Write a saved model as a file that needs no raydg, and its class names as FILE.json."""
    from raydg.shipping.model import load_model

    about = load_model(model, method_file).export(out, plain=plain)
    print(escaped(f"Wrote {out} and {about}."))
