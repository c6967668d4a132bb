import tarfile

import pytest

from raydg.analysis import best_configs, compare_methods, domain_table
from raydg.errors import InputError
from tests.analysis.folders import ROOT, Search, write_job

SWEEP = ROOT.parent / "shared/data/domainbed_sweep.tar.gz"


@pytest.mark.skipif(not SWEEP.exists(), reason="DomainBed's example sweep is not here")
def test_a_real_sweep_gives_domainbeds_own_means(tmp_path):
    with tarfile.open(SWEEP) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (path := tmp_path.joinpath(*member.name.split("/")[-2:])).parent.mkdir(exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())
    expected = {
        "source": [98.0, 64.2, 74.1, 77.1, 78.3],
        "lodo": [96.9, 64.4, 70.5, 76.7, 77.1],
        "oracle": [96.9, 65.9, 71.6, 76.9, 77.8],
    }
    for selection, means in expected.items():
        assert list(domain_table(tmp_path, selection)["mean"].round(1)) == means
    # DomainBed's error bars are the population deviation over √n, with n = 2.
    assert list((domain_table(tmp_path)["std"][:4] / 2).round(1)) == [0.2, 0.8, 0.4, 0.2]


def step(target, validation, oracle=0.5):
    return [(target, oracle), (0.0, validation), (0.0, validation)]


@pytest.fixture
def sweep(tmp_path):
    """On env0, validation picks trial 0 for seed 0 and trial 1 for seed 1."""
    write_job(tmp_path, [0], 0, 0, [step(0.10, 0.9), step(0.20, 0.8)])
    write_job(tmp_path, [0], 1, 0, [step(0.30, 0.7), step(0.40, 0.8, oracle=0.6)])
    write_job(tmp_path, [0], 0, 1, [step(0.50, 0.6, oracle=1.0), step(0.60, 0.7, oracle=0.4)])
    write_job(tmp_path, [0], 1, 1, [step(0.70, 0.7), step(0.80, 0.8)])
    return tmp_path


def test_each_seed_has_its_own_selection(sweep):
    assert domain_table(sweep)["mean"][0] == pytest.approx((10 + 80) / 2)
    assert list(best_configs(sweep).trial[:2]) == [0, 1]
    assert compare_methods(sweep)["mean"][0] == pytest.approx((0 + 20) / 2)


def test_the_oracle_sees_only_the_last_step(sweep):
    assert domain_table(sweep, "oracle")["mean"][0] == pytest.approx((40 + 80) / 2)


def test_leaving_one_domain_out_needs_every_fold(sweep):
    write_job(sweep, [0, 1], 1, 0, [[(0, 0), (0.9, 0), (0, 0)], [(0, 0), (0.5, 0), (0, 0)]])
    assert domain_table(sweep, "lodo").n[0] == 0
    write_job(sweep, [0, 2], 1, 0, [[(0, 0), (0, 0), (0.6, 0)], [(0, 0), (0, 0), (0.7, 0)]])
    assert domain_table(sweep, "lodo")["mean"][0] == pytest.approx(30)


def test_unfinished_cut_off_and_restarted_jobs(sweep, raydg):
    write_job(sweep, [0], 2, 0, [step(0.99, 1.0)], done=False)
    results = write_job(sweep, [0], 2, 0, [step(0.20, 0.95)], done=False)
    results.write_text(results.read_text() + '{"args": {"data')
    write_job(sweep, [0], 2, 1, [], done=False)
    status, out, errors = raydg("table", sweep)
    assert status == 0 and "50.0 ± " in out and "provisional: 4 of 6 runs finished" in out
    assert f"{results}: the last line is cut off" in errors


@pytest.mark.parametrize(("text", "message"), [("oops\n{}\n", "line 1"), ('{"a": 1}', "damaged")])
def test_a_damaged_job_is_named(sweep, text, message):
    (results := write_job(sweep, [1], 0, 0, [])).write_text(text)
    with pytest.raises(InputError, match=f"{results}.*{message}"):
        domain_table(sweep)


def test_jobs_of_other_lengths_get_their_own_row(sweep):
    write_job(sweep, [0], 0, 0, [step(0.5, 0.5)], steps=10)
    assert set(domain_table(sweep).method) == {"CORAL (steps=10)", "CORAL (steps=None)"}


def test_a_sweep_shares_a_table_with_a_search(tmp_path, raydg):
    domains = ("art_painting", "cartoon", "photo", "sketch")
    search = Search(name="pacs", domains=domains, methods="erm").write(tmp_path / "search")
    write_job(tmp_path / "sweep", [3], 0, 0, [[(0.25, 0.5)] * 4], dataset="PACS")
    table = domain_table([tmp_path / "sweep", search]).dropna(subset="mean")
    assert table.iloc[0][:4].tolist() == ["pacs", "CORAL", "sketch", 25.0]
    assert "Not like for like" in " ".join(raydg("table", search, tmp_path / "sweep")[1].split())
    status, _, errors = raydg("best", tmp_path / "sweep", "--format", "yaml")
    assert status == 2 and "DomainBed sweep" in errors


def test_a_job_that_another_tool_saved_again_reads_the_same(tmp_path):
    results = write_job(tmp_path, [1], 0, 0, [step(0.5, 0.5), step(0.6, 0.7)])
    before = domain_table(tmp_path)
    text = results.read_text()
    assert '"test_envs": [1]' in text
    results.write_bytes(text.replace("[1]", "[1.0]").replace("\n", "\r").encode())
    assert domain_table(tmp_path).equals(before)
