"""Searches with chosen sources, with nothing held out, and with combinations."""

import json
import shutil
from statistics import fmean
from unittest.mock import patch

import pandas as pd
import pytest
import torch

from raydg.cache import cache_root
from raydg.errors import InputError, RaydgError
from raydg.models.backbones import convnet
from raydg.training import run as training
from raydg.training.saved import combine
from tests.search.searches import KEY, search_here, write_images

VALIDATION = ["val_acc", "val_loss", "val_shifted", "val_worst", "val_balanced", "source_acc"]


def table(out, name):
    return pd.read_parquet(out / name).sort_values(KEY, ignore_index=True)


@pytest.fixture(scope="module")
def combining(tmp_path_factory):
    torch.manual_seed(0)
    torch.save(convnet(8).state_dict(), weights := tmp_path_factory.mktemp("start") / "start.pth")
    return [
        *(f"train.weights={weights}", "train.head_init=probe", "search.seeds=1"),
        *("search.confirm_seeds=2", "search.combine=[ensemble, soup]"),
    ]


def test_one_run_is_scored_on_every_target(tmp_path):
    given = ("sources=fonts", "methods=fagt", "space={}", "search.seeds=1")
    run = search_here(tmp_path / "both", *given, "targets=all").iloc[0]
    by_domain = json.loads(run.target_acc)
    assert (run.target, run.test_acc) == ("handwriting+photos", fmean(by_domain.values()))
    for target, accuracy in by_domain.items():
        alone = search_here(tmp_path / target, *given, f"targets={target}")
        assert (alone.test_acc.item(), alone.val_loss.item()) == (accuracy, run.val_loss)
    with pytest.raises(InputError, match="sources was fonts and is now fonts, handwriting"):
        search_here(tmp_path / "photos", *given, "sources=[fonts, handwriting]")


@pytest.mark.parametrize("objective", ["lodo", "val_worst", "val_balanced"])
def test_with_nothing_held_out_the_winner_trains_on_all(tmp_path, objective):
    given = ("targets=none", "methods=erm", "space={lr: [0.003, 0.3]}", "search.seeds=1")
    runs = search_here(tmp_path, *given, f"search.objective={objective}")
    assert set(runs.status) == {"ok"}
    assert runs.test_acc.isna().all()
    whole = runs[runs.phase == "search"]
    assert all(len(json.loads(accuracies)) == 3 for accuracies in whole.source_acc)
    column = "holdout_acc" if objective == "lodo" else objective
    best = runs.groupby("trial")[column].mean().round(12).idxmax()
    assert [path.name for path in tmp_path.glob("models/erm/none/*")] == [
        f"trial-{best}.safetensors"
    ]


@pytest.mark.parametrize("frozen", [False, True])
def test_no_target_reaches_sources_the_probe_or_a_combination(tmp_path, combining, frozen):
    given = [*combining, "sources=fonts", "targets=all", "methods=[erm, fagt]", "data.name=digits"]
    for name, scrambled in [("real", ()), ("scrambled", ("handwriting", "photos"))]:
        root = write_images(tmp_path / f"{name}-images", *scrambled)
        search_here(tmp_path / name, f"data.root={root}", *given, f"train.frozen={frozen}")
    for name, rows in [("runs", 7), ("combinations", 4)]:
        real, scrambled = (table(tmp_path / one, name) for one in ("real", "scrambled"))
        assert list(real.status) == ["ok"] * rows
        blind = [*KEY, "params", "decoder_fingerprint", *VALIDATION]
        pd.testing.assert_frame_equal(real[blind], scrambled[blind], check_exact=True)
        assert not real.test_acc.equals(scrambled.test_acc)


@pytest.fixture(scope="module")
def combined(tmp_path_factory, combining):
    out = tmp_path_factory.mktemp("combined")
    with patch.object(training, "Loop", wraps=training.Loop) as loops:
        assert len(search_here(out, *combining, "methods=erm")) == 3
    assert loops.call_count == 3, "combining trains nothing more"
    return out


def assert_same_combinations(out, combined):
    columns = [*KEY, "members", "status", "test_acc", *VALIDATION]
    found, expected = (table(one, "combinations")[columns] for one in (out, combined))
    pd.testing.assert_frame_equal(found, expected, check_exact=True)
    assert len(list(out.glob("models/erm+*/photos/*.safetensors"))) == 2


@pytest.mark.parametrize("jobs", [2, 3, 4])
def test_combinations_survive_a_kill(tmp_path, combining, combined, jobs):
    search_here(tmp_path, *combining, "methods=erm", jobs=jobs)
    shutil.rmtree(cache_root() / "models")
    with patch.object(training, "Loop", wraps=training.Loop) as loops:
        search_here(tmp_path, *combining, "methods=erm")
    assert loops.call_count == max(0, 3 - jobs)
    assert_same_combinations(tmp_path, combined)
    assert not list(cache_root().glob("models/*.safetensors"))


def test_a_finished_search_can_be_combined_later(tmp_path, combining, combined):
    before = search_here(tmp_path, *combining, "methods=erm", "search.combine=none")
    pd.testing.assert_frame_equal(search_here(tmp_path, *combining, "methods=erm"), before)
    assert_same_combinations(tmp_path, combined)


def test_a_damaged_member_is_trained_again_once_removed(tmp_path, combining, combined):
    search_here(tmp_path, *combining, "methods=erm", jobs=3)
    member = next(tmp_path.glob("models/erm/photos/members/*"))
    member.write_bytes(member.read_bytes()[:-10])
    with pytest.raises(InputError, match="is damaged"):
        search_here(tmp_path, *combining, "methods=erm")
    member.unlink()
    search_here(tmp_path, *combining, "methods=erm")
    assert_same_combinations(tmp_path, combined)


def test_a_failed_combination_is_a_row_that_can_be_retried(tmp_path, combining, combined):
    broken = patch.object(combine, "soup", side_effect=MemoryError("no room"))
    with broken, pytest.raises(RaydgError, match=r"erm\+soup on photos: MemoryError"):
        search_here(tmp_path, *combining, "methods=erm")
    search_here(tmp_path, *combining, "methods=erm")
    assert list(table(tmp_path, "combinations").status) == ["ok", "failed"]
    search_here(tmp_path, *combining, "methods=erm", retry_failed=True)
    assert_same_combinations(tmp_path, combined)
