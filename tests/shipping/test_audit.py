"""`raydg audit`, on coloured blotches whose wrong labels and copies are planted."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from raydg.analysis.statistics.labels import support
from tests.results.test_format_1 import STORED
from tests.search.searches import search_here
from tests.shipping.test_trust import SHIP

COLOURS = {"red": (170, 60, 60), "green": (60, 170, 60), "=blue": (60, 60, 170)}
SWAPPED = {"a/green/swapped.png": "red", "c/red/swapped.png": "=blue"}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("audit") / "images", np.random.default_rng(0)
    paths = {f"{d}/{c}/{n}.png": c for d in "abc" for c in COLOURS for n in range(12)} | SWAPPED
    for path, colour in paths.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        blotches = np.uint8(COLOURS[colour] + random.integers(-50, 50, (4, 4, 3)))
        Image.fromarray(blotches).resize((64, 64), Image.BICUBIC).save(root / path)
    Image.open(root / "a/red/3.png").resize((40, 40)).save(root / "b/red/copy.jpg", quality=90)
    search_here(root.with_name("out"), f"data.root={root}", "data.max_per_class=null", spec=SHIP)
    return root.with_name("out")


def test_it_finds_the_wrong_labels_and_the_copy(out, raydg):
    status, said, _ = raydg("audit", out, "--format", "csv")
    found = pd.read_csv(io.StringIO(said))
    assert status == 0
    assert [*found][:6] == ["image", "domain", "label", "predicted", "probability", "finding"]
    labels, copies = (found[found.finding == finding] for finding in ("label", "copy"))
    assert len(labels) < 5
    assert dict(zip(found.image[:2], found.predicted.str.lstrip("'"), strict=False)) == SWAPPED
    assert [*copies.image] == [*copies.copy_of][::-1] == ["a/red/3.png", "b/red/copy.jpg"]
    text = raydg("audit", out)[1]
    assert f"{len(labels)} labels to check" in text and "1 near copy across" in text


def test_labels_need_no_images_and_copies_find_them_where_they_are_now(
    out, tmp_path, raydg, monkeypatch
):
    root = out.with_name("images")
    monkeypatch.setenv("RAYDG_CACHE", str(tmp_path / "cache"))
    moved = shutil.move(root, tmp_path / "moved")
    try:
        assert "swapped.png" in raydg("audit", out, "--no-copies")[1]
        status, _, errors = raydg("audit", out)
        assert status == 2 and "data.root=PATH" in errors
        assert "1 near copy" in raydg("audit", out, f"data.root={moved}")[1]
    finally:
        shutil.move(moved, root)


def test_a_class_that_a_whole_site_mistakes_ranks_below_a_wrong_label():
    random = np.random.default_rng(0)
    answers = [[0.9, 0.09, 0.01]] * 21 + [[0.9, 0.01, 0.09]] * 20
    noisy = np.array(answers) * random.uniform(0.9, 1.1, (41, 3))
    labels = np.array([0] * 20 + [1] + [2] * 20)
    supported = support(noisy, labels)
    assert supported[20] < 0.1 and np.delete(supported, 20).min() > 0.5


def test_a_folder_without_predictions_is_refused(raydg):
    status, _, errors = raydg("audit", STORED)
    assert status == 2 and "no predictions" in errors
