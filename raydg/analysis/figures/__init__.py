"""The figures. Each function gives a `CaptionedFigure`, or None where there is nothing to draw."""

from collections.abc import Sequence
from pathlib import Path

from raydg.analysis.grouping import grouped
from raydg.analysis.measures import ORACLE
from raydg.analysis.sources.search import searches
from raydg.analysis.sources.study import StoredStudy


def draw_sensitivity(studies: Sequence[StoredStudy], out: str | Path) -> list[Path]:
    """Save each method's figures of sensitivity and importance in the folder `out`, as PDF."""
    # These are imported late, so that importing `raydg.analysis` does not load matplotlib.
    from raydg.analysis.figures.captioned import FigureFolder
    from raydg.analysis.figures.parameters import importance_figure, sensitivity_figure

    pdfs, saved = FigureFolder(Path(out)), []
    for arm in grouped(searches(studies), lambda study: (study.block, study.method)).values():
        figures = [sensitivity_figure(arm, measure) for measure in (arm[0].own_rule, ORACLE)]
        saved += [pdfs.save(figure) for figure in [*figures, importance_figure(arm)] if figure]
    return saved
