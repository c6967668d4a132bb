"""`raydg export`."""

from pathlib import Path
from typing import Annotated

import typer

from raydg.cli.arguments import MethodFiles, ModelArgument
from raydg.errors import no_library_warnings
from raydg.wording import printable


@no_library_warnings()
def export(
    model: ModelArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .onnx, .pt2 or .safetensors file.")],
    plain: Annotated[
        bool,
        typer.Option("--plain", help="Leave out a front-door model's mixture of views."),
    ] = False,
    method_file: MethodFiles = None,
) -> None:
    """Write a model as a file that works alone: .onnx or .pt2 without raydg, or .safetensors."""
    from raydg.shipping.model import load_model

    if out.suffix == ".safetensors" and not plain:
        load_model(model, method_file).save(out)
        print(printable(f"Wrote {out}."))
        return
    about = load_model(model, method_file).export(out, plain=plain)
    print(printable(f"Wrote {out} and {about}."))
