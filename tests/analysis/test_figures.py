import random

import numpy as np
import pytest
import safetensors.numpy

from raydg.analysis.figures.captioned import FigureFolder
from raydg.analysis.figures.differences import differences_figure
from raydg.analysis.figures.parameters import importance_figure, sensitivity_figure
from raydg.analysis.figures.trials import progress_figure, selection_figure
from raydg.analysis.figures.winners import curves_figure, embed, features_figure
from raydg.analysis.measures import ORACLE
from raydg.analysis.sources.loading import load_choices, load_studies
from raydg.analysis.statistics.sensitivity import importance, sensitivity_frame
from raydg.analysis.tables.comparisons import comparisons
from raydg.errors import InputError
from raydg.results.files import features_file, model_file
from tests.analysis.folders import Search


def by_beta(run):
    beta, luck = run.params.get("beta", 0), (run.seed - 1) / 100
    return {"val_acc": 0.9 - beta / 10 + luck, "test_acc": 0.5 + beta / 10 + luck}


@pytest.fixture
def studies(tmp_path):
    """Trials 0, 1 and 2 have β of 0.35, 0.1 and 0.6."""
    return load_studies(Search(by_beta, methods="faft", targets="a").write(tmp_path))


def points(line):
    return line.get_xydata().round(6).tolist()


def test_sensitivity_draws_means_and_seed_bands(studies):
    (axes,) = sensitivity_figure(studies, ORACLE).figure.axes
    assert points(axes.lines[0]) == [[0.1, 51], [0.35, 53.5], [0.6, 56]]
    band = {tuple(corner) for corner in axes.collections[0].get_paths()[0].vertices.round(6)}
    assert band == {(0.1, 50), (0.1, 52), (0.35, 52.5), (0.35, 54.5), (0.6, 55), (0.6, 57)}
    assert points(axes.lines[-1]) == [[0.1, 51]]  # The winner is validation's, not the target's.


def test_each_sampling_gets_a_line_against_k(tmp_path):
    def score(run):
        return {"test_acc": run.params["k"] / 10 + (run.params["sampling"] == "random") / 100}

    space = {"k": [1, 3], "sampling": ["domain-balanced", "random"]}
    proposals = [{"k": 1}, {"sampling": "random"}, {"k": 1, "sampling": "random"}]
    Search(score, methods="faft", targets="a", space=space, proposals=proposals).write(tmp_path)
    against_k, against_sampling = sensitivity_figure(load_studies(tmp_path), ORACLE).figure.axes
    lines = [points(line) for line in against_k.lines if line.get_linestyle() == "-"]
    assert lines == [[[1, 10], [3, 30]], [[1, 11], [3, 31]]]
    assert points(against_sampling.lines[0]) == [[0, 20], [1, 21]]


def test_importance_finds_a_users_own_parameter_despite_racing(tmp_path):
    (method := tmp_path / "own.py").write_text(
        "from raydg.spec.methods import Declaration, Param\n"
        "class Own:\n    declares = Declaration({'gain': Param(0.1), 'idle': Param(0.1)})\n"
    )
    draw = random.Random(0).random
    proposals = [{"gain": draw(), "idle": draw()} for _ in range(23)]
    search = Search(
        lambda run: {"val_acc": 0.5 + run.params["gain"] / 50 + 0.3 * (run.seed == 0)},
        methods=[str(method)],
        targets="a",
        space={name: {"low": 0.0, "high": 1.0} for name in ("gain", "idle")},
        proposals=proposals,
    )
    # Plain means would credit `idle`, whose high values ran only on the lucky seed.
    stopped = [n for n, proposal in enumerate(proposals, 1) if proposal["idle"] > 0.6]
    for number in stopped:
        search.prune(number, after=1)
    studies = load_studies(search.write(tmp_path / "search"))
    shares = importance(studies[0])
    assert shares["gain"] > 0.9 and sum(shares.values()) == pytest.approx(1)
    bars = importance_figure(studies).figure.axes[0].patches
    assert [bar.get_width() / 100 for bar in bars] == pytest.approx(list(shares.values()))
    labels = [axes.get_xlabel() for axes in sensitivity_figure(studies, ORACLE).figure.axes]
    assert labels == ["gain", "idle"]
    bins = sensitivity_frame(studies).query("parameter == 'gain'")
    assert len(bins) == 4 and bins.trials.sum() == 24 - len(stopped)
    assert bins.score.is_monotonic_increasing


def test_too_few_trials_give_no_importance(tmp_path):
    Search(methods="faft", space={"beta": [0.1, 0.35, 0.6], "k": [1, 3]}).write(tmp_path)
    assert importance_figure(load_studies(tmp_path)) is None


@pytest.mark.parametrize(
    ("objective", "best"), [("val_acc", [50, 70, 70]), ("val_loss", [0.5, 0.5, 0.4])]
)
def test_progress_follows_the_objectives_direction(tmp_path, objective, best):
    def score(run):
        return {objective: [0.5, 0.7, 0.4][run.trial]}

    Search(score, methods="faft", targets="a", search={"objective": objective}).write(tmp_path)
    line = progress_figure(load_studies(tmp_path)).figure.axes[0].lines[0]
    assert list(line.get_ydata()[:3]) == pytest.approx(best)


def test_selection_marks_both_picks_and_the_regret(studies):
    axes = selection_figure(studies).figure.axes[0]
    assert [points(line) for line in axes.lines[2:]] == [[[84, 56]], [[89, 51]]]
    assert axes.get_title("right") == "regret 5.0"


def test_curves_are_the_trials_mean(studies):
    accuracy, loss = curves_figure(studies).figure.axes
    assert points(accuracy.lines[0]) == [[5, 25], [10, 89]]
    assert points(loss.lines[0]) == [[5, 2], [10, 1]]


def test_differences_are_the_comparisons(tmp_path):
    comparison = comparisons(load_choices(Search(targets="a").write(tmp_path)))[0]
    gap = next(comparison.differences.itertuples())
    lines = differences_figure(comparison).figure.axes[0].lines
    assert [x for line in lines[1:] for x in line.get_xdata()] == [gap.low, gap.high, gap.mean]


def test_every_interval_fits_its_panel(tmp_path):
    def score(run):
        return {"test_acc": 0.5} if run.target == "a" else {}

    comparison = comparisons(load_choices(Search(score).write(tmp_path)))[0]
    panels = differences_figure(comparison).figure.axes
    for axes, gap in zip(panels, comparison.differences.itertuples(), strict=True):
        left, right = axes.get_xlim()
        assert left < gap.low <= gap.high < right


@pytest.mark.parametrize("file", [features_file, model_file], ids=["now", "older folder"])
def test_tsne_keeps_classes_apart(studies, tmp_path, file):
    assert features_figure(studies) is None
    labels = np.arange(40) % 2
    features = np.random.default_rng(0).normal(20.0 * labels[:, None], size=(40, 8)).astype("f4")
    (path := tmp_path / file("faft", "a", 1)).parent.mkdir(parents=True)
    safetensors.numpy.save_file({"target/features": features, "target/labels": labels}, path)
    figure = features_figure(studies).figure
    dots = figure.axes[0].collections[0]
    places, colours = np.array(dots.get_offsets()), dots.get_facecolors()
    neighbours = np.linalg.norm(places[:, None] - places, axis=2).argsort()[:, 1]
    assert (labels[neighbours] == labels).all()
    assert list((colours == colours[1]).all(axis=1)) == list(labels == 1)
    assert [text.get_text() for text in figure.legends[0].texts] == ["dog", "_cat$"]

    path.write_bytes(b"damaged")
    with pytest.raises(InputError, match=f"{path} is damaged"):
        features_figure(studies)


def test_collapsed_features_stay_one_point():
    assert not embed(np.ones((30, 4))).any()


def test_files_stay_in_their_folder_and_apart(studies, tmp_path):
    captioned, pdfs = progress_figure(studies), FigureFolder(tmp_path / "out")
    for title in ("../a b", "A/b"):
        pdfs.save(captioned._replace(title=title))
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"a-b.pdf", "a-b.2.pdf"}
