import numpy as np
import pytest
from PIL import Image

PREVIEW = ["style", "preview", "quickstart"]
SMALL = ["data.max_per_class=6", "style.steps=100", "resources.cpus_per_run=1"]


def test_preview_draws_the_images_that_its_seed_picks(tmp_path, raydg):
    pictures = []
    for seed, methods in enumerate(["[fagt]", "[erm]"]):
        out = tmp_path / f"{seed}.png"
        said = raydg(*PREVIEW, *SMALL, f"methods={methods}", "--seed", seed, "--out", out)
        assert said[:2] == (0, f"{out}\n")
        pictures.append(np.asarray(Image.open(out).convert("L")))
    dark = (pictures[0] < 128).mean(axis=0) > 0.25
    assert (np.diff(dark.astype(int)) == 1).sum() >= 18  # content, style, six α, four η, six kinds
    assert (pictures[0] != pictures[1]).mean() > 0.2


@pytest.mark.parametrize("name", ["preview.txt", "absent/preview.png"])
def test_preview_refuses_a_path_that_it_cannot_write(tmp_path, raydg, name):
    status, _, errors = raydg(*PREVIEW, "--out", tmp_path / name)
    assert status == 2 and "--out must be" in errors
