"""`raydg train`."""

import json
from typing import Annotated, Any

import typer

from raydg.cli.arguments import Json, Method, Overrides, Target
from raydg.cli.model_arguments import MethodFile
from raydg.shipping.quiet import no_library_warnings


@no_library_warnings()
def train(
    source: Annotated[
        str, typer.Argument(metavar="SPEC|DIR", help="A spec, or a search folder to replay from.")
    ],
    method: Method = None,
    target: Target = None,
    overrides: Overrides = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1)] = 0,
    trial: Annotated[int | None, typer.Option(help="Replay this trial's stored run.")] = None,
    holdout: Annotated[
        str | None, typer.Option(help="Replay the run that also left this source out.")
    ] = None,
    as_json: Json = False,
    save: Annotated[
        str | None,
        typer.Option("--save", "--out", metavar="FILE.safetensors", help="Keep the model."),
    ] = None,
    method_file: MethodFile = None,
) -> None:
    """Train one run without Ray: a study's first configuration, or a stored run again."""
    from raydg.cli.columns import aligned
    from raydg.shipping import one_run

    options: dict[str, Any] = {"seed": seed, "trial": trial, "holdout": holdout, "save": save}
    options["method_file"] = method_file
    try:
        row = one_run.train(source, method, target, overrides or [], **options).row
    except one_run.RunFailed as failure:
        if as_json:
            _print_json(failure.row)
        raise
    if as_json:
        _print_json(row)
    else:
        several = len(json.loads(row["target_acc"] or "{}")) > 1  # `test_acc` is then their mean
        shown = ("params", *one_run.SCORES, *["target_acc"] * several, "seconds", "device")
        print("\n".join(aligned([[key, str(row[key])] for key in shown if row[key] is not None])))


def _print_json(row: dict[str, Any]) -> None:
    print(json.dumps(row | {"finished_at": row["finished_at"].isoformat()}))
