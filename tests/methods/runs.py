"""Small real runs on the demo digits, without Ray."""

from functools import cache
from itertools import product
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from raydg.cache import add_entry, entry_path
from raydg.data.feed.batches import training_steps
from raydg.data.feed.images import Query
from raydg.spec import plugin
from raydg.spec.load import load_spec
from raydg.spec.methods import BUILT_IN
from raydg.training.build import build_method, build_splits, method_class
from raydg.training.loop import Loop
from raydg.training.prepare.inputs import make_plan
from raydg.training.prepare.single import first_run
from raydg.training.resuming.keeper import Keeper
from raydg.training.run import run
from raydg.training.saved import model_bytes
from raydg.training.trainer import Trainer

CPU = torch.device("cpu")
OWN_METHOD = Path(__file__).parents[2] / "examples" / "label_smoothing.py"
METHODS = {name: name for name in BUILT_IN} | {
    "own": {"file": str(OWN_METHOD)},
    "own-dann": {"file": str(OWN_METHOD.with_name("dann.py"))},
    "own-mldg": {"file": str(OWN_METHOD.with_name("mldg.py"))},
    "fast-reused": {"name": "fast", "style": {"reuse": 2}},
}
FEW = ("erm", "fagt-ccm", "fast-reused", "mldg")
"""Between them: a plain loss, both views, a queue, an average, a bank and an own update."""
BATCH_NORM = ("train.backbone=test_resnet", "train.weights=none")
_SPEC = {
    "data": {"root": "demo://digits", "image_size": 16, "max_per_class": 6},
    "recipe": "general-convnet",
    "targets": ["photos"],
    "train": {"width": 24, "steps": 5, "batch_size": 8, "optimizer": "adam", "lr": 0.006},
    "style": {"encoder": "tiny", "steps": 100},
    "space": {},
    "resources": {"cpus_per_run": 1, "gpus_per_run": 0},
}


@pytest.fixture(autouse=True)
def on_cpu(monkeypatch):
    """Only a CPU repeats a run bit for bit."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


def keys(section, **values):
    """Overrides that leave the rest of the section as it is."""
    return [f"{section}.{key}={value}" for key, value in values.items()]


def own_file(method):
    return Path(METHODS[method]["file"]) if method.startswith("own") else None


def class_of(method):
    return plugin.method_class(method.removesuffix("-reused"), own_file(method))


def methods_where(holds):
    """As a test's `name`. `holds` is given each method's declaration."""
    return pytest.mark.parametrize("name", [n for n in METHODS if holds(class_of(n).declares)])


def every_method_with(setting, usual, *others):
    """Every method gets the usual value. The others vary code that they share, so a few do."""
    cases = [(name, usual) for name in METHODS] + list(product(FEW, others))
    return pytest.mark.parametrize(("name", setting), cases)


def planned(method, *overrides):
    spec = _SPEC | {"methods": [METHODS[method]]}
    return make_plan(load_spec(spec, overrides))


@cache
def configured(method, *overrides, seed=0):
    plan = planned(method, *overrides)
    return first_run(plan, plan.studies[0], seed)


def splits_of(config):
    return build_splits(config, CPU)


def untrained(config):
    return build_method(config, splits_of(config))


def trained(config):
    method = untrained(config).train()
    trainer = Trainer(method, splits_of(config).train())
    for _ in range(trainer.total_steps):
        trainer.step()
    return method


@cache
def trained_once(method, *overrides):
    """For all the tests that only read a trained method. None of them may change it."""
    return trained(configured(method, *overrides))


class Kept(Keeper):
    """Keeps the state after every step, and gives the run one of an earlier run's."""

    def __init__(self, start=None):
        super().__init__(minutes=1e-9)
        self.start, self.states = start, {}

    def earlier(self):
        return self.start

    def keep(self, step, state):
        self.states[step] = state


def assert_resumes(config, steps):
    """From each of these steps, the run takes only the rest, and ends as if it had not stopped."""
    whole = run(config, CPU, keeper=(kept := Kept()))
    assert whole.measured.get("error") is None
    for step in steps:
        resumed = run(config, CPU, keeper=(later := Kept(kept.states[step])))
        assert [*later.states] == [one for one in kept.states if one > step], resumed.measured
        costs = dict.fromkeys(["seconds", "predict_seconds"])
        assert resumed.measured | costs == whole.measured | costs
        assert (repr(resumed.curve), resumed.predictions) == (repr(whole.curve), whole.predictions)
        assert_close(resumed.method.state_dict(), whole.method.state_dict(), rtol=0, atol=0)


def file_of(method, measured=None):
    """The method's model, as a file that works alone."""
    return entry_path("models", add_entry("models", model_bytes(method, measured or {})))


def update(method, batch):
    return method.step_optimizers(
        batch, Trainer(method, splits_of(method.config).train()).optimizers
    )


def first_batch(config):
    balanced = method_class(config).declares.balanced_batches
    train = splits_of(config).train()
    return next(training_steps(train, config.train, False, config.seed, balanced))[0]


def target_images(config, n=12):
    target = splits_of(config).test(config.target)
    return target.take(torch.linspace(0, len(target) - 1, n).long())


@torch.no_grad()
def predicted(method, images=None):
    images = target_images(method.config) if images is None else images
    return method.eval().predict(Query(images))


def fit(method, train, val):
    """Returns the chosen checkpoint, and all of them."""
    loop = Loop(method, train, val)
    return loop.finish(), loop.progress.history
