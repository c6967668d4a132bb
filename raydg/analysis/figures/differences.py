"""A comparison's differences and intervals, side by side."""

from matplotlib.ticker import MaxNLocator

from raydg.analysis.figures import captioned
from raydg.analysis.grouping import split
from raydg.analysis.sources.study import OVERALL
from raydg.analysis.tables.caption import arm_label
from raydg.analysis.tables.comparisons import Comparison
from raydg.wording import printable

_COLOURS = {"better": captioned.GREEN, "unclear": captioned.MUTED, "worse": captioned.RED}


@captioned.styled()
def differences_figure(comparison: Comparison) -> captioned.CaptionedFigure | None:
    differences, study = comparison.differences, comparison.studies[0]
    if not differences.n.any():
        return None
    ends = differences[["low", "mean", "high"]]
    left, right = min(0, ends.min(axis=None)), max(0, ends.max(axis=None))
    margin = 0.08 * (right - left) or 1
    columns = split(differences, "target")
    arms = [printable(arm_label(row.arm, [row.passes])) for row in columns[OVERALL].itertuples()]
    titles = [study.heading(target) for target in columns]
    figure, stacks = captioned.panels(titles, height=0.6 + 0.24 * len(arms), most_across=5)
    for (axes,), column in zip(stacks, columns.values(), strict=True):
        axes.axvline(0, color=captioned.INK, lw=0.8)
        for row, gap in enumerate(column.itertuples()):
            if gap.n:
                colour = _COLOURS[gap.verdict]
                axes.plot([gap.low, gap.high], [row, row], color=colour, lw=1.8)
                axes.plot([gap.mean], [row], **captioned.DOT | {"color": colour, "ms": 6})
        first = axes.get_subplotspec().is_first_col()
        axes.set_yticks(range(len(arms)), arms if first else [""] * len(arms))
        axes.set(xlim=(left - margin, right + margin), ylim=(len(arms) - 0.4, -0.6))
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    captioned.legend(figure, {name: captioned.DOT | {"color": c} for name, c in _COLOURS.items()})
    return captioned.CaptionedFigure(
        f"Points gained over {comparison.against} on {study.block}",
        f"Paired differences in {comparison.measure}, with corrected 95% intervals.",
        figure,
    )
