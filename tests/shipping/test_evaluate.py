import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from raydg import load_model
from raydg.errors import InputError
from raydg.shipping.evaluation import _labels
from tests.results.test_format_1 import STORED, write_shapes

MODEL = STORED / "models/fast/blue"


@pytest.fixture
def root(tmp_path):
    """With one class rare in `blue`, so that the two accuracies differ."""
    root = write_shapes(tmp_path / "shapes")
    for image in sorted(root.glob("blue/flat/*"))[3:]:
        image.unlink()
    return root


@pytest.fixture
def evaluated(raydg):
    def run(*words):
        status, out, err = raydg("evaluate", MODEL, *words, "--json")
        assert status == 0, err
        return json.loads(out)

    return run


def test_it_counts_predicts_answers(evaluated, raydg, root):
    answers = load_model(MODEL).predict(root).idxmax(axis=1)
    right = answers == [Path(image).parent.name for image in answers.index]
    per_class = right.groupby(lambda image: Path(image).parent.name).mean()
    assert right.mean() != per_class.mean()
    expected = {
        "images": 103,
        "accuracy": pytest.approx(right.mean()),
        "balanced_accuracy": pytest.approx(per_class.mean()),
        "per_class": pytest.approx(dict(per_class)),
        "per_domain": pytest.approx(dict(right.groupby(lambda i: Path(i).parts[-3]).mean())),
    }
    assert expected == {name: score for name, score in evaluated(root).items() if name in expected}
    _, out, err = raydg("evaluate", MODEL, root)
    assert out.splitlines()[1].split()[:2] == ["accuracy", f"{right.mean():.1%}"]
    assert "trained on green, red" in err


def test_other_layouts_of_the_same_images_score_alike(evaluated, root, tmp_path):
    expected = evaluated(root / "blue")
    assert expected["per_domain"] == {"blue": evaluated(root)["per_domain"]["blue"]}
    rows = [f"{image},blue,{image.parent.name}" for image in root.glob("blue/*/*")]
    (manifest := root / "labels.csv").write_text("\n".join(["path,domain,label", *rows]))
    assert evaluated(manifest) == expected
    for layout in ("split/blue/test/{}", "nested/blue/{}/monday"):
        for name in ("flat", "upright"):
            shutil.copytree(root / "blue" / name, tmp_path / layout.format(name.upper()))
        assert evaluated(tmp_path / layout.partition("/")[0] / "blue") == expected


@pytest.mark.parametrize("below", ["", "blue"])
def test_images_with_no_label_are_not_scored(evaluated, root, below):
    expected = evaluated(root / below)
    shutil.copytree(root / "blue/flat", root / "blue/no_label")
    assert evaluated(root / below) == expected


def test_classes_are_matched_by_name_not_by_place(evaluated, root):
    expected = evaluated(root / "blue")["per_class"]["upright"]
    shutil.rmtree(root / "blue/flat")
    assert evaluated(root / "blue")["per_class"] == {"upright": expected}


@pytest.mark.parametrize("below", ["", "blue"])
def test_an_unknown_class_is_refused(raydg, root, below):
    (root / "blue/flat").rename(root / "blue/flatt")
    status, out, err = raydg("evaluate", MODEL, root / below)
    assert (status, out) == (2, "") and "no class 'flatt'. Did you mean 'flat'?" in err


def test_a_name_that_fits_two_classes_is_not_scored_as_either():
    assert _labels(["B-", "B", "a"], ["A", "B", "B-"]) == {"a": 0, "B": 1, "B-": 2}
    with pytest.raises(InputError, match="'b' could be any of B, B-"):
        _labels(["b"], ["A", "B", "B-"])


def test_an_unreadable_file_stops_it_unless_skipped(evaluated, raydg, root):
    expected = evaluated(root)
    (root / "blue/flat/bad.png").write_text("no image")
    status, _, err = raydg("evaluate", MODEL, root)
    assert status == 2 and "bad.png" in err and "data.unreadable=skip" in err
    assert evaluated(root, "data.unreadable=skip") == expected


def test_a_key_that_would_do_nothing_is_refused(raydg, root):
    status, _, err = raydg("evaluate", MODEL, root, "data.image_size=32")
    assert status == 2 and "can only change" in err


def test_a_jpeg_without_its_end_is_kept_on_request(evaluated, raydg, root):
    Image.open(next(root.glob("blue/flat/*"))).convert("RGB").save(cut := root / "blue/flat/a.jpg")
    cut.write_bytes(cut.read_bytes()[:-10])
    status, _, err = raydg("evaluate", MODEL, root)
    assert status == 2 and "it is truncated" in err
    assert evaluated(root, "data.keep_truncated=true")["images"] == 104
