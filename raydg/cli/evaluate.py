"""`raydg evaluate`."""

import json
from typing import Annotated

import typer

from raydg.cli.arguments import Json, MethodFiles, ModelArgument
from raydg.errors import no_library_warnings
from raydg.wording import aligned, printable


@no_library_warnings()
def evaluate(
    model: ModelArgument,
    root: Annotated[
        str,
        typer.Argument(metavar="ROOT", help="Class folders, or anything that data.root takes."),
    ],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="KEY=VALUE", help="How to read it, as in data.unreadable=skip."),
    ] = None,
    method_file: MethodFiles = None,
    as_json: Json = False,
) -> None:
    """Score a saved model on labelled images."""
    from raydg.shipping.model import load_for_command

    scores = load_for_command(model, method_file).evaluate(root, overrides or [])
    if as_json:
        print(json.dumps(scores, indent=2))
        return
    rows = [
        ["images", f"{scores['images']:,}"],
        ["accuracy", f"{scores['accuracy']:.1%}"],
        ["balanced accuracy", f"{scores['balanced_accuracy']:.1%}"],
    ]
    for kind in ("domain", "class"):
        accuracies = scores[f"per_{kind}"].items()
        rows += [[], *([f"{kind} {printable(name)}", f"{acc:.1%}"] for name, acc in accuracies)]
    print("\n".join(aligned(rows, right=[1])))
