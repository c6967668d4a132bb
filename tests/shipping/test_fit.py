"""`raydg fit`, on tiny backbones that need no download."""

import json
import shutil
from unittest.mock import patch

import pytest
import yaml

import raydg as package
from raydg.errors import InputError
from raydg.shipping.fitting import planning, portfolio
from raydg.shipping.fitting.portfolio import LARGE, SMALL, Means
from raydg.spec.load import load_spec
from raydg.spec.studies import plan_studies
from tests.search.searches import in_this_process, search_here, write_images

TINY = "{backbone: convnet, frozen: true, width: 16, image_size: 16}"
QUICK = ["search.trials=1", "search.seeds=1", "resources.cpus_per_run=1"]
ONE = [f"backbones=[{TINY}]", "methods=[{name: erm, train: {steps: 5}, space: {}}]", *QUICK]
DOMAINS = ["fonts", "handwriting", "photos"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("fit") / "images")


@pytest.fixture
def here():
    with in_this_process():
        yield


@pytest.fixture
def no_report():
    with patch("raydg.shipping.fitting.fit._write_report"):
        yield


def test_it_leaves_a_model_a_report_and_a_spec_that_is_an_ordinary_one(root, tmp_path, raydg):
    """This one runs on Ray, with the portfolio's own methods."""
    out, gone = tmp_path / "out", tmp_path / "gone"
    words = [f"backbones=[{gone}, {TINY}]", "train.steps=5", *QUICK, "--out", out, "--json"]
    status, said, errors = raydg("fit", root, *words)
    assert status == 0 and f"{gone} is passed over" in errors
    result, runs = json.loads(said), package.load_runs(out)
    assert {arm.partition("@")[0] for arm in runs.method} == {"probe", "erm", "multiview"}
    folds = runs[runs.phase == "lodo"]
    assert result["winner"] == folds.groupby("method").holdout_balanced.mean().idxmax()
    own = folds[folds.method == result["winner"]].set_index("holdout")
    assert result["estimate"]["per_domain"] == own.holdout_acc.to_dict()
    assert result["estimate"]["balanced_accuracy"] == pytest.approx(own.holdout_balanced.mean())
    alone = shutil.copy(out / "model.safetensors", tmp_path)
    config = package.load_model(alone).card.members[0].config
    assert (config.method, config.refit, config.sources) == (result["winner"], True, DOMAINS)
    assert result["winner"] in (out / "report.html").read_text()
    assert len(search_here(out, "search.seeds=2", spec=out / "spec.yaml")) == 2 * len(runs)


def test_it_names_the_methods_that_got_no_time(root, tmp_path, raydg, here, no_report):
    words = ["fit", root, *ONE, "--out", tmp_path, "--minutes"]
    assert "No trial of erm finished" in raydg(*words, 0.001)[1]
    assert "The winner" in (said := raydg(*words, 30)[1]) and "No trial" not in said


def test_a_first_model_is_there_before_the_search_and_the_same_command_resumes(
    root, tmp_path, raydg, here, no_report
):
    with patch("raydg.search.driver.search_since", side_effect=KeyboardInterrupt):
        assert raydg("fit", root, *ONE, "--out", tmp_path)[0] == 1
    assert package.load_model(tmp_path / "model.safetensors").evaluate(root)["accuracy"] > 0.2
    status, said, _ = raydg("fit", root, *ONE, "--out", tmp_path, "--minutes", 30)
    assert status == 0 and all(domain in said for domain in DOMAINS) and "raydg predict" in said
    assert yaml.safe_load((tmp_path / "spec.yaml").read_text())["search"]["max_hours"] == 0.5
    assert {arm.partition("@")[0] for arm in package.load_runs(tmp_path).method} == {"probe", "erm"}


def test_class_folders_alone_give_a_model_and_no_estimate(root, tmp_path, raydg, here, no_report):
    status, said, _ = raydg("fit", root / "fonts/train", *ONE, "--out", tmp_path)
    assert status == 0 and "no estimate for a new site" in said
    assert len(package.fit(root / "fonts/train", tmp_path).classes) == 10


def test_a_new_site_gives_the_model_that_adapt_would(root, tmp_path, here, no_report):
    site, words = root / "photos", [*ONE, "sources=[fonts, handwriting]"]
    fitted = package.fit(root, tmp_path, words, new_site=site)
    unadapted = package.load_model(tmp_path / "models/best/none")
    assert unadapted.card.members[0].config.train.centre == "domain"
    assert not fitted.predict(site).equals(unadapted.predict(site))
    with pytest.raises(InputError, match="--new-site again"):
        package.fit(root, tmp_path, words)
    unadapted.adapt(site, tmp_path / "own.safetensors")
    assert fitted.predict(site).equals(
        package.load_model(tmp_path / "own.safetensors").predict(site)
    )


def test_a_limit_that_has_passed_still_gives_the_cheapest_arms_model(
    root, tmp_path, here, no_report, monkeypatch, caplog
):
    monkeypatch.setattr(portfolio, "FIRST_CHOICES", [yaml.safe_load(TINY)])
    shutil.copytree(root / "fonts/train", images := tmp_path / "images")
    for _ in range(2):  # The second time, the search's own Parquet files lie among the images.
        model = package.fit(images, images / "out", [*QUICK, "data.max_per_class=2"], minutes=1e-6)
    assert model.card.members[0].config.refit and "only a sample" in caplog.text
    assert set(package.load_runs(images / "out").method) == {"probe@convnet-frozen-16"}


def test_with_no_download_it_still_has_a_backbone(root, tmp_path, caplog):
    def offline(train, size):
        if train.weights != "none":
            raise InputError("Cannot download it.")
        return "seeded"

    with patch.object(planning, "cache_weights", offline):
        planning.begin(str(root), tmp_path, QUICK, 60, planning.time.monotonic())
    assert f"{SMALL} is passed over" in caplog.text and "resnet50 is passed over" in caplog.text
    assert {arm.train.backbone for arm in load_spec(tmp_path / "spec.yaml").methods} == {"convnet"}


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--minutes", "0"], "above 0"),
        (["targets=photos"], "fit makes one model"),
        (["--new-site", "nowhere"], "does not exist"),
        (["backbones=[./nowhere]"], "None of the backbones"),
        (["search.trails=3"], "trials"),
        (["search.max_hours=2"], "--minutes"),
        (["train.weights=none"], "train.backbone too"),
        ([f"backbones=[{TINY}]", "train.checkpoint=best"], "checkpoint: last"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(root, tmp_path, raydg, words, said):
    status, _, errors = raydg("fit", root, *words, "--out", tmp_path / "out")
    assert status == 2 and said in errors and not (tmp_path / "out").exists()


def test_a_users_own_files_are_not_overwritten(root, tmp_path):
    (tmp_path / "spec.yaml").write_text("methods: [erm]")
    with pytest.raises(InputError, match="did not write"):
        package.fit(root, tmp_path)
    assert (tmp_path / "spec.yaml").read_text() == "methods: [erm]"


def chosen(images, minutes, per_image=0.01, has_gpu=False):
    means, first = Means(images, 3, 60 * minutes, per_image, has_gpu), portfolio.FIRST_CHOICES[0]
    values = portfolio.skeleton("demo://digits", images, 3)
    values["backbones"] = [first, *portfolio.further_backbones(first, means)]
    values["methods"] += portfolio.fine_tuning(first, means, 3)
    plans = plan_studies(load_spec(values), DOMAINS)
    return {(plan.train.backbone, plan.image_size, plan.train.frozen) for plan in plans}


def test_the_portfolio_grows_with_the_time_and_the_machine():
    assert chosen(1000, 1) == {(SMALL, 112, True)}
    assert chosen(1000, 3) == {(SMALL, 112, True), (SMALL, 224, True), (LARGE, 112, True)}
    assert chosen(600, 1) == {(SMALL, 112, True), (SMALL, 224, True)}
    assert chosen(300, 3) == chosen(1000, 3)  # DINOv2-B's pass at 224 px fits, but not all screens.
    assert chosen(1000, 15) - chosen(1000, 3) == {(LARGE, 224, True)}
    assert chosen(1000, 240) - chosen(1000, 15) == {(SMALL, 112, False)}
    assert chosen(1000, 15, 1e-4, has_gpu=True) - chosen(1000, 15) == {(SMALL, 224, False)}


def test_small_data_validates_on_a_larger_share():
    shares = [portfolio.skeleton(".", n, 3)["data"]["val_fraction"] for n in (240, 1000, 10_000)]
    assert shares == [0.3, 0.2, 0.1]


def test_data_that_is_too_large_for_the_time_is_sampled(root, tmp_path, monkeypatch):
    monkeypatch.setattr(portfolio, "affordable_images", lambda means: 130)
    planning.begin(str(root), tmp_path, ONE, 60, planning.time.monotonic())
    assert load_spec(tmp_path / "spec.yaml").data.max_per_class == 2  # 30 classes in two splits
