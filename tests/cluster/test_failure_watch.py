"""Failures that must not stop a search. test_faults.py has those that do."""

import pytest

from raydg.errors import RaydgError
from raydg.search.failures import FailureWatch
from raydg.spec.load import load_spec
from raydg.spec.studies import plan_studies
from tests.cluster.searches import SPEC

DIVERGED = "Diverged: the training loss is not finite by step 3"


def see(errors, *, trials=4, methods="[erm]", space="weight_decay"):
    spec = load_spec(SPEC, [f"methods={methods}", f"space.{space}=[0.1, 0.2, 0.3, 0.4]"])
    watch = FailureWatch(plan_studies(spec, ["fonts", "handwriting", "photos"]))
    for number, error in enumerate(errors):
        watch.see({"method": "erm", "target": "fonts", "trial": number % trials, "error": error})


def test_the_eighth_like_failure_stops_it():
    see([DIVERGED] * 7)
    with pytest.raises(RaydgError, match="all 8 runs"):
        see([DIVERGED] * 8)


@pytest.mark.parametrize(
    ("errors", "options"),
    [
        ([None, *[DIVERGED] * 20], {}),
        (["KeyError: 'x'", *[DIVERGED] * 20], {}),
        ([DIVERGED] * 20, {"trials": 2}),
        ([DIVERGED] * 20, {"methods": "[erm, coral]"}),
        ([DIVERGED] * 20, {"space": "lr"}),
    ],
    ids=["a success", "two causes", "few configurations", "an untried method", "lr is searched"],
)
def test_it_goes_on_while_there_is_hope(errors, options):
    see(errors, **options)
