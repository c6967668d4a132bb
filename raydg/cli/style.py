"""`raydg style`."""

from pathlib import Path
from typing import Annotated

import typer

from raydg.cli.arguments import OverridesArgument, SpecArgument
from raydg.errors import InputError

app = typer.Typer(help="Look at the views of an image.", no_args_is_help=True)


@app.command()
def preview(
    spec: SpecArgument,
    out: Annotated[Path, typer.Option(metavar="FILE.png", dir_okay=False)] = Path("preview.png"),
    overrides: OverridesArgument = None,
    target: Annotated[
        str | None, typer.Option(help="The held-out domain; by default the first.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Picks the images.")] = 0,
) -> None:
    """Draw each kind of view, training the target's decoder if need be."""
    from raydg.spec.load import load_spec
    from raydg.spec.plugin import method_class
    from raydg.spec.studies import find_study
    from raydg.training.prepare.inputs import make_plan

    if out.suffix.lower() not in (".png", ".jpg", ".pdf", ".svg") or not out.parent.is_dir():
        raise InputError(f"--out must be a .png, .jpg, .pdf or .svg in an existing folder: {out}")
    plan = make_plan(load_spec(spec, overrides or []))
    if not any(study.style or "kinds" in study.first for study in plan.studies):
        plan = make_plan(load_spec(spec, [*(overrides or []), "methods=[fagt]"]))
    first = max(plan.studies, key=lambda study: (bool(study.style), "kinds" in study.first))
    study = find_study(plan.studies, first.method, target or first.target)

    from raydg.style.files import cached_adain
    from raydg.style.preview import save_preview
    from raydg.training.build import build_splits
    from raydg.training.prepare.single import first_run, local_device
    from raydg.training.runtime.device import claim_device
    from raydg.training.saved.members import kinds_of

    config = first_run(plan, study, seed=0)
    config = config.model_copy(update={"train": config.train.model_copy(update={"frozen": False})})
    device = claim_device(config.threads, local_device(plan.spec, study))
    style, methods = config.style, (method_class(s.algorithm, s.file) for s in plan.studies)
    model = cached_adain(str(config.fingerprints.decoder), style.size).to(device) if style else None
    kinds = {name: kind for method in methods for name, kind in kinds_of(method).items()}
    train = build_splits(config, device).train()
    save_preview(model, kinds.values(), train, study.sources, seed, out)
    print(out)
