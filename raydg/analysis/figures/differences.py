"""A comparison's differences and intervals, side by side."""

from matplotlib.ticker import MaxNLocator

from raydg.analysis.figures import captioned
from raydg.analysis.grouping import grouped
from raydg.analysis.tables.caption import row_label
from raydg.analysis.tables.comparisons import Comparison
from raydg.wording import printable

_COLOURS = {"better": captioned.GREEN, "unclear": captioned.MUTED, "worse": captioned.RED}


@captioned.styled()
def differences_figure(comparison: Comparison) -> captioned.CaptionedFigure | None:
    if not (gaps := [one.difference for one in comparison.contrasts if one.difference]):
        return None
    ends = [
        0,
        *(end for gap in gaps for end in ([gap.low, gap.high] if gap.bounded else [gap.mean])),
    ]
    margin = 0.08 * (max(ends) - min(ends)) or 1
    columns = grouped(comparison.contrasts, lambda contrast: contrast.target)
    methods = [printable(row_label(one.method, [one.passes])) for one in columns[None]]
    titles = [comparison.setting.column(target) for target in columns]
    figure, stacks = captioned.panels(titles, height=0.6 + 0.24 * len(methods), most_across=5)
    for (axes,), column in zip(stacks, columns.values(), strict=True):
        axes.axvline(0, color=captioned.INK, lw=0.8)
        for row, contrast in enumerate(column):
            if gap := contrast.difference:
                colour = _COLOURS[contrast.verdict]
                axes.plot([gap.low, gap.high], [row, row], color=colour, lw=1.8)
                axes.plot([gap.mean], [row], **captioned.DOT | {"color": colour, "ms": 6})
        first = axes.get_subplotspec().is_first_col()
        axes.set_yticks(range(len(methods)), methods if first else [""] * len(methods))
        axes.set_ylim(len(methods) - 0.4, -0.6)
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.set_xlim(min(ends) - margin, max(ends) + margin)
    captioned.legend(figure, {name: captioned.DOT | {"color": c} for name, c in _COLOURS.items()})
    return captioned.CaptionedFigure(
        f"Points gained over {comparison.against} on {comparison.block}",
        f"Paired differences in {comparison.measure}, with corrected 95% intervals.",
        figure,
    )
