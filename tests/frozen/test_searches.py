"""Searches on a frozen backbone: what they compute, and what they may see."""

from collections import Counter

import pandas as pd
import pytest

from raydg.analysis import DomainTable, load_choices
from raydg.search.jobs.decoder import DecoderJob
from raydg.search.jobs.features import FeatureJob
from raydg.spec.run import RunConfig
from raydg.style.files import cached_adain
from raydg.training.frozen.parts import parts_of
from tests.analysis.folders import Search
from tests.search.searches import search_here, write_images

FROZEN = ["train.frozen=true", "style.alphas=[0.5, 1.0]", "search.seeds=1"]
SCORES = ["params", "val_acc", "val_loss", "val_shifted", "source_acc", "checkpoint_step"]


@pytest.fixture
def computed(tmp_path, monkeypatch):
    """How often each part has been a job, from an empty cache."""
    monkeypatch.setenv("RAYDG_CACHE", str(tmp_path / "cache"))
    counts, perform = Counter(), FeatureJob.perform

    def counting(job, device):
        counts[job.part] += 1
        return perform(job, device)

    monkeypatch.setattr(FeatureJob, "perform", counting)
    return counts


def test_nothing_is_computed_twice_across_kills_searches_targets_and_methods(
    tmp_path, computed, monkeypatch
):
    first = [*FROZEN, "methods=[fagt]", "targets=[photos, fonts]"]
    search_here(tmp_path / "first", *first, jobs=6)
    assert 0 < len(computed) < 6
    runs = search_here(tmp_path / "first", *first)
    assert set(runs.status) == {"ok"} and runs.frozen.all() and set(runs.backbone) == {"convnet"}
    assert set(Counter(part.name for part in computed.elements()).values()) == {1}
    before = computed.total()
    monkeypatch.setattr(DecoderJob, "perform", lambda *_: pytest.fail("It trained a decoder."))
    search_here(tmp_path / "second", *FROZEN, "methods=[erm, faft, fast, ccm]", "targets=fonts")
    search_here(tmp_path / "third", *FROZEN, "methods=[coral]", "targets=all")
    assert computed.total() == before


def test_the_target_changes_no_validation_score_with_the_cache_warm(tmp_path, computed):
    scores = []
    for scrambled in (None, "photos"):
        root = write_images(tmp_path / str(scrambled) / "digits", scrambled)
        words = [*FROZEN, f"data.root={root}", "methods=[erm, fagt-ccm]"]
        search_here(tmp_path / f"others-{scrambled}", *words, "targets=[fonts, handwriting]")
        scores.append(search_here(tmp_path / f"own-{scrambled}", *words))
    pd.testing.assert_frame_equal(scores[0][SCORES], scores[1][SCORES], check_exact=True)
    assert scores[0].data_fingerprint[0] != scores[1].data_fingerprint[0]


def test_no_run_reads_a_view_whose_style_or_decoder_saw_what_it_holds_out(tmp_path, computed):
    runs = search_here(tmp_path / "out", *FROZEN, "methods=[fagt]", "search.lodo=true")
    assert set(runs.status) == {"ok"} and len(runs) == 6
    for run in map(RunConfig.model_validate_json, runs.config):
        views = [part for part in parts_of(run) if part.view.style]
        assert {part.view.style for part in views} == set(run.sources)
        (decoder,) = {part.fingerprints.decoder for part in views} - {None}
        assert cached_adain(decoder, None).provenance.trained_on == run.sources


def test_the_caption_names_the_frozen_backbone_and_published_rows_name_theirs(tmp_path):
    pacs = ["art_painting", "cartoon", "photo", "sketch"]
    tables = {}
    for frozen in (True, False):
        train = {"backbone": "resnet18", "frozen": frozen}
        out = Search(domains=pacs, train=train).write(tmp_path / str(frozen))
        tables[frozen] = DomainTable(load_choices(out), published=True)
    caption = tables[True].as_table().full_caption
    assert "The backbone, resnet18, was frozen." in caption and "fixed bank" in caption
    assert "frozen" not in tables[False].as_table().full_caption
    for frozen, table in tables.items():
        assert {"; trained resnet18" in cell.arm for cell in table.published} == {frozen}
