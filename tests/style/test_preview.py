import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from raydg.cli.main import app
from raydg.errors import InputError

SMALL = ["data.max_per_class=6", "style.steps=100", "resources.cpus_per_run=1"]


def preview(out, *arguments):
    command = ["style", "preview", "quickstart", *SMALL, *arguments, "--out", str(out)]
    return CliRunner().invoke(app, command, catch_exceptions=False).stdout


def test_preview_draws_the_images_that_its_seed_picks(tmp_path):
    pictures = []
    for seed, methods in enumerate(["[fagt]", "[erm]"]):
        out = tmp_path / f"{seed}.png"
        assert preview(out, f"methods={methods}", "--seed", str(seed)) == f"{out}\n"
        pictures.append(np.asarray(Image.open(out).convert("L")))
    dark = (pictures[0] < 128).mean(axis=0) > 0.25
    assert (np.diff(dark.astype(int)) == 1).sum() >= 12  # content, style, six α and four η
    assert (pictures[0] != pictures[1]).mean() > 0.2


@pytest.mark.parametrize("name", ["preview.txt", "absent/preview.png"])
def test_preview_refuses_a_path_that_it_cannot_write(tmp_path, name):
    with pytest.raises(InputError, match="--out must be"):
        preview(tmp_path / name)
