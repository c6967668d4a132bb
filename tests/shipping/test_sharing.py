"""A model can be given away, and a stranger's model or folder can be opened."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.torch
from torch.testing import assert_close

from raydg import combine_models, load_model, train
from raydg.data.cache.usable import usable_data
from raydg.data.feed.images import generator_for, to_bytes
from raydg.errors import InputError
from raydg.models.blueprint import Blueprint
from raydg.spec.run import RunConfig
from raydg.training.frozen.extractor import cached_extractor, style_images
from raydg.training.frozen.parts import extraction_of
from raydg.training.saved.card import shareable, shareable_blueprint
from raydg.training.saved.file import prefixed, read_model
from tests.methods.runs import CPU, OWN_METHOD, configured, splits_of
from tests.search.searches import SPEC, search_here, write_images
from tests.shipping.models import FROZEN, images, member, model_path, write_image, write_older
from tests.shipping.private import assert_private, content_of, images_in

ONE = SPEC | {"methods": ["erm"], "space": {}, "search": {"seeds": 1, "save_models": True}}


def test_a_searchs_models_are_the_same_bytes_whatever_the_target_and_wherever_the_data(tmp_path):
    combining = ["methods=[faft]", "search.confirm_seeds=2", "search.combine=ensemble"]
    models = []
    for target, scrambled in [("photos", []), ("portraits", ["photos"])]:
        root = write_images(tmp_path / f"data-with-{target}", *scrambled)
        (root / "photos").rename(root / target)
        out = tmp_path / target
        runs = search_here(out, *combining, f"data.root={root}", f"targets={target}", spec=ONE)
        paths = sorted(out.glob("models/**/*.safetensors"))
        models.append([path.read_bytes() for path in paths])
        for path in paths:
            assert_private(path, RunConfig.model_validate_json(runs.config[0]))
    assert len(models[0]) == 4 and models[0] == models[1]


def test_the_figures_features_are_in_the_search_folder(tmp_path):
    runs = search_here(tmp_path, spec=ONE)
    sample = safetensors.torch.load_file(tmp_path / "features/erm/photos/trial-0.safetensors")
    method = load_model(tmp_path / "models/erm/photos").members[0].method
    right = method.classify(sample["target/features"]).argmax(dim=1) == sample["target/labels"]
    assert right.double().mean().item() == pytest.approx(runs.test_acc[0])


def test_no_key_of_a_card_keeps_a_path():
    values = configured("fast").model_dump()
    values["data"] |= {"root": "/secret/scans", "name": "secret", "columns": {"domain": "secret"}}
    values["train"] |= {"backbone": "/secret/vit", "weights": "/secret/model.pth#teacher"}
    values["style"] |= {"decoder": "~/secret.pth", "encoder_weights": "secret.pth"}
    values["params"]["prior"] = "/secret/prior.npy"
    values |= {"method_file": "secret.py", "targets": ["secret-a"], "holdout": "secret-b"}
    assert "secret" not in shareable(RunConfig(**values)).model_dump_json()
    config = {"hidden_act": "gelu", "vision_config": {"backbone": "/secret", "from": ["/secret"]}}
    kept = shareable_blueprint(Blueprint(mean=[0] * 3, std=[1] * 3, config=config))
    assert "secret" not in kept.model_dump_json() and kept.config["hidden_act"] == "gelu"


def pixel_pools(config):
    """As models once held them."""
    if config.train.frozen:
        source, dataset = extraction_of(config), usable_data(config.reading)
        extractor = cached_extractor(source, CPU)
        return extractor.state_dict(prefix="frozen/") | {
            f"styles/{i}": style_images(source, dataset, d) for i, d in enumerate(config.sources)
        }
    training = splits_of(config).train()
    draws = member("faft").fourier.draws
    places = draws.draw(training, "domain-balanced", generator_for("fourier", config.seed))
    return {"method/fourier.pool": to_bytes(training.take(places))}


@pytest.mark.parametrize("kind", [["faft"], ["fagt", *FROZEN]], ids=["fine-tuned", "frozen"])
def test_an_older_models_pixels_predict_the_same_and_stay_out_of_what_is_made_of_it(tmp_path, kind):
    config, file = member(*kind).config, read_model(model_path(*kind))
    tensors = prefixed("method/", file.member(0)) | pixel_pools(config)
    card = {"config": config.model_dump(mode="json"), "scores": {"val_acc": 0.5, "test_acc": 0.2}}
    older = write_older(tmp_path / "older.safetensors", file.card, tensors, **card)
    assert images_in(older.read_bytes(), config) > 0
    expected = load_model(model_path(*kind)).of_images(images())
    assert_close((model := load_model(older)).of_images(images()), expected, rtol=0, atol=0)
    model.export(tmp_path / "model.pt2")
    model.save(tmp_path / "saved.safetensors")
    combine_models([model, model], tmp_path / "both.safetensors")
    for name in ("model.pt2", "saved.safetensors", "both.safetensors"):
        assert_private(tmp_path / name, config)
    (today := load_model(model_path(*kind))).members[0].likeness = None
    today.save(tmp_path / "today.safetensors")
    assert (
        len({(tmp_path / f"{name}.safetensors").read_bytes() for name in ("saved", "today")}) == 1
    )
    exported = content_of(tmp_path / "model.pt2")
    assert not [source for source in config.sources if source.encode() in exported]


@pytest.fixture
def strangers(tmp_path, monkeypatch):
    """A search folder from another machine, whose code leaves the file `ran` when it runs."""
    code = f"{OWN_METHOD.read_text()}\nopen({str(tmp_path / 'ran')!r}, 'w').close()\n"
    (tmp_path / "theirs.py").write_text(code)
    search_here(tmp_path / "out", f"methods={tmp_path / 'theirs.py'}", spec=ONE)
    write_image(tmp_path / "new/0/a.png")
    (tmp_path / "ran").unlink()
    monkeypatch.setenv("RAYDG_CACHE", str(tmp_path / "my-cache"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "out"


@pytest.mark.parametrize(
    "command",
    [
        "predict out/models/theirs/photos new",
        "evaluate out/models/theirs/photos/trial-0.safetensors new",
        "export out/models/theirs/photos --out model.pt2",
        "train out --trial 0",
    ],
)
def test_a_folders_code_runs_only_once_it_has_been_named(raydg, strangers, command):
    (copy,), ran = strangers.glob("methods/*.py"), strangers.with_name("ran")
    for _ in range(2):  # A refusal leaves nothing behind that would count as consent.
        status, _, errors = raydg(*command.split())
        assert status == 2 and str(copy) in errors and "--method-file" in errors
    assert raydg(*command.split(), "--method-file", OWN_METHOD)[0] == 2
    assert not ran.exists()
    assert raydg(*command.split(), "--method-file", copy)[0] == 0 and ran.exists()
    assert load_model("out/models/theirs/photos")


def test_reading_a_folder_runs_none_of_its_code(raydg, strangers):
    for command in ("status out", "table out", "best out --format yaml", "report out --out a.html"):
        assert raydg(*command.split())[0] == 0
    with pytest.raises(InputError, match="have not run before"):
        load_model("out/models/theirs/photos")
    assert not strangers.with_name("ran").exists()


@pytest.mark.parametrize(("kind", "suffix"), [("code", ".py"), ("weights", ".safetensors")])
def test_a_stored_fingerprint_is_never_a_path(tmp_path, monkeypatch, kind, suffix):
    search_here(out := tmp_path / "out", "search.save_models=false", spec=ONE)
    for folder in ("methods", "weights"):
        (tmp_path / "cache" / folder).mkdir(parents=True)
    monkeypatch.setenv("RAYDG_CACHE", str(tmp_path / "cache"))
    mine = shutil.copy(OWN_METHOD, tmp_path / f"mine{suffix}")
    rows = pq.read_table(segment := out / "runs/part-00000.parquet")
    (row,) = rows.to_pylist()
    config = json.loads(row["config"])
    config["fingerprints"][kind] = "../../mine"
    pq.write_table(
        pa.Table.from_pylist([row | {"config": json.dumps(config)}], rows.schema), segment
    )
    with pytest.raises(InputError, match="is given as a fingerprint"):
        train(out, trial=0)
    assert mine.exists()
