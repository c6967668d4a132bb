"""Which classes a method's winners take for which."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from raydg.analysis.figures import captioned
from raydg.analysis.measures import BALANCED
from raydg.analysis.scores import shown_cells
from raydg.analysis.sources.study import StoredStudy
from raydg.confusion import confusion_matrix
from raydg.wording import printable

MOST_IN_A_MATRIX = 12
PAIRS = 15


@captioned.styled()
def confusion_figure(arm: Sequence[StoredStudy]) -> captioned.CaptionedFigure | None:
    """A few classes are shown as a matrix, and many by their commonest errors."""
    study = arm[0]
    found = [cell for cell in shown_cells(arm, BALANCED) if cell.seeds and not cell.passes]
    if not found:
        return None
    # A long name is cut in the middle, since such names often differ only at one end.
    names = [printable(f"{n[:10]}…{n[-9:]}" if len(n) > 20 else n) for n in study.classes]
    whole = len(names) <= MOST_IN_A_MATRIX
    figure, stacks = captioned.panels(
        [study.heading(cell.target) for cell in found],
        height=1.5 + 0.27 * len(names) if whole else 0.7 + 0.17 * PAIRS,
        most_across=2,
        width=4.0,
    )
    lumped = False
    for (axes,), cell in zip(stacks, found, strict=True):
        counts = np.sum([confusion_matrix(run, len(names)) for run in cell.counts], axis=0)
        lumped |= bool(counts[:, -1].any())
        (_matrix if whole else _pairs)(axes, counts, names)
        axes.grid(False)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    images = "target" if study.scored else "source validation"
    caption = f"Per cent of each class's {images} images, over the seeds of the table."
    if not whole:
        caption += (
            f" Of {len(names):,} classes, the {PAIRS} confusions that take the largest "
            "share of a class are shown, as true → predicted."
        )
    if lumped:
        caption += " A run's rarest errors are not stored by kind, so a share may be a little low."
    return captioned.CaptionedFigure(captioned.title("Confusions", arm), caption, figure)


def _shares(counts: np.ndarray) -> np.ndarray:
    """The matrix [true, predicted] in per cent of each class. A class without images has NaN."""
    images = counts.sum(axis=1, keepdims=True)
    return np.asarray(100 * counts[:, :-1] / np.where(images, images, np.nan))


def _matrix(axes: Axes, counts: np.ndarray, names: Sequence[str]) -> None:
    shares = _shares(counts)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=100, edgecolor="white", lw=0.5)
    for (true, predicted), share in np.ndenumerate(shares):
        if share >= 0.5:
            ink = "white" if share > 55 else captioned.INK
            place = (predicted + 0.5, true + 0.5)
            axes.text(*place, f"{share:.0f}", ha="center", va="center", color=ink, size=7.5)
    centres = np.arange(len(names)) + 0.5
    axes.set_xticks(centres, names, rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(centres, names)
    axes.set(xlabel="predicted", ylabel="true", ylim=(len(names), 0))


def _pairs(axes: Axes, counts: np.ndarray, names: Sequence[str]) -> None:
    errors = np.nan_to_num(_shares(counts))
    np.fill_diagonal(errors, 0)
    largest = np.argsort(-errors, axis=None, kind="stable")[: min(PAIRS, np.count_nonzero(errors))]
    true, predicted = np.unravel_index(largest, errors.shape)
    pairs = [f"{names[t]} → {names[p]}" for t, p in zip(true, predicted, strict=True)]
    captioned.bars(axes, pairs, errors[true, predicted].tolist())
    axes.set_ylim(PAIRS - 0.4, -0.6)
