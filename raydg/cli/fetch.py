"""`raydg fetch`."""

from raydg.cache import cache_root
from raydg.cli.arguments import Overrides, SpecArgument
from raydg.wording import counted, printable


def fetch(spec: SpecArgument, overrides: Overrides = None) -> None:
    """Download and check a search's data and weights, for nodes with no internet."""
    from raydg.spec.load import load_spec
    from raydg.training.prepare.inputs import Inputs, make_plan

    plan = make_plan(load_spec(spec, overrides or []))
    inputs = Inputs(plan)
    for study in plan.studies:
        inputs.fingerprints(study)
    images = counted(len(inputs.data.dataset.images), "image")
    print(printable(f"{images} of {plan.listing.name}, and any weights, are in {cache_root()}."))
