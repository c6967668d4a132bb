"""What a model says of itself, from a real search that held out each of its sources."""

import io
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from torch.testing import assert_close

import raydg as package
from raydg import combine_models, load_model
from raydg.training.saved.file import read_model
from tests.search.searches import SPEC, search_here, write_images
from tests.shipping.models import images
from tests.shipping.test_export import EXAMPLE

SHIP = SPEC | {
    "methods": [{"name": "erm", "space": {}}],
    "space": {},
    "targets": "none",
    "train": {"backbone": "convnet", "width": 32, "frozen": True, "precision": "float32"}
    | {"head_init": "probe", "neck": 0, "steps": 0},
    "recipe": None,
    "search": {"seeds": 2, "lodo": True},
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("trust") / "images")


@pytest.fixture(scope="module")
def out(root):
    search_here(root.with_name("out"), f"data.root={root}", spec=SHIP)
    return root.with_name("out")


@pytest.fixture(scope="module")
def model(out):
    return out / "models/erm/none"


@pytest.fixture(scope="module")
def unrelated(root):
    (folder := root.with_name("unrelated") / "3").mkdir(parents=True)
    for number, shade in enumerate(np.random.default_rng(0).integers(256, size=(24, 2, 2, 3))):
        Image.fromarray(np.uint8(shade)).save(folder / f"{number}.png")
    return folder.parent


def test_the_card_the_export_the_table_and_the_report_lead_with_held_out_sources(
    out, model, tmp_path, raydg
):
    scores = package.load_runs(out).groupby("holdout").holdout_acc.mean()
    card = read_model(model / "trial-0.safetensors").card
    assert card.estimate.per_domain == pytest.approx(scores.to_dict())
    assert (card.estimate.accuracy, card.estimate.worst) == pytest.approx(
        (scores.mean(), scores.min())
    )
    about = json.loads(load_model(model).export(tmp_path / "model.pt2").read_text())
    assert next(iter(about.items())) == ("estimate", card.estimate.model_dump())
    printed = raydg("table", out)[1].splitlines()
    shown = [f"{100 * score:.1f}" for score in (scores.mean(), scores.min(), *scores)]
    assert printed[0].startswith("Estimate for a new site") and printed[4].split()[1:-1] == shown
    assert package.domain_table(out).estimate.item() == pytest.approx(100 * scores.mean())
    raydg("report", out, "--out", page := tmp_path / "report.html")
    assert re.search("<h3>(.*)</h3>", page.read_text())[1].startswith("Estimate for a new site")


def test_a_model_has_no_estimate_until_a_later_command_holds_sources_out(
    root, model, tmp_path, raydg
):
    words, own = [f"data.root={root}"], tmp_path / "models/erm/none"
    search_here(tmp_path, *words, "search.lodo=false", spec=SHIP)
    before = load_model(own)
    assert before.estimate is None and "no estimate" in raydg("table", tmp_path)[1]
    assert "no estimate" in raydg("predict", own, root / "fonts/val/1")[2]
    search_here(tmp_path, *words, spec=SHIP)
    after = load_model(own)
    assert after.card == load_model(model).card
    temperature = after.card.members[0].temperature
    tempered = (before.of_images(images()).log() / temperature).softmax(dim=1)
    assert abs(temperature - 1) > 0.1
    assert_close(after.of_images(images()), tempered)
    combine_models([before, after], both := tmp_path / "both.safetensors", [1, 3])
    expected = 0.25 * before.of_images(images()) + 0.75 * tempered
    assert_close(load_model(both).of_images(images()), expected)
    assert load_model(both).estimate is None


def test_a_replayed_run_gives_the_searchs_model(out, model):
    assert package.train(out, trial=0).model.card == load_model(model).card


def test_the_target_changes_nothing_of_what_a_model_says(tmp_path):
    files = []
    for scrambled in ([], ["photos"]):
        root, out = write_images(tmp_path / "images", *scrambled), tmp_path / str(len(files))
        search_here(
            out, f"data.root={root}", "targets=photos", "search.save_models=true", spec=SHIP
        )
        files.append(out / "models/erm/photos/trial-0.safetensors")
    assert files[0].read_bytes() == files[1].read_bytes()
    assert list(load_model(files[0]).estimate["per_domain"]) == ["fonts", "handwriting"]


def test_predict_and_the_manuals_program_agree_on_every_unsure(
    root, model, unrelated, tmp_path, raydg, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    raydg("export", model, "--out", "model.onnx")
    exec(EXAMPLE.read_text(), program := {})
    card, seen = load_model(model).card, set()
    for accuracy in (0.0, card.thresholds[len(card.thresholds) // 2].reaches, 0.999):
        words = ["predict", model, root / "photos/val", unrelated, "--accuracy", accuracy]
        table = pd.read_csv(io.StringIO(raydg(*words, "--format", "csv")[1]))
        assert table.columns[-1] == "unsure"
        assert [program["is_unsure"](path, accuracy) for path in table.image] == [*table.unsure]
        assert [row["unsure"] for row in json.loads(raydg(*words, "--json")[1])] == [*table.unsure]
        assert [line.endswith("\tunsure") for line in raydg(*words)[1].splitlines()] == [
            *table.unsure
        ]
        seen.add(table.unsure.sum())
    assert len(seen) == 3 and min(seen) > 0 and max(seen) == len(table)


def test_a_pt2_file_gives_the_likeness_on_request(model, tmp_path):
    import torch

    loaded = load_model(model)
    loaded.export(tmp_path / "model.pt2", likeness=True)
    exported = torch.export.load(tmp_path / "model.pt2").module()
    assert_close(exported(images()), loaded.answers(images())[:2])


def test_a_folder_far_from_the_sources_is_named(root, model, unrelated, raydg):
    for command in ("predict", "evaluate"):
        assert "do not hold" in raydg(command, model, unrelated)[2]
        assert "do not hold" not in raydg(command, model, root / "fonts/val")[2]
    loaded = load_model(model)
    assert [loaded.evaluate(one)["estimate_holds"] for one in (unrelated, root)] == [False, True]
    loaded.members[0].likeness.reach.fill_(np.inf)
    assert loaded.evaluate(unrelated)["estimate_holds"] is None


def test_evaluate_lists_what_predict_gets_wrong(root, model, raydg):
    site = root / "photos/val"
    answers = load_model(model).classify(site, 0.3)
    wrong = answers[answers["class"] != [path.split("/")[-2] for path in answers.index]]
    words = ["evaluate", model, site, "--accuracy", 0.3, "--mistakes"]
    scores = json.loads(raydg(*words, "--json")[1])
    ranked = wrong.sort_values("probability", ascending=False)
    assert [str(site / one["image"]) for one in scores["mistakes"]] == [*ranked.index]
    assert scores["answered"] == pytest.approx(1 - answers.unsure.mean())
    assert scores["accuracy_interval"][0] < scores["accuracy"] < scores["accuracy_interval"][1]
    assert all(one["image"] in raydg(*words)[1] for one in scores["mistakes"][:1])


def test_an_answer_that_is_no_number_names_no_class(root, model):
    (broken := load_model(model)).members[0].method.network.classifier.bias.data.fill_(np.nan)
    answers = broken.classify(root / "photos/val/9")
    assert answers["class"].isna().all() and answers.unsure.all()
    scores = json.loads(
        json.dumps(broken.evaluate(root / "photos/val", mistakes=True), allow_nan=False)
    )
    assert scores["accuracy"] == 0 and scores["mistakes"][0]["predicted"] is None


def test_an_accuracy_in_per_cent_is_refused(root, model, raydg):
    status, out, errors = raydg("predict", model, root, "--accuracy", 95)
    assert (status, out) == (2, "") and "such as 0.95" in errors


def test_only_with_images_does_a_report_hold_any(out, tmp_path, raydg):
    page = tmp_path / "report.html"
    for words, shows in [([], False), (["--images"], True)]:
        assert raydg("report", out, "--out", page, *words)[0] == 0
        text = page.read_text()
        assert ("image/jpeg" in text, ".png" in text) == (shows, shows)
    answers = package.load_predictions(out, holdout="photos", domain="photos", label="0")
    row = re.search(r"on each class.*?<tbody>(.*?)</tr>", text, re.S)[1]
    assert (
        re.findall(r'">([^<]+)</span>', row)[-1] == f"{100 * (answers.predicted == '0').mean():.0f}"
    )


def test_a_table_outlives_its_predictions(out, tmp_path, raydg):
    shutil.rmtree(shutil.copytree(out, tmp_path / "out") / "predictions")
    status, said, errors = raydg("table", tmp_path / "out", "--spread", "ci")
    assert (
        status == 0 and "seeds alone" in " ".join(said.split()) and "missing or damaged" in errors
    )
