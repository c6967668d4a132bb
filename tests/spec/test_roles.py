"""Sources, targets, searchable training keys, and what is refused before a search starts."""

import pytest

from raydg.errors import InputError
from raydg.spec.fairness import unequal
from raydg.spec.load import load_spec
from raydg.spec.resolve import spec_values
from raydg.spec.run import Fingerprints, Slot, configure_run
from raydg.spec.space import Range
from raydg.spec.studies import find_study, plan_studies

SPEC = {"data": {"root": "/d"}, "methods": ["erm"]}
DOMAINS = ["art", "cartoon", "photo", "sketch"]


def studies(*overrides, domains=DOMAINS):
    return plan_studies(load_spec(SPEC, overrides), domains)


def run_with(params, *overrides, study=0):
    spec = load_spec(SPEC, overrides)
    plan = plan_studies(spec, DOMAINS)[study]
    return configure_run(spec, plan, Slot(0, 0), plan.first | params, Fingerprints(data=""), 1)


@pytest.mark.parametrize(
    ("overrides", "label", "sources", "scored"),
    [
        (["sources=Photo"], "art+cartoon+sketch", ["photo"], ["art", "cartoon", "sketch"]),
        (["sources=[photo, art, art]", "targets=sketch"], "sketch", ["art", "photo"], ["sketch"]),
        (["targets=None"], "none", DOMAINS, []),
        (["targets=none", "sources=[art]"], "none", ["art"], []),
        ([f"sources={DOMAINS}"], "none", DOMAINS, []),
    ],
)
def test_one_study_serves_all_its_targets(overrides, label, sources, scored):
    (study,) = found = studies(*overrides)
    assert (study.target, study.sources, study.scored) == (label, sources, scored)
    assert all(find_study(found, "erm", name) is study for name in [label, *scored])
    assert plan_studies(load_spec(spec_values(load_spec(SPEC, overrides))), DOMAINS) == found


def test_a_domain_named_none_is_still_a_target():
    (study,) = studies("targets=none", domains=["blur", "none"])
    assert (study.sources, study.scored) == (["blur"], ["none"])


def test_one_domain_is_enough_when_none_is_held_out():
    assert studies("targets=none", domains=["site"])[0].sources == ["site"]


def test_many_targets_get_a_label_that_can_name_a_folder():
    (study,) = studies("sources=camera0", domains=[f"camera{i}" for i in range(300)])
    assert (study.target, len(study.scored)) == ("299 domains", 299)


COMBINE = ["search.confirm_seeds=2", "search.combine=soup"]


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["sources=phto"], "Unknown source 'phto'"),
        (["sources=[art, photo]", "targets=photo"], "'photo' is among `sources`"),
        (["sources=art", "search.objective=lodo"], "takes two sources"),
        (["sources=art", "methods.0.per_target={photo: {}}"], "one target per study, not 3"),
        (["sources=art", "methods=coral"], "coral needs at least 2 source domains"),
        (
            ["sources=[art, photo]", "methods=coral", "search.lodo=true"],
            "leave one out would have 1",
        ),
        (["search.combine=ensemble"], "confirm_seeds must be at least 2"),
        ([*COMBINE, "train.head_init=random"], "Set train.head_init"),
        ([*COMBINE, "train={head_init: zero, weights: none}"], "starts from random weights"),
        ([*COMBINE, "train.head_init=probe", "data.split=domainbed"], "its own split"),
        (["train.frozen=true", "space.augment=[none, standard]"], "not augmented"),
        (["space.optimizer=[sgd, lion]"], "Unknown choice 'lion'"),
        (["space.dropout={low: 0, high: 1}"], "outside"),
    ],
)
def test_refusals_name_their_cause(overrides, cause):
    with pytest.raises(InputError, match=cause):
        studies(*overrides)


def test_searched_training_keys_reach_the_run():
    space = (
        "space={augment: [translate, standard], epochs: [5, 10], optimizer: [sgd, adamw], "
        "dropout: {low: 0, high: 0.5}, head_lr: [0.1, 0.01]}"
    )
    first = {
        "augment": "standard",
        "epochs": 10,
        "optimizer": "adamw",
        "dropout": 0,
        "head_lr": 0.01,
    }
    assert first.items() <= studies(space)[0].first.items()
    other = {
        "augment": "translate",
        "epochs": 5,
        "optimizer": "sgd",
        "dropout": 0.3,
        "head_lr": 0.1,
    }
    train = run_with(other, space, "train.steps=7").train
    assert (other | {"steps": None}).items() <= train.model_dump().items()


def test_they_are_parameters_only_where_a_space_names_them():
    assert set(studies()[0].first) == {"lr", "weight_decay", "batch_size"}


def test_a_methods_own_dropout_is_no_key_of_train(tmp_path):
    (file := tmp_path / "own.py").write_text(
        "from raydg.methods import Declaration, Method, Param\n"
        "class Own(Method):\n    declares = Declaration({'dropout': Param(0.2)})\n"
    )
    given = (f"methods=[erm, {file}]", "targets=art", "space.dropout=[0.2, 0.4]")
    assert [list(study.space) for study in studies(*given)] == [[], ["dropout"]]
    assert run_with({"dropout": 0.4}, *given, study=1).train.dropout == 0


def test_unequal_tuning_is_named():
    assert unequal(studies("methods=[erm, faft]", "space.beta={low: 0, high: 0.9}")) == [
        "The methods had unequal budgets: 1 trial (erm); 20 trials (faft).",
        "The space leaves these untuned: eta, k (faft).",
    ]
    lr = "space.lr={low: 0.001, high: 0.1}"
    assert unequal(studies("methods=[erm, erm-avg]", lr)) == []
    assert unequal(studies("methods=[erm, erm-avg]", lr, "methods.1.space.dropout=[0, 0.5]")) == [
        "The methods searched different training keys: lr (erm); dropout, lr (erm-avg)."
    ]


def test_with_no_space_all_methods_are_tuned_if_any_is():
    erm, faft = studies("methods=[erm, faft]", "targets=art")
    assert (erm.trials, faft.trials, unequal([erm, faft])) == (20, 20, [])
    assert erm.space == {"lr": Range(low=2e-5, high=3e-4, log=True)} and erm.first == erm.paper
    assert list(faft.space) == ["eta", "beta", "k", "lr"] and faft.space["lr"] == erm.space["lr"]
    assert [study.trials for study in studies("methods=[erm, erm-avg]", "targets=art")] == [1, 1]


def test_a_grid_with_no_space_tries_three_rates(tmp_path):
    (file := tmp_path / "own.py").write_text(
        "from raydg.methods import Declaration, Method, Param\n"
        "class Own(Method):\n    declares = Declaration({'depth': Param(1, search=[1, 2])})\n"
    )
    erm, own = studies(f"methods=[erm, {file}]", "targets=art", "search.sampler=grid")
    assert erm.space == {"lr": [2e-5, 1e-4, 3e-4]} and own.space == {"depth": [1, 2]} | erm.space


def test_plan_says_so(raydg):
    _, out, _ = raydg("plan", "quickstart", "methods=[erm, faft]", "space=null")
    assert "# erm on photos: 3 trials" in out and "unequal" not in out
    _, out, _ = raydg("plan", "quickstart", "methods=[erm, faft]", "space=null", "space.k=[1, 2]")
    assert "# The methods had unequal budgets: 1 trial (erm); " in out
    assert "# The space leaves these untuned: eta, beta (faft)." in out


@pytest.mark.parametrize(
    "overrides",
    [
        {"train.lr": 1e-3, "targets": ["art"], "space.lr": {"low": 0.1, "high": 0.2}},
        {"train": {"lr": 1e-3}, "targets": "art", "space": {"lr": {"low": 0.1, "high": 0.2}}},
    ],
)
def test_overrides_may_be_a_dictionary(overrides):
    spec = SPEC | {"train": {"epochs": 3}, "space": {"lr": {"low": 1, "high": 2, "log": True}}}
    typed = ["train.lr=1e-3", "targets=art", "space.lr={low: 0.1, high: 0.2}"]
    assert load_spec(spec, overrides) == load_spec(spec, typed)
