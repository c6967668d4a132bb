"""`multiview`, with built-in kinds of view and with a user's own."""

from pathlib import Path

import pytest
import torch.nn.functional as F
from torch.testing import assert_close

import raydg
from raydg.errors import InputError, RaydgError
from raydg.spec.load import load_spec
from raydg.spec.run import Slot, configure_run
from raydg.style.kinds import KINDS
from raydg.style.views import fixed_view
from raydg.training.frozen.parts import parts_of, views_of
from raydg.training.prepare.inputs import make_plan
from tests.methods.runs import (
    configured,
    first_batch,
    on_cpu,  # noqa: F401
    planned,
    predicted,
    target_images,
    trained_once,
    untrained,
)
from tests.search.searches import SPEC, write_images

FROZEN = ("train.frozen=true", "train.precision=float32")
STAIN = Path(__file__).parents[2] / "examples" / "stain.py"


@pytest.mark.parametrize("frozen", [(), FROZEN])
@pytest.mark.parametrize(
    ("method", "kinds"), [("fast", "adain"), ("faft", "fourier"), ("fagt", "Fourier + AdaIN")]
)
def test_the_papers_methods_are_three_choices_of_kinds(method, kinds, frozen):
    shared = ("space.beta=0.3", "space.alpha=0.5", "space.k=1", "space.front_door=both", *frozen)
    own, general = (
        configured(method, *shared),
        configured("multiview", *shared, f"space.kinds={kinds}"),
    )
    assert untrained(own).loss(first_batch(own)) == untrained(general).loss(first_batch(general))
    assert views_of(own) == views_of(general)


def test_it_predicts_by_the_mixture_over_k_random_views_and_one_of_each_fixed_kind():
    method = trained_once("multiview", "space.k=2", "space.beta=0.4")
    images = target_images(method.config)
    slots = [("camera", 0), ("camera", 1), ("zoom", 0), ("levels", 0)]
    found = predicted(method, images).exp()
    views = [method.network(fixed_view(KINDS[k], slot, images)).softmax(1) for k, slot in slots]
    assert_close(found, 0.4 * method.network(images).softmax(1) + 0.6 * sum(views) / 4)
    assert planned("multiview").studies[0].passes(method.params) == 5


def test_where_the_mixture_only_predicts_each_view_is_an_example_of_its_own():
    config = configured(
        "multiview", "space.kinds=zoom", "space.beta=0.4", "space.front_door=prediction"
    )
    method, batch = untrained(config), first_batch(config)
    zoomed = fixed_view(KINDS["zoom"], 0, batch.images)
    own, of_view = (
        F.cross_entropy(method.network(x), batch.labels) for x in (batch.images, zoomed)
    )
    assert_close(method.loss(batch), 0.4 * own + 0.6 * of_view)


def test_a_frozen_trial_reads_only_its_own_views():
    space = ("space.kinds=[camera+zoom, [levels, crop], fourier]", "space.k=[1, 2]")
    plan, first = planned("multiview", *FROZEN, *space), configured("multiview", *FROZEN, *space)
    (study,) = plan.studies
    params = study.first | {"kinds": "crop+levels", "k": 1}
    run = configure_run(plan.spec, study, Slot(1, 0), params, first.fingerprints, 1)
    assert [view.kind for view in views_of(run)] == ["plain", "crop", "levels"]
    assert (study.passes(params), study.passes(study.first), study.style) == (3, 4, None)


def test_views_without_a_style_are_shared_by_targets_splits_and_searches():
    def names(*overrides):
        parts = parts_of(configured("multiview", *FROZEN, *overrides))
        return {part.name for part in parts if not part.shifted}

    assert (
        names("targets=fonts", "data.split=domainbed", "space.kinds=camera", "space.k=2") < names()
    )


@pytest.mark.parametrize(("typed", "said"), [("camra", "camera"), ("[[]]", "cannot be empty")])
def test_an_unknown_or_empty_set_is_refused(typed, said):
    with pytest.raises(InputError, match=said):
        planned("multiview", f"space.kinds={typed}")


@pytest.mark.parametrize(("frozen", "suffix"), [((), ".pt2"), (FROZEN, ".onnx")])
def test_a_users_kind_trains_is_saved_and_exports_whole(tmp_path, frozen, suffix):
    root, file = write_images(tmp_path / "images"), tmp_path / "model.safetensors"
    overrides = [f"data.root={root}", f"methods={STAIN}", "train.steps=20", *frozen]
    run = raydg.train(SPEC, overrides=overrides, save=file)
    assert '"camera+zoom+levels+stain"' in run.row["params"]
    model = raydg.load_model(file, STAIN)
    assert model.evaluate(root)["per_domain"]["photos"] == pytest.approx(run.row["test_acc"])
    assert model.export(tmp_path / f"model{suffix}").exists()  # An export is checked as it is made.


def test_a_changed_kind_gets_features_of_its_own_and_shares_the_others(tmp_path):
    def by_kind(file):
        run = raydg.train(SPEC, overrides=[f"methods={file}", *FROZEN]).row["config"]
        parts = parts_of(type(configured("erm")).model_validate_json(run))
        return {part.view.kind: part.name for part in parts}

    (tmp_path / "stain.py").write_text(STAIN.read_text().replace("0.8", "0.7"))
    before, after = by_kind(STAIN), by_kind(tmp_path / "stain.py")
    assert [kind for kind in before if before[kind] != after[kind]] == ["stain"]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("class Stain", "class Zoom", "'zoom' exists"),
        ("(ViewKind)", "", "must subclass ViewKind"),
        ("** strength", "[:, 0]", "must return a tensor of the images' shape"),
    ],
)
def test_a_faulty_kind_is_named(tmp_path, old, new, said):
    (tmp_path / "own.py").write_text(STAIN.read_text().replace(old, new))
    with pytest.raises(RaydgError, match=said):
        raydg.train(SPEC, overrides=[f"methods={tmp_path / 'own.py'}"])


def test_the_search_tries_a_users_kind_with_and_without_the_others():
    (study,) = make_plan(load_spec(SPEC, [f"methods={STAIN}", "space=null"])).studies
    assert study.space["kinds"] == ["camera+zoom+levels+stain", "stain", "camera+zoom+levels"]
