"""`backbones`: each method on each backbone is an arm."""

import pytest

from raydg.errors import InputError
from raydg.spec.load import load_spec
from raydg.spec.resolve import spec_values
from raydg.spec.studies import plan_studies

DINO = {"backbone": "hf://facebook/dinov2-small", "frozen": True, "image_size": 112}
SPEC = {"data": {"root": "demo://digits"}, "methods": ["erm", "multiview"], "targets": "a"}


def arms(*overrides, **keys):
    spec = load_spec(SPEC | {"backbones": [DINO, "resnet18", "convnet"]} | keys, overrides)
    assert spec_values(load_spec(spec_values(spec))) == spec_values(spec)
    return {plan.method: plan for plan in plan_studies(spec, ["a", "b", "c"])}


def test_each_arm_has_the_recipe_and_size_that_suit_its_backbone():
    found = {
        label: (a.recipe, a.image_size, a.train.lr, a.train.steps) for label, a in arms().items()
    }
    backbones = {
        "dinov2-small-frozen-112": ("general-frozen", 112, 1e-3, 300),
        "resnet18-224": ("general", 224, 1e-4, None),
        "convnet-32": ("general-convnet", 32, 0.03, None),
    }
    assert found == {f"{m}@{b}": own for m in SPEC["methods"] for b, own in backbones.items()}


def test_a_method_overrides_its_backbone_which_overrides_the_spec():
    typed = ["train={lr: 0.5, dropout: 0.1, epochs: 2}", "data.image_size=64"]
    typed += ["backbones.1.lr=0.2", "backbones.1.label=small", "methods.1.train.lr=0.3"]
    found = arms(*typed)
    labels = ["erm@convnet-64", "erm@small", "multiview@small", "erm@dinov2-small-frozen-112"]
    assert [found[label].train.lr for label in labels] == [0.5, 0.2, 0.3, 0.5]
    assert {(a.train.dropout, a.train.epochs, a.train.steps) for a in found.values()} == {
        (0.1, 2, None)
    }


def test_a_method_with_a_backbone_of_its_own_is_one_arm():
    assert len(arms("methods.1.train.backbone=resnet50")) == 3 + 1


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        (["backbones=[resnet18, resnet18]"], "listed twice"),
        (["backbones=[]"], "at least 1"),
        (["backbones.0.froze=true"], "frozen"),
        (["backbones=null", "methods.0.label=Best", "search.across=true"], "winner over all arms"),
        (["backbones.0.balance_classes=true", "search.across=true"], "one measure"),
        (["search.refit=true"], "train.checkpoint: last"),
        (["backbones.0.steps=0"], "head_init: probe"),
    ],
)
def test_a_fault_is_named(overrides, said):
    with pytest.raises(InputError, match=said):
        arms(*overrides)
