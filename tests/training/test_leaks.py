"""Nothing of a target reaches training, by its pixels, classes, scale or through weights."""

import json
import shutil

import numpy as np
import pytest
import safetensors
from PIL import Image

from raydg import train
from raydg.analysis import class_table
from raydg.data.cache.usable import usable_data
from raydg.errors import InputError
from raydg.spec.run import RunConfig
from raydg.style.kinds import KINDS
from tests.data.copies import read_for
from tests.data.pictures import deep, png
from tests.methods.runs import on_cpu  # noqa: F401
from tests.search.searches import SPEC, search_here

DOMAINS, CLASSES = ("a", "b", "t"), ("cat", "dog", "emu")
BEFORE_SCORING = ["val_acc", "val_loss", "val_shifted", "source_acc", "checkpoint_step"]
SCORES = [*BEFORE_SCORING, "test_acc"]
EVERY_KIND = "+".join(KINDS)
WAYS = {
    "erm": ["methods=erm"],
    "views": ["methods=fagt", "space.alpha=0.5"],
    "frozen": ["methods=faft", "train.frozen=true", "space.eta=0.5"],
    "kinds": ["methods=multiview", f"space.kinds={EVERY_KIND}"],
    "frozen kinds": ["methods=multiview", f"space.kinds={EVERY_KIND}", "train.frozen=true"],
    "domainbed": ["methods=erm", "data.split=domainbed"],
}


def picture(domain, label, n, side=16):
    noise = np.random.default_rng(list(f"{domain}{label}{n}".encode()))
    pixels = noise.integers(0, 160, (side, side, 3), np.uint8)
    pixels[..., CLASSES.index(label) if label in CLASSES else 0] += 90
    return pixels


def write(root, domains=DOMAINS, classes=CLASSES, count=8, side=16, bits=8):
    for domain in domains:
        for label in classes:
            (root / domain / label).mkdir(parents=True, exist_ok=True)
            for n in range(count):
                pixels = picture(domain, label, n, side)
                content = png(deep(pixels, bits) if bits > 8 else pixels)
                (root / domain / label / f"{n}.png").write_bytes(content)
    return root


def small(root):
    data = [f"data.root={root}", "data.max_per_class=null", "data.val_fraction=0.25"]
    return [*data, "targets=t", "train.steps=6", "train.eval_every=2"]


def trained(root, *overrides, **options):
    return train(SPEC | {"methods": "erm"}, overrides=[*small(root), *overrides], **options)


def columns(run, names):
    return {name: run.row[name] for name in names}


def half_of_the_target_in_a_source(root):
    for file in sorted((root / "t").rglob("*.png"))[::2]:  # In another format, and another name.
        Image.open(file).save(root / "a" / file.parent.name / f"{file.stem} (t).bmp")
    return 12


def every_file_twice(root):
    for file in [*(root / "a").rglob("*.png"), *(root / "b").rglob("*.png")]:
        shutil.copy(file, file.with_stem(f"{file.stem} copy"))
    return 48


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("copy", [half_of_the_target_in_a_source, every_file_twice])
def test_a_folder_with_copies_scores_as_the_clean_one(tmp_path, copy, way):
    clean = trained(write(tmp_path), *WAYS[way])
    copies = copy(tmp_path)
    again = trained(tmp_path, *WAYS[way])
    assert (clean.row["copies_left_out"], again.row["copies_left_out"]) == (0, copies)
    assert again.row["val_loss"] == pytest.approx(clean.row["val_loss"], rel=1e-5)
    exact = [name for name in SCORES if name != "val_loss"]
    assert columns(again, exact) == columns(clean, exact)


def test_a_capped_source_takes_nothing_from_the_rest_of_the_target(tmp_path):
    write(tmp_path, count=12)
    for file in sorted((tmp_path / "t").rglob("*.png"))[1:]:
        shutil.copy(file, tmp_path / "a" / file.parent.name / f"t{file.name}")
    target = {picture("t", label, n).tobytes() for label in CLASSES for n in range(12)}
    config = RunConfig.model_validate_json(trained(tmp_path, "data.max_per_class=4").row["config"])
    usable = usable_data(config.reading)
    assert usable.left_out and usable.counts()["t"] == 21
    assert not target & {image.tobytes() for image in usable.images[usable.is_in(["a", "b"])]}


def test_an_official_split_keeps_its_validation_image_and_loses_the_copy(tmp_path):
    for domain in DOMAINS:
        for split, count in {"train": 4, "val": 2}.items():  # The first two are in both.
            write(tmp_path / "part", [domain], count=count)
            (tmp_path / "set" / domain).mkdir(parents=True, exist_ok=True)
            (tmp_path / "part" / domain).rename(tmp_path / "set" / domain / split)
    usable = read_for(tmp_path / "set", "t")
    assert usable.counts() == {"a": 12, "b": 12, "t": 18}
    assert usable.is_val[usable.is_in(["a"])].sum() == 6


def test_a_source_that_is_left_out_is_not_trained_on_through_its_copies(tmp_path):
    shutil.copy(write(tmp_path / "set") / "b/cat/0.png", tmp_path / "set/a/cat/b.png")
    runs = search_here(
        tmp_path / "out", *small(tmp_path / "set"), "methods=erm", "search.lodo=true"
    )
    kept = {}
    for config in map(RunConfig.model_validate_json, runs.config):
        kept[config.holdout] = usable_data(config.reading).counts()
    assert (kept["b"]["a"], kept["b"]["b"], kept["a"]["a"], kept["a"]["b"]) == (24, 24, 25, 23)


@pytest.mark.parametrize("make", [lambda old, new: new.symlink_to(old), shutil.copytree])
@pytest.mark.parametrize("original", ["t", "a"])
def test_a_domain_that_is_a_copy_or_a_link_is_refused_by_name(tmp_path, make, original):
    make(write(tmp_path) / original, tmp_path / "latest")
    with pytest.raises(InputError, match="Every image of the domain") as refusal:
        trained(tmp_path)
    assert "'latest'" in str(refusal.value) and repr(original) in str(refusal.value)
    assert trained(tmp_path, "sources=[a, b]").row["copies_left_out"] == 0


TARGETS = {
    "another class": {"classes": ("bat", *CLASSES)},
    "fewer classes": {"classes": CLASSES[1:]},
    "more bits": {"bits": 16},
    "8 bits": {"bits": 8},
    "larger": {"side": 40},
    "one image": {"classes": ("dog",), "count": 1},
    "many images": {"count": 30},
}


@pytest.mark.parametrize("way", ["erm", "views", "frozen", "kinds", "frozen kinds"])
def test_nothing_before_the_final_scoring_depends_on_the_target(tmp_path, way):
    def outcome():
        run = trained(tmp_path / "set", *WAYS[way], save=(model := tmp_path / "m.safetensors"))
        return columns(run, BEFORE_SCORING), run.curve.to_dict(), model.read_bytes()

    write(tmp_path / "set", bits=12)
    usual = outcome()
    for name, change in TARGETS.items():
        shutil.rmtree(tmp_path / "set/t")
        write(tmp_path / "set", ["t"], **{"bits": 12} | change)
        assert outcome() == usual, name


def test_a_class_that_no_source_has_counts_as_wrong_and_is_counted(tmp_path, raydg):
    root, search = write(tmp_path / "set"), ["methods=erm", "search.save_models=true"]
    clean = search_here(tmp_path / "clean", *small(root), *search)
    write(root, ["t"], ["bat"])
    half_of_the_target_in_a_source(write(root, ["a"], ["bat"], count=0))
    runs = search_here(tmp_path / "out", *small(root), *search)
    assert list(runs.test_acc) == pytest.approx(list(clean.test_acc * 24 / 32))
    assert (set(runs.unknown_class_images), set(runs.copies_left_out)) == ({8}, {16})
    caption = " ".join(raydg("table", tmp_path / "out")[1].split())
    assert "count as wrong: 8 for t." in caption and "or of others: 16 for t." in caption
    by_class, before = (class_table(tmp_path / name)["mean"].tolist() for name in ("out", "clean"))
    assert by_class == [0, *before]
    (model,) = (tmp_path / "out/models").rglob("*.safetensors")
    with safetensors.safe_open(model, "numpy") as file:
        assert json.loads(file.metadata()["raydg"])["classes"] == list(CLASSES)


def test_weights_that_have_seen_the_target_are_refused(tmp_path):
    root, first, second = write(tmp_path / "set"), *(tmp_path / f"{n}.safetensors" for n in "12")
    trained(root, save=first)
    trained(root, f"train.weights={first}", "sources=b", save=second)
    for weights, overrides in [
        (first, ["targets=a"]),
        (second, ["targets=a"]),  # It saw `a` through its own starting weights.
        (first, ["search.lodo=true"]),
    ]:
        with pytest.raises(InputError, match="has seen the held-out domain 'a'"):
            trained(root, f"train.weights={weights}", *overrides)
