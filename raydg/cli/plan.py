"""The commands that come before a search: `plan` and `fetch`."""

import json
from typing import Annotated, Any

import typer

from raydg.cache import cache_root
from raydg.cli.arguments import Json, OverridesArgument, SpecArgument
from raydg.wording import counted, duration, printable


def plan(
    spec: SpecArgument,
    overrides: OverridesArgument = None,
    as_json: Json = False,
    measure: Annotated[
        bool, typer.Option("--measure", help="Time a few steps here; estimate hours and memory.")
    ] = False,
    with_spec: Annotated[
        bool, typer.Option("--spec", help="Also print every value in force, as a spec in YAML.")
    ] = False,
) -> None:
    """Check a spec, and show its studies and the number of runs.

    --measure times each method at trial 0's setting, with `resources.cpus_per_run` threads or else
    OMP_NUM_THREADS. Its hours count decoders and views, but no savings from racing or shared runs.
    Its memory is that of the space's largest K, queue and batch.
    """
    import yaml

    from raydg.spec.fairness import unequal
    from raydg.spec.load import load_spec
    from raydg.spec.resolve import spec_values
    from raydg.training.prepare.inputs import make_plan

    planned = make_plan(load_spec(spec, overrides or []))
    search = planned.spec.search
    studies: list[dict[str, Any]] = [
        study.model_dump(
            mode="json", include={"method", "target", "sources", "trials", "space", "first"}
        )
        | {"runs": study.run_count(search)}
        for study in planned.studies
    ]
    result: dict[str, Any] = {
        "spec": spec_values(planned.spec),
        "runs": sum(study["runs"] for study in studies),
        "studies": studies,
    }
    result["unequal"] = unequal(planned.studies)
    if measure:
        from raydg.training.cost.estimate import estimate_search

        result["estimate"] = estimate_search(planned)
    if as_json:
        print(json.dumps(result, indent=2))
        return
    # These lines are comments, so that with --spec the whole output is a spec.
    for study in studies:
        searched = ", ".join(study["space"]) or "nothing"
        size = f"{counted(study['trials'], 'trial')}, {counted(study['runs'], 'run')}"
        print(printable(f"# {study['method']} on {study['target']}: {size}, searching {searched}"))
    total = f"{counted(result['runs'], 'run')} in {counted(len(studies), 'study')}"
    is_bound = search.may_skip_runs
    print(f"# {'At most ' if is_bound else ''}{total}")
    for sentence in [] if search.across else result["unequal"]:  # Rivals need not be tuned alike.
        print(printable(f"# {sentence}"))
    if measure:
        _print_estimate(result["estimate"])
    if with_spec:
        print(f"\n{yaml.safe_dump(result['spec'], sort_keys=False, allow_unicode=True)}", end="")


def _print_estimate(estimate: dict[str, Any]) -> None:
    print(f"# Measured on {estimate['device']}, threads per run: {estimate['threads']}")
    features = estimate["features"]
    if features:
        print(
            f"# Features, once: about {duration(3600 * features['hours'])} and "
            f"{features['disk_gb']:.2g} GB, for {features['images']:,} new images and views"
        )
    for method in estimate["methods"]:
        print(
            f"# {method['method']}: about {duration(method['seconds_per_run'])} a run, "
            f"{method['memory_gb']:.1f} GB at the space's largest"
            + (", scaled up from smaller batches" if method["scaled"] else "")
        )
    print(f"# About {duration(3600 * estimate['hours'])} on one such worker, before any racing")


def fetch(spec: SpecArgument, overrides: OverridesArgument = None) -> None:
    """Download and check a search's data and weights, for nodes with no internet."""
    from raydg.spec.load import load_spec
    from raydg.training.prepare.inputs import Inputs, make_plan

    plan = make_plan(load_spec(spec, overrides or []))
    inputs = Inputs(plan)
    for study in plan.studies:
        inputs.fingerprints(study)
    images = counted(len(inputs.data.dataset.images), "image")
    print(printable(f"{images} of {plan.listing.name}, and any weights, are in {cache_root()}."))
