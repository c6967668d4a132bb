"""A key changes with every setting, except those that it declares irrelevant, which truly are."""

from collections import defaultdict
from dataclasses import fields, is_dataclass, replace

import pytest
import safetensors.torch
import torch
from pydantic import BaseModel, create_model

from raydg import cache
from raydg.spec.run import configure_decoder
from raydg.spec.schema import NOT_OF_THE_BACKBONE, DataSpec, StyleSpec, TrainSpec
from raydg.training.frozen.extractor import compute_part
from raydg.training.frozen.parts import parts_of
from tests.methods.runs import configured, on_cpu, untrained  # noqa: F401

SMALL = ("data.max_per_class=2", "train.width=8", "style.steps=1")
PROBED = (*SMALL, "train.head_init=probe")
OTHER_VALUES = {
    **{"epochs": 1, "steps": 4, "batch_size": 6, "batching": "per_domain", "eval_every": 2},
    **{"checkpoint": "last", "keep_probe": True, "optimizer": "sgd", "lr": 0.5, "head_lr": 0.5},
    **{"momentum": 0.1, "weight_decay": 0.5, "schedule": "step", "dropout": 0.5, "neck": 4},
    **{"view_passes": "separate", "average": True, "head_init": "zero", "balance_classes": True},
    **{"augment": "domainbed", "freeze_bn": True, "compile": True, "centre": "domain"},
}


def with_new_field(holder, section):
    """`holder`, where each instance of `section` has gained a field, as in a later release."""
    if isinstance(holder, section):
        return create_model("Later", __base__=section, novel=(int, 1))(**dict(holder))
    if isinstance(holder, BaseModel):
        return holder.model_copy(update={n: with_new_field(v, section) for n, v in holder})
    if is_dataclass(holder):
        values = {field.name: getattr(holder, field.name) for field in fields(holder)}
        return replace(holder, **{n: with_new_field(v, section) for n, v in values.items()})
    return holder


def test_a_new_field_changes_every_key_that_holds_its_section(monkeypatch):
    keys, look_up = {}, cache.look_up

    def recording(key):
        keys[type(key).__name__] = key
        return look_up(key)

    monkeypatch.setattr(cache, "look_up", recording)
    untrained(configured.__wrapped__("matchdg", *PROBED))
    untrained(configured.__wrapped__("fast", *SMALL, "train.frozen=true", "style.alphas=1"))
    for name, section in [
        ("ProbeKey", TrainSpec),
        ("MatchesKey", TrainSpec),
        ("Part", TrainSpec),
        ("Part", DataSpec),
        ("ListingKey", DataSpec),
        ("DecoderKey", DataSpec),
        ("DecoderKey", StyleSpec),
    ]:
        assert with_new_field(keys[name], section).name != keys[name].name, (name, section)
        assert replace(keys[name]).name == keys[name].name


def test_a_decoders_file_keeps_its_stored_name_until_a_new_key_of_style_is_set():
    decoder = configure_decoder(configured("fast", *SMALL))
    later = with_new_field(decoder, StyleSpec)
    changed = later.model_copy(update={"style": later.style.model_copy(update={"novel": 2})})
    assert decoder.key == later.key != changed.key


@pytest.fixture
def results(monkeypatch):
    """By the type and name of a key, the contents that were computed for it. Nothing is reused."""
    found = defaultdict(set)

    def always_computing(key, compute):
        content = b"".join(compute())
        found[type(key).__name__, key.name].add(content)
        return cache.cached(key, lambda: [content])

    for module in ("data.feed.arrays", "training.frozen.extractor"):
        monkeypatch.setattr(f"raydg.{module}.cached", always_computing)
    monkeypatch.setattr("raydg.training.frozen.passes.Passes.find", lambda *_: {})
    return found


@pytest.mark.parametrize("frozen", [False, True])
def test_what_a_key_ignores_changes_nothing_in_the_result(frozen, results, monkeypatch):
    monkeypatch.setattr(torch.nn.Module, "compile", lambda _: None)
    assert set(OTHER_VALUES) == NOT_OF_THE_BACKBONE
    config = configured("matchdg", *PROBED, f"train.frozen={frozen}")
    for name, value in OTHER_VALUES.items():
        if frozen and name == "augment":  # A spec refuses this, since features have no pixels.
            continue
        train = config.train.model_copy(update={name: value})
        params = config.params | {"ema_momentum": 0.9}
        changed = config.model_copy(update={"train": train, "params": params})
        untrained(changed)
        if frozen:
            for part in parts_of(changed):
                compute_part(part)
    assert {len(contents) for contents in results.values()} == {1}
    kinds = [kind for kind, _ in results]
    # A probe depends on `neck`, `centre` and `balance_classes`, and matches on six keys and on
    # their epochs, which `batching` changes here.
    assert (kinds.count("ProbeKey"), kinds.count("MatchesKey")) == (1 + 3, 1 + 7 - frozen)
    if frozen:
        assert {name for kind, name in results if kind == "Part"} == {
            part.name for part in parts_of(config)
        }


def test_seeds_share_a_probe_only_if_they_share_their_backbone(results):
    config = configured("erm", *PROBED)
    # A transformers model that trains from no weights has such an entry too, for its architecture.
    architecture = cache.add_entry("weights", safetensors.torch.save({}))
    fingerprints = config.fingerprints.model_copy(update={"weights": architecture})
    for seed in (0, 1):
        untrained(config.model_copy(update={"seed": seed, "fingerprints": fingerprints}))
    assert [len(contents) for contents in results.values()] == [1, 1]
