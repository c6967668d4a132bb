"""A format 1 folder whose runs had a leak, or a method that has been corrected, says so."""

import json
import shutil

import pytest

from raydg.errors import InputError
from raydg.spec.load import load_spec
from raydg.spec.studies import plan_studies
from tests.search.searches import SPEC, search_here
from tests.training.test_leaks import half_of_the_target_in_a_source, small, trained, write

NEWER = ("head_init", "keep_probe", "balance_classes")


def as_format_1(out, edit=lambda manifest: None):
    manifest = json.loads((out / "search.json").read_text()) | {"format": 1}
    for holder in (manifest["spec"], *manifest["studies"]):
        holder["train"] = {k: v for k, v in holder["train"].items() if k not in NEWER}
    edit(manifest)
    (out / "search.json").write_text(json.dumps(manifest))


def said(raydg, *words):
    return " ".join(" ".join(raydg(*words)[1:]).split())


@pytest.mark.parametrize(
    ("spoil", "method", "reason"),
    [
        (half_of_the_target_in_a_source, "erm", "its sources held 12 copies"),
        (lambda root: write(root, ["t"], ["bat"]), "erm", "classes that its sources lack (bat)"),
        (lambda root: write(root, ["t"], bits=16), "erm", "no source set the bit depth"),
        (lambda root: None, "mmd", "MMD's estimator"),
    ],
)
def test_its_tables_say_so_and_it_is_not_extended(tmp_path, raydg, spoil, method, reason):
    out, root = tmp_path / "out", write(tmp_path / "set", bits=12 if "bit" in reason else 8)
    spoil(root)
    search_here(out, *(spec := [*small(root), f"methods={method}"]))
    assert reason not in said(raydg, "table", out)
    as_format_1(out)
    for command in (["table"], ["table", "--format", "csv"], ["best"]):
        assert reason in said(raydg, *command, out)
    stored = (out / "search.json").read_text()
    with pytest.raises(InputError, match="cannot be repeated or extended") as refusal:
        search_here(out, *spec, "search.seeds=3")
    assert reason in str(refusal.value) and (out / "search.json").read_text() == stored
    assert reason in said(raydg, "train", out, "--trial", "0")


def test_weights_that_had_seen_the_target_and_compiled_hooks_are_named(tmp_path, raydg):
    out, root, seen = tmp_path / "out", write(tmp_path / "set"), tmp_path / "seen.safetensors"
    trained(root, "targets=a", save=seen)
    search_here(out, *small(root), "methods=mixstyle")
    as_format_1(out, lambda old: old["studies"][0]["train"].update(weights=str(seen), compile=True))
    table = said(raydg, "table", out)
    assert "weights had been trained on t" in table and "train.compile" in table


def test_a_sound_folder_is_extended_with_its_own_defaults(tmp_path, raydg):
    out, root = tmp_path / "out", write(tmp_path / "set")
    write(root, classes=["cat"], count=30)
    spec = [*small(root), "methods=[erm, faft]", "space=null"]
    search_here(out, *spec, "train.balance_classes=false", "methods.1.space.beta=[0.35, 0.5]")

    def with_no_space(old):
        (faft,) = plan_studies(load_spec(SPEC, [*spec, "methods=faft"]), "abt")
        del old["spec"]["methods"][1]["space"], faft.space["lr"]
        old["studies"][1]["space"] = faft.model_dump()["space"]

    as_format_1(out, with_no_space)
    assert "rely" not in said(raydg, "table", out) and "predate" not in said(raydg, "table", out)
    moved = shutil.move(root, tmp_path / "moved")
    assert "set is not here to be checked" in said(raydg, "table", out)
    for trials in (3, 4):
        runs = search_here(out, *spec, f"data.root={moved}", f"search.trials={trials}")
        assert dict(runs.groupby("method").trial.nunique()) == {"erm": 1, "faft": trials}
    assert runs.lr.nunique() == 1
    assert not any(json.loads(config)["train"]["balance_classes"] for config in runs.config)


def test_a_method_that_searched_nothing_is_tuned_once_a_tuned_one_joins_it(tmp_path):
    first = search_here(tmp_path, "methods=erm", "space=null")
    runs = search_here(tmp_path, "space=null").query("method == 'erm'")
    assert (list(runs.trial), runs.lr.nunique()) == ([0, 0, 1, 1], 2)
    assert list(runs.finished_at[:2]) == list(first.finished_at)
