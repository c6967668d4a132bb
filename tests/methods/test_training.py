"""The loop that all methods share, and the DomainBed recipe in it."""

import math

import pytest
import torch
import torch.nn.functional as F

from raydg.data.feed.images import ImageSet
from raydg.models.backbones import build_backbone
from raydg.spec.load import load_spec
from raydg.spec.schema import TrainSpec
from raydg.training.evaluate import evaluate
from raydg.training.prepare.inputs import make_plan
from raydg.training.prepare.single import first_run
from raydg.training.run import run
from raydg.training.trainer import Trainer
from tests.methods.runs import configured, fit, keys, predicted, splits_of, trained, untrained


def domainbed(method, *overrides):
    spec = {"data": {"root": "demo://digits"}, "recipe": "domainbed", "methods": [method]}
    return make_plan(load_spec(spec | {"targets": ["photos"], "space": {}}, overrides))


def small_domainbed(method, seed=0):
    plan = domainbed(
        method,
        *keys("data", image_size=16, max_per_class=6),
        *keys("train", backbone="test_resnet", weights="none", steps=5, eval_every=2, batch_size=4),
        "resources.cpus_per_run=1",
    )
    return first_run(plan, plan.studies[0], seed)


def test_the_domainbed_recipe_is_the_protocol_of_2020():
    plan = domainbed("ccm")
    data, study = plan.spec.data, plan.studies[0]
    assert (data.image_size, data.split, data.val_fraction) == (224, "domainbed", 0.2)
    protocol = {
        **{"backbone": "resnet50", "weights": "tv_in1k", "freeze_bn": True, "augment": "domainbed"},
        **{"optimizer": "adam", "lr": 5e-5, "weight_decay": 0, "schedule": "constant"},
        **{"steps": 5001, "batch_size": 32, "batching": "per_domain", "eval_every": 300},
    }
    assert study.train.model_dump(include=set(protocol)) == protocol
    assert study.first["queue_size"] == 4 * 32 * 2
    assert (study.first["temperature"], study.first["ema_momentum"]) == (0.07, 0.999)


@pytest.mark.parametrize(
    ("name", "step"), [("erm", [[0] * 4 + [1] * 4]), ("ccm", [[0] * 4, [1] * 4])]
)
def test_a_domainbed_step_is_one_update_or_for_ccm_one_per_source(name, step):
    config, updates = small_domainbed(name), []
    method, splits = untrained(config), splits_of(config)
    loss = method.loss

    def watched(batch):
        updates.append((batch.domains.tolist(), method.network.classifier.bias.sum().item()))
        return loss(batch)

    method.loss = watched
    _, history = fit(method, splits.train(), splits.val())
    assert [domains for domains, _ in updates] == step * 5
    assert len({bias for _, bias in updates}) == len(updates)
    assert [checkpoint.step for checkpoint in history] == [2, 4, 5]


@pytest.mark.parametrize("frozen", [True, False])
def test_frozen_batch_norm_keeps_its_statistics_and_still_learns(frozen):
    config = small_domainbed("erm")
    train = config.train.model_copy(update={"freeze_bn": frozen})
    norm = trained(config.model_copy(update={"train": train})).network.backbone.bn1
    assert bool((norm.running_mean == 0).all() and (norm.running_var == 1).all()) == frozen
    assert (norm.weight != 1).any()


def test_ccm_freezes_batch_norm_by_itself_only_on_pretrained_weights(tmp_path):
    backbone = build_backbone(TrainSpec(backbone="test_resnet", weights="none"), 16).module
    torch.save(backbone.state_dict(), path := tmp_path / "weights.pth")

    def frozen(name, weights):
        # Keeping the probe would freeze the statistics under every method.
        train = keys("train", backbone="test_resnet", weights=weights, keep_probe="false")
        config = configured(name, *train)
        return not untrained(config).train().network.backbone.bn1.training

    assert [frozen("ccm", path), frozen("ccm", "none"), frozen("erm", path)] == [True, False, False]


@pytest.mark.parametrize("split", ["official", "domainbed"])
def test_images_count_equally_or_under_domainbed_domains_do(split):
    config = configured("erm", f"data.split={split}", "train.steps=20")
    method, train = trained(config), splits_of(config).train()
    uneven = ImageSet("", train.pixels, train.rows, train.labels, torch.tensor([7, len(train) - 7]))
    log_p = predicted(method, train.take(torch.arange(len(train))))
    correct = (log_p.argmax(dim=1) == train.labels).double()
    losses = F.nll_loss(log_p, train.labels, reduction="none")

    def mean(values):
        by_domain = (values[:7].mean() + values[7:].mean()) / 2
        return (by_domain if split == "domainbed" else values.mean()).item()

    scores = evaluate(method, uneven)
    assert (scores.acc, scores.loss) == pytest.approx((mean(correct), mean(losses)))
    assert scores.domain_acc == pytest.approx(
        [correct[:7].mean().item(), correct[7:].mean().item()]
    )


@pytest.mark.parametrize("name", ["erm", "fagt-ccm"])
@pytest.mark.parametrize("rule", ["best", "last"])
def test_the_method_is_left_at_the_chosen_checkpoint(name, rule):
    settings = keys("train", steps=10, eval_every=1, checkpoint=rule, schedule="constant")
    config = configured(name, *settings, "space.k=1")
    method, splits = untrained(config), splits_of(config)
    chosen, history = fit(method, splits.train(), splits.val())
    best = max(history, key=lambda checkpoint: checkpoint.val.acc)
    assert chosen == (best if rule == "best" else history[-1])
    assert evaluate(method, splits.val()) == chosen.val


def test_the_best_checkpoint_may_be_an_early_one():
    config = configured("erm", *keys("train", steps=60, eval_every=5))
    method, train = untrained(config), splits_of(config).train()
    mislabelled = ImageSet("", train.pixels, train.rows, (train.labels + 1) % 10, train.sizes)
    chosen, history = fit(method, train, mislabelled)
    assert chosen.val.acc > history[-1].val.acc
    assert evaluate(method, mislabelled) == chosen.val


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        ("constant", [1] * 45),
        ("step", [1] * 20 + [0.1] * 20 + [0.01] * 5),
        ("cosine", [(1 + math.cos(math.pi * epoch / 45)) / 2 for epoch in range(45)]),
    ],
)
def test_the_schedules(schedule, factors):
    settings = keys("train", epochs=45, width=2, batch_size=64, schedule=schedule)
    config, rates = configured("erm", *settings), []
    trainer = Trainer(untrained(config), splits_of(config).train())
    for _ in range(trainer.total_steps):
        trainer.step()
        rates.append(trainer.optimizers._by_name["main"].param_groups[0]["lr"] / config.train.lr)
    assert rates == pytest.approx(factors)


def test_cosine_by_epoch_holds_its_rate_through_each_epoch():
    config = configured("erm", *keys("train", epochs=3, width=2, schedule="cosine_by_epoch"))
    trainer, rates = Trainer(untrained(config), splits_of(config).train()), []
    for _ in range(trainer.total_steps):
        trainer.step()
        rates.append(trainer.optimizers._by_name["main"].param_groups[0]["lr"] / config.train.lr)
    assert trainer.steps_per_epoch > 1
    assert rates == pytest.approx([f for f in (1, 0.75, 0.25) for _ in range(len(rates) // 3)])


def test_a_run_that_diverges_is_an_error_without_scores():
    outcome = run(configured("erm", *keys("train", optimizer="sgd", lr=1e12)))
    assert outcome.measured["error"].startswith("Diverged")
    assert "val_acc" not in outcome.measured
