"""What all figures share: their look, their panels and how they are saved."""

import io
import logging
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from raydg.analysis.measures import Rule
from raydg.analysis.sources.study import StoredStudy
from raydg.atomic import atomically
from raydg.results.trials import Trial
from raydg.wording import printable

log = logging.getLogger(__name__)

INK, MUTED = "#1d2733", "#8793a1"
BLUE, ORANGE, GREEN, RED = "#2563b8", "#e08214", "#1b8560", "#c23b3b"
_PALETTE = [BLUE, ORANGE, GREEN, RED, "#7d54b3", "#8c613c", "#d868ae", MUTED, "#a3a520", "#22b0c4"]
_WIDTH = 10.0
# The warnings of matplotlib that a user can act on, in our words.
_NO_ROOM = {"constrained_layout not applied": "its labels are too long to fit"}
_NO_GLYPH = {"missing from": "matplotlib's font lacks some letters, which the PDF shows as boxes"}

DOT: dict[str, Any] = {"ls": "", "marker": "o", "ms": 4, "color": BLUE}
STOPPED = DOT | {"mfc": "none", "color": MUTED}
WINNER = DOT | {"marker": "*", "ms": 13, "color": ORANGE, "mec": "white", "mew": 0.5, "zorder": 5}

_STYLE: dict[Any, Any] = {
    # Names are the user's text, never formulas.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "font.size": 8.5,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9edf1",
    "text.color": INK,
    "axes.labelcolor": INK,
    "xtick.color": "#55616f",
    "ytick.color": "#55616f",
    "figure.constrained_layout.wspace": 0.05,
    "figure.constrained_layout.h_pad": 0.06,
    "legend.handletextpad": 0.4,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "raydg",
    "pdf.fonttype": 42,
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        for category in (UserWarning, RuntimeWarning):  # They name calls that the user never made.
            warnings.simplefilter("ignore", category)
        yield


class CaptionedFigure(NamedTuple):
    """A figure with its title and caption."""

    title: str
    caption: str
    figure: Figure

    @styled()
    def render(self, format: str) -> bytes:
        out, undated = io.BytesIO(), {"Date" if format == "svg" else "CreationDate": None}
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            self.figure.savefig(out, format=format, dpi=160, metadata=undated)
        # An SVG's text is set by the browser, which has more fonts.
        for sign, meaning in (_NO_ROOM if format == "svg" else _NO_ROOM | _NO_GLYPH).items():
            if any(sign in str(warning.message) for warning in caught):
                log.warning('In the figure "%s", %s.', printable(self.title), meaning)
        return out.getvalue()


class FigureFolder:
    """Saves figures as PDF files that are named after their titles."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._names: list[str] = []

    def save(self, captioned: CaptionedFigure) -> Path:
        name = re.sub(r"\W+", "-", captioned.title.lower()).encode()[:150].decode(errors="ignore")
        name = name.strip("-")
        self._names.append(name)
        repeats = self._names.count(name)
        path = self._path / (f"{name}.{repeats}.pdf" if repeats > 1 else f"{name}.pdf")
        with atomically(path) as draft:
            draft.write_bytes(captioned.render("pdf"))
        return path


def panels(
    titles: Sequence[str],
    rows: int = 1,
    height: float = 2.1,
    most_across: int = 4,
    width: float = 2.6,
) -> tuple[Figure, list[Any]]:
    """For each title, a stack of `rows` axes. Stacks wrap onto further lines."""
    across = min(len(titles), most_across)
    lines = -(-len(titles) // across)
    size = (min(_WIDTH, 2.2 + width * across), 0.5 + height * rows * lines)
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.add_gridspec(rows * lines, across)
    stacks = []
    for i, title in enumerate(titles):
        line, column = divmod(i, across)
        stacks.append([figure.add_subplot(grid[line * rows + row, column]) for row in range(rows)])
        stacks[-1][0].set_title(printable(title), fontweight="bold", loc="left")
    return figure, stacks


def legend(figure: Figure, keys: Mapping[str, dict[str, Any]]) -> None:
    handles: list[Artist] = [Line2D([], [], **style) for style in keys.values()]
    # Labels are set afterwards, because matplotlib drops those that start with an underscore.
    longest = max(map(len, keys))
    columns = max(1, int(figure.get_figwidth() / (0.6 + 0.065 * longest)))
    box = figure.legend(handles, ["-"] * len(keys), loc="outside lower center", ncols=columns)
    for text, label in zip(box.get_texts(), keys, strict=True):
        text.set_text(printable(label))


def bars(axes: Axes, names: Sequence[str], per_cent: Sequence[float]) -> None:
    axes.bar_label(axes.barh(range(len(names)), per_cent, color=BLUE), fmt="%.0f%%", padding=2)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlim=(0, 115), xticks=[])
    axes.grid(False)
    axes.spines["bottom"].set_visible(False)


def title(subject: str, arm: Sequence[StoredStudy]) -> str:
    return f"{subject}: {arm[0].method} on {arm[0].block}"


def means(trials: Sequence[Trial], rule: Rule) -> list[float]:
    """Each trial's mean over the seeds that it has, on the scale of `axis_label`."""
    return [rule.scale * fmean(trial.by_seed(rule.score).values()) for trial in trials]


def colour(index: int) -> str:
    return _PALETTE[index % len(_PALETTE)]


def axis_label(rule: Rule) -> str:
    return f"{rule.label} (%)" if rule.scale == 100 else rule.label
