"""`raydg train`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from raydg.cli.arguments import Json, OverridesArgument
from raydg.errors import no_library_warnings
from raydg.wording import aligned

if TYPE_CHECKING:
    import pandas as pd


@no_library_warnings()
def train(
    source: Annotated[
        str, typer.Argument(metavar="SPEC|DIR", help="A spec, or a search folder to replay from.")
    ],
    method: Annotated[
        str | None, typer.Option(help="A method's label, if there are several.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(help="The held-out domain, if there are several.")
    ] = None,
    overrides: OverridesArgument = None,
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
    method_file: Annotated[
        Path | None,
        typer.Option(
            exists=True, dir_okay=False, help="The .py file of your own method. It is run."
        ),
    ] = None,
) -> None:
    """Train one run without Ray: a study's first configuration, or a stored run again.

    A replay uses the stored configuration, decoder and threads, and writes nothing to the folder.
    On the same kind of CPU and library versions it gives the stored scores bit for bit, and
    otherwise warns. data.root=, train.weights= and train.backbone= say where files have moved. With
    --save, a run keeps its states in FILE.states/ and resumes from them; it saves on SIGTERM, but
    not on Ctrl-C.
    """
    from raydg.shipping import one_run

    try:
        trained = one_run.train(
            source,
            method,
            target,
            overrides or [],
            seed=seed,
            trial=trial,
            holdout=holdout,
            save=save,
            method_file=method_file,
        )
    except one_run.RunFailed as failure:
        if as_json:
            _print_json(failure.row)
        raise
    row, terms = trained.row, _logged_terms(trained.curve)
    if as_json:
        _print_json(row | trained.scores | ({"terms": terms} if terms else {}))
        return
    shown = {"params": row["params"], **trained.scores}
    if len(json.loads(row["target_acc"] or "{}")) > 1:  # `test_acc` is the mean of these.
        shown["target_acc"] = row["target_acc"]
    shown |= {"seconds": row["seconds"], "device": row["device"]}
    lines = [[name, str(value)] for name, value in shown.items()]
    lines += [[f"logged {name}", _first_and_last(means)] for name, means in terms.items()]
    print("\n".join(aligned(lines)))


def _logged_terms(curve: "pd.DataFrame") -> dict[str, dict[int, float]]:
    """For each term that the method logged, its mean by the step of each validation."""
    from raydg.results.details import SERIES

    by_step = curve.set_index("step")
    return {name: by_step[name].dropna().to_dict() for name in curve if name not in SERIES}


def _first_and_last(means: dict[int, float]) -> str:
    steps = sorted({min(means), max(means)}) if means else []
    return ", ".join(f"{means[step]:.4g} by step {step}" for step in steps) or "nan"


def _print_json(row: dict[str, Any]) -> None:
    print(json.dumps(row | {"finished_at": row["finished_at"].isoformat()}))
