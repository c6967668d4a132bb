"""Saving a run in mid-training. The contract suite resumes every method."""

import os
import signal
from unittest.mock import patch

import pytest
import torch
from torch import nn

import raydg
from raydg.results.folder import Folder
from raydg.results.states import SavedStates
from raydg.training.resuming import keeper as keeping
from raydg.training.resuming.objects import Restorer, Snapshot, Unsaveable
from raydg.training.resuming.state import State, state_bytes
from raydg.training.run import run
from raydg.training.trainer import Trainer
from tests.methods.runs import BATCH_NORM, CPU, Kept, assert_resumes, configured, keys
from tests.search.searches import SPEC

HEAD = """
import copy, enum, itertools, random
from collections import defaultdict, deque
from dataclasses import dataclass
import numpy as np, torch, torch.nn.functional as F
from raydg.methods import Declaration, Method

class Own(Method):
    declares = Declaration({})
"""
BUSY = """
    def __init__(self, setup):
        super().__init__(setup)
        self.noise, self.recent = np.random.default_rng(1), deque(maxlen=2)
        self.first = self.latest = torch.zeros(())
        self.slow, self.phase = self.network.classifier.weight.detach(), Phase.EARLY
        self.mixing, self.wide = torch.distributions.Beta(1.0, 1.0), torch.zeros(1).expand(3)
        self.seen, self.teacher, self.steps = defaultdict(int), None, np.zeros(1, np.int16)

    def step_optimizers(self, batch, optimizers):
        if self.teacher is None and self.steps[0]:
            self.teacher = copy.deepcopy(self.network).eval()
            self.own = torch.optim.Adam(self.network.parameters(), 0.01)
            self.decay = torch.optim.lr_scheduler.ExponentialLR(self.own, 0.5)
        if self.steps[0] == 2:  # A copy replaces a view of the weights, and a new view is taken.
            self.slow, self.bias = self.slow.clone(), self.network.classifier.bias.detach()
            self.phase, self.mixing = Phase.LATE, torch.distributions.Beta(9.0, 2.0)
        self.steps += 1
        self.wide = self.wide + self.mixing.sample() + self.phase.value + self.slow.sum()
        self.log("all", self.wide.sum() + getattr(self, "bias", self.slow).sum())
        self.seen[int(batch.labels[0])] += 1
        weight = self.noise.random() + random.random() + np.random.rand() + len(self.seen)
        logits = self.network(batch.images)
        loss = weight * F.cross_entropy(logits, batch.labels) * (1 + self.latest + self.first)
        if self.teacher:
            loss = loss + F.mse_loss(logits, self.teacher(batch.images).detach())
            loss = loss * (1 + sum(one.value for one in self.recent))
        loss.backward()
        self.latest = logits.detach().mean().tanh()
        self.recent.append(Seen(np.float32(loss.item()) / 100))
        self.log("weight", weight)
        if self.teacher and self.steps[0] % 2 == 0:  # Gradients add up over two steps.
            self.own.step(), self.own.zero_grad(), self.decay.step()
        return loss

class Phase(enum.Enum):
    EARLY, LATE = 1, 2

@dataclass(frozen=True)
class Seen:
    value: float
"""
PLAIN = """
    def loss(self, batch):
        return F.cross_entropy(self.network(batch.images), batch.labels)
"""


def own(tmp_path, body):
    (file := tmp_path / "own.py").write_text(HEAD + body)
    return configured("erm", f"methods={file}", *keys("train", steps=7, eval_every=2))


def test_a_users_method_resumes_with_no_code_for_that(tmp_path):
    assert_resumes(own(tmp_path, BUSY), steps=[1, 3, 4, 7])


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("irm", [*BATCH_NORM, "train.optimizer=sgd", "train.average=true"]),
        ("swad", ["space={swad_optimum_patience: 1, swad_overfit_patience: 2}"]),
        ("fagt-ccm", ["train.frozen=true", "style.alphas=[1.0]", "train.balance_classes=true"]),
        ("erm", ["train.head_init=probe", "train.keep_probe=true", "train.checkpoint=best"]),
        ("erm", [*BATCH_NORM, "resources.recompute=true"]),
        ("miro", ["train.backbone=test_vit", "train.weights=none"]),
    ],
)
def test_it_resumes_under_other_settings(name, overrides):
    assert_resumes(configured(name, *overrides, "train.eval_every=2"), steps=[1, 2])


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("self.count = itertools.count()", "save its state, because method.count is a count"),
        ("self.squash = torch.tanh", "starts again from step 0, because method.squash became"),
        ("self.network.register_forward_hook(lambda *_: None)", "Network gained or lost a hook"),
    ],
)
def test_what_cannot_be_saved_is_named_and_spoils_no_run(tmp_path, caplog, change, said):
    config = own(tmp_path, f"{PLAIN}\n    def after_step(self, batch):\n        {change}\n")
    whole = run(config, CPU, keeper=(kept := Kept()))
    again = run(config, CPU, keeper=Kept(kept.states.get(3)))
    assert said in caplog.text and again.measured["val_loss"] == whole.measured["val_loss"]


@pytest.mark.parametrize("recompute", [False, True])
def test_it_resumes_on_a_transformers_backbone(tmp_path, recompute):
    from transformers import Dinov2Config, Dinov2Model

    shape = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "patch_size": 4}
    Dinov2Model(Dinov2Config(image_size=16, **shape)).save_pretrained(tmp_path)
    words = [f"train.backbone={tmp_path}", "train.weights=pretrained"]
    assert_resumes(configured("erm", *words, f"resources.recompute={recompute}"), steps=[2])


def test_a_save_that_fails_or_a_state_that_is_nonsense_spoils_no_run(caplog):
    whole, kept = run(configured("erm"), CPU), Kept(b"nonsense")
    with patch.object(kept, "keep", side_effect=OSError(28, "No space left on device")):
        assert run(configured("erm"), CPU, keeper=kept).predictions == whole.predictions
    assert caplog.text.count("No space left") == caplog.text.count("from step 0") == 1


def test_a_state_cannot_rewrite_a_configuration():
    (holder := nn.Module()).config = configured("erm")
    snapshot = Snapshot(holder)
    forged = {"kind": "object", "class": "raydg.spec.run:RunConfig", "items": [], "hooks": 0}
    snapshot.tree["items"][-1][1] |= forged
    with pytest.raises(Unsaveable):
        Restorer(snapshot.tensors, CPU).restore(snapshot.tree, holder)
    assert holder.config.algorithm == "erm"


def test_a_run_that_is_shorter_than_the_interval_saves_nothing():
    (kept := Kept()).minutes = 10
    with patch("raydg.training.loop.state_bytes") as saving:
        assert "error" not in run(configured("erm"), CPU, keeper=kept).measured
    assert not saving.called


def test_the_loss_scale_and_a_layout_of_channels_come_back():
    def build():
        layer = nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last)
        return [layer, torch.optim.Adam(layer.parameters()), torch.GradScaler("cpu", 8, 2, 0.5, 1)]

    layer, optimizer, scaler = saved = build()
    scaler.scale(layer(torch.ones(1, 3, 3, 3)).sum()).backward()
    scaler.step(optimizer), scaler.update()
    snapshot = Snapshot(saved)
    layer, optimizer, scaler = Restorer(snapshot.tensors, CPU).restore(snapshot.tree, build())
    assert scaler.get_scale() == 16 and layer.weight.equal(saved[0].weight)
    assert optimizer.state[layer.weight]["exp_avg"].stride() == layer.weight.stride()


def test_a_gpus_tensors_and_stream_go_back_to_the_gpu(monkeypatch):
    """The meta device stands in for it."""
    streams, gpu, config = [], torch.device("meta"), configured("erm")
    module = type("Gpu", (), {"get_rng_state": lambda _: torch.tensor([7], dtype=torch.uint8)})
    module.set_rng_state = lambda stream, device: streams.append((stream.tolist(), device))
    monkeypatch.setattr(torch, "get_device_module", lambda _: module)
    state = State(state_bytes({"moment": torch.ones(2), "count": torch.ones(())}, config, gpu, 0))
    state._about["tree"]["items"][0][1]["on_cpu"] = False
    state.restore(objects := {}, config, gpu)
    assert objects["moment"].is_meta and objects["count"].is_cpu and streams == [([7], gpu)]


def test_a_damaged_or_half_written_state_is_passed_over(tmp_path, caplog):
    (states := SavedStates(Folder(tmp_path))).put("ab", 9, b"earlier")
    (earlier,) = tmp_path.glob("states/*")
    states.put("ab", 10, b"later")
    (later,) = tmp_path.glob("states/*")
    earlier.write_bytes(b"earlier")  # As if the writer had been killed before it could delete that.
    assert SavedStates(Folder(tmp_path)).latest("ab") == b"later"
    later.write_bytes(b"lat")
    later.with_name(f".{later.name}.0.tmp").touch()
    assert SavedStates(Folder(tmp_path)).latest("ab") == b"earlier"
    assert "is damaged" in caplog.text and [*tmp_path.glob("states/*")] == [earlier]


@pytest.mark.parametrize("minutes", [1e-9, 10], ids=["killed", "told"])
def test_train_with_save_resumes(tmp_path, monkeypatch, minutes):
    spec, steps, step = SPEC | {"methods": ["faft"]}, [], Trainer.step
    words = ["train.steps=6", f"resources.checkpoint_minutes={minutes}"]

    def ending(trainer):
        steps.append(trainer.steps_done)
        if steps == [0, 1, 2, 3] and minutes < 1:
            raise KeyboardInterrupt
        if steps == [0, 1, 2] and minutes > 1:
            os.kill(os.getpid(), signal.SIGTERM)
        return step(trainer)

    whole = raydg.train(spec, overrides=words)
    monkeypatch.setattr(Trainer, "step", ending)
    monkeypatch.setattr(keeping, "REPORT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        raydg.train(spec, overrides=words, save=tmp_path / "model.safetensors")
    steps[:] = [None]
    resumed = raydg.train(spec, overrides=words, save=tmp_path / "model.safetensors")
    assert steps[1:] == [3, 4, 5] and resumed.scores == whole.scores
    assert [*tmp_path.iterdir()] == [tmp_path / "model.safetensors"]
