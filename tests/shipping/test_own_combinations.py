"""An ensemble or a soup of a user's method has the right score, or is a failed row."""

import pandas as pd
import pytest
import torch
from torch.testing import assert_close

from raydg import load_model
from raydg.errors import RaydgError
from raydg.training.saved import cache_model
from raydg.training.saved.combine import combine
from raydg.training.saved.file import prefixed, read_model
from tests.methods.runs import CPU, configured, file_of, splits_of, trained
from tests.search.searches import search_here
from tests.shipping.models import FROZEN, SMALL, probabilities, write_older

COMBINING = [
    *("space={}", "search.seeds=1", "search.confirm_seeds=2", "search.combine=[ensemble, soup]"),
    *("train.head_init=zero", *FROZEN),
]
# The prior is so faint that it moves no probability by a hundredth.
WITH_PRIOR = """
import torch
from raydg.methods.erm import ERM
class Own(ERM):
    declares = ERM.declares
    def __init__(self, setup):
        super().__init__(setup)
        self.register_buffer("prior", torch.zeros(10), persistent={saved})
    def attach(self, train, arrays):
        self.prior += torch.arange(10) / 100
    def classify(self, features):
        return super().classify(features) + self.prior {noise}
"""
TRAINS_ADAIN = """
import torch
from raydg.methods.{name} import {kind}
class Own({kind}):
    declares = {kind}.declares
    def __init__(self, setup):
        super().__init__(setup)
        self.decoder = setup.adain
    def attach(self, train, arrays):
        if {trains}:
            for weight in self.decoder.parameters():
                weight *= 1 + self.config.seed / 2
        super().attach(train, arrays)
"""


def own(tmp_path, code):
    (tmp_path / "own.py").write_text(code)
    return f"methods=[{tmp_path / 'own.py'}]"


def assert_both_fail(out, method):
    with pytest.raises(RaydgError, match=r"own\+ensemble on photos.*parameters or buffers"):
        search_here(out, method, *COMBINING)
    rows = pd.read_parquet(out / "combinations")
    assert list(rows.status) == ["failed", "failed"] and rows.test_acc.isna().all()
    assert not list(out.glob("models/own+*/*/*"))


@pytest.mark.parametrize("noise", ["", "+ torch.randn(10)"])
def test_a_method_whose_state_is_all_saved_is_combined(tmp_path, noise):
    method = own(tmp_path, WITH_PRIOR.format(saved=True, noise=noise))
    search_here(tmp_path / "out", method, *COMBINING)
    assert list(pd.read_parquet(tmp_path / "out/combinations").status) == ["ok", "ok"]


def test_state_that_is_not_saved_gives_failed_rows_even_from_an_earlier_releases_members(tmp_path):
    method, out = own(tmp_path, WITH_PRIOR.format(saved=False, noise="")), tmp_path / "out"
    assert_both_fail(out, method)
    for path in out.glob("models/own/photos/members/*"):
        file = read_model(path)
        write_older(path, file.card, prefixed("method/", file.member(0)), whole=True)
    with pytest.raises(RaydgError, match="cannot be combined"):
        search_here(out, method, *COMBINING, retry_failed=True)


@pytest.mark.parametrize("setting", ["style.reuse=0", "style.reuse=2", "train.precision=bfloat16"])
def test_a_front_door_of_ones_own_is_whole(tmp_path, setting):
    method = own(tmp_path, TRAINS_ADAIN.format(name="fagt", kind="FAGT", trains=False))
    path = file_of(trained(configured("erm", *SMALL, method, setting)))
    assert load_model(path, tmp_path / "own.py").card.whole


def test_members_keep_the_adain_models_that_they_trained(tmp_path):
    method = own(tmp_path, TRAINS_ADAIN.format(name="fast", kind="FAST", trains=True))
    members, models, expected = [], [], []
    for seed in (0, 1):
        members.append(trained(configured("erm", *SMALL[:2], method, seed=seed)))
        target = splits_of(members[-1].config).test("photos")
        expected.append(probabilities(members[-1], target))
        models.append(cache_model(members[-1], {})[0])
    ensemble = combine("ensemble", models, members[0].config, CPU).method
    assert_close(probabilities(ensemble, target), torch.stack(expected).mean(0), rtol=0, atol=1e-5)
