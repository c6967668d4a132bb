"""Only new images go through a frozen backbone, and no feature depends on what the cache held."""

import shutil
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from raydg.cache import cache_root
from raydg.spec.bank import View
from raydg.spec.schema import TrainSpec
from raydg.training.frozen import attention
from raydg.training.frozen.extractor import Extractor, compute_part, new_images
from raydg.training.frozen.parts import extraction_of, parts_of
from raydg.training.frozen.passes import Passes, digest_of
from raydg.training.frozen.screening import screen
from tests.methods.runs import CPU, configured
from tests.test_cache import every_damage, spoil
from tests.test_cache_keys import with_new_field

VIEWS = [View(), View("camera"), View("fourier", "a"), View("fourier", "b")]


def add(root, domain, names):
    for name in names:
        path = root / domain / f"class{name % 2}" / f"{name:03}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng([ord(domain), name])
        Image.fromarray(random.integers(256, size=(32, 32, 3), dtype=np.uint8)).save(path)


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("RAYDG_CACHE", str(tmp_path / "cache"))
    for domain in "abcd":
        add(tmp_path / "images", domain, range(10, 40, 3))
    return tmp_path / "images"


@pytest.fixture
def seen(monkeypatch):
    """For each view, the images that the backbone got. A batch is filled up with repeats."""
    images, forward = defaultdict(list), Extractor.forward

    def recording(extractor, batch, view, pool=None):
        images[view] += batch.unique(dim=0)
        return forward(extractor, batch, view, pool)

    monkeypatch.setattr(Extractor, "forward", recording)
    return images


def run_on(root, *words):
    frozen = ("train.frozen=true", "train.precision=float32", "data.image_size=32", "targets=d")
    return configured.__wrapped__("erm", f"data.root={root}", *frozen, *words)


def all_parts(root, shifted=False):
    parts = [part for part in parts_of(run_on(root)) if part.shifted == shifted]
    return [replace(part, view=view) for part in parts for view in VIEWS]


def computed(parts):
    return torch.cat([compute_part(part, CPU)["features"] for part in parts])


def test_only_new_images_are_passed_and_the_features_are_those_of_an_empty_cache(root, seen, raydg):
    computed(all_parts(root))
    assert [len(seen.pop(view)) for view in VIEWS] == [40] * 4
    add(root, "b", [0, 20, 99])
    shutil.rmtree(root / "c")
    (root / "d/class0/010.png").rename(root / "d/class1/moved.png")
    parts = all_parts(root.rename(root.with_name("elsewhere")))
    assert sum(new_images(part, CPU) for part in parts) == 3 + 3 + 3 + 33
    second_day = computed(parts)
    assert [len(seen.pop(view)) for view in VIEWS] == [3, 3, 3, 33], "b has other style images"
    assert "passes" in raydg("cache", "list")[1]
    raydg("cache", "clear", "features", "passes")
    assert torch.equal(computed(parts), second_day)
    assert [len(seen.pop(view)) for view in VIEWS] == [33] * 4


def test_shifted_images_are_known_by_their_corrupted_pixels(root, seen):
    computed(all_parts(root))
    seen.clear()
    first_day = computed(all_parts(root, shifted=True))
    assert sum(map(len, seen.values())) == len(first_day)
    seen.clear()
    add(root, "d", [0])
    assert torch.equal(computed(all_parts(root, shifted=True)), first_day) and not seen


def test_a_screen_serves_other_targets_and_the_full_pass_but_is_always_timed(root, seen):
    timed = 8 + 16
    for target, new in [("d", 30), ("a", 10)]:
        screen(run_on(root, f"targets={target}"), CPU)
        assert len(seen.pop(View())) == new + timed
    computed(part for part in parts_of(run_on(root)) if not part.shifted)
    assert not seen


def test_the_key_holds_all_that_a_feature_depends_on(root):
    source = extraction_of(run_on(root))

    def changed(section, **values):
        inner = getattr(source, section).model_copy(update=values)
        return source.model_copy(update={section: inner})

    key = Passes(source, View("adain", "a"), "styles", "cpu")
    others = [
        replace(key, extraction=changed("fingerprints", weights="other")),
        replace(key, extraction=changed("fingerprints", decoder="other")),
        replace(key, extraction=changed("data", image_size=16)),
        replace(key, extraction=changed("train", precision="bfloat16")),
        replace(key, extraction=source.model_copy(update={"style_size": 64})),
        replace(key, view=key.view._replace(code="other")),
        with_new_field(key, TrainSpec),
    ]
    assert key.name not in {other.name for other in others}
    assert replace(key, extraction=changed("fingerprints", data="other")).name == key.name


@every_damage
def test_workers_write_at_once_and_a_damaged_shard_is_dropped(root, damage):
    passes = Passes(extraction_of(run_on(root)), View(), "", "cpu")
    digests = [digest_of(np.uint8([number])) for number in range(40)]
    features = np.arange(1, 1 + 40 * 64, dtype=np.float32).reshape(40, 64)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: passes.add(digests[i::4], features[i::4]), [0, 1, 2, 3, 3, 3]))
    (passes.path / ".left-by-a-kill.tmp").write_bytes(b"half")
    spoil(next(cache_root().glob("passes/*/[!.]*")), damage)
    found = passes.find(digests)
    assert len(found) == 30 and len(list(passes.path.glob("*.safetensors"))) == 3
    assert all((row == features[digests.index(digest)]).all() for digest, row in found.items())


@pytest.mark.parametrize(
    "options",
    [{}, {"scale": 0.1, "attn_mask": None}, {"is_causal": True}, {"attn_mask": torch.eye(5) > 0}],
)
def test_attention_as_products_is_attention(options):
    inputs = torch.randn(3, 2, 2, 5, 4, generator=torch.Generator().manual_seed(0))
    with attention._AsProducts():
        found = F.scaled_dot_product_attention(*inputs, **options)
    torch.testing.assert_close(found, F.scaled_dot_product_attention(*inputs, **options))
