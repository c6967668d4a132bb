"""One arm's scores against each hyperparameter, and which hyperparameters move its objective."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from raydg.analysis.figures import captioned
from raydg.analysis.figures.captioned import DOT, STOPPED, WINNER, CaptionedFigure
from raydg.analysis.grouping import grouped
from raydg.analysis.measures import ORACLE, Rule
from raydg.analysis.sources.search import SearchStudy
from raydg.analysis.statistics import sensitivity
from raydg.analysis.statistics.sensitivity import categories, position
from raydg.results.trials import Trial, winner
from raydg.spec.space import Dimension, Range
from raydg.wording import printable


@captioned.styled()
def sensitivity_figure(arm: Sequence[SearchStudy], measure: Rule) -> CaptionedFigure | None:
    """Draw `measure` against each parameter, as in Nguyen et al.'s Figures 4 and 5."""
    studies = [s for s in arm if s.plan.space and s.having("complete") and not s.lacks(measure)]
    if not studies:
        return None
    names = list(dict.fromkeys(name for study in studies for name in study.plan.space))
    figure, stacks = captioned.panels([study.place for study in studies], len(names), height=1.7)
    lines: list[str] = []
    for study, stack in zip(studies, stacks, strict=True):
        for name, axes in zip(names, stack, strict=True):
            axes.set_visible(name in study.plan.space)
            if name in study.plan.space:
                _draw(axes, study, name, measure, lines)
    figure.supylabel(captioned.axis_label(measure), fontsize=9)
    keys = {label: {"color": captioned.colour(i)} for i, label in enumerate(lines)}
    keys |= {"trial": DOT, "the search's winner": WINNER}
    raced = any(study.stopped(measure) for study in studies)
    captioned.legend(figure, keys | ({"stopped by racing": STOPPED} if raced else {}))
    caption = (
        "The line joins the means of the complete trials at each value, or in each bin of "
        "values; the band is one standard deviation over seeds."
    )
    if len(names) > 1:
        caption += " The other parameters vary too, so a slope may be theirs."
    if measure == ORACLE:
        caption += " Choosing a setting from this figure is oracle selection."
        if any(len(study.scored) > 1 for study in studies):
            caption += " Accuracy is the mean over the targets."
    title = captioned.title(f"{measure.label} against each parameter", arm)
    return CaptionedFigure(title, caption, figure)


def _draw(axes: Axes, study: SearchStudy, name: str, measure: Rule, lines: list[str]) -> None:
    """`lines` gathers the labels of the figure's lines, so that each keeps its colour."""
    dimension, complete = study.plan.space[name], study.having("complete")

    def mark(trials: Sequence[Trial], style: dict[str, Any]) -> None:
        places = [position(dimension, trial.params[name]) for trial in trials]
        axes.plot(places, captioned.means(trials, measure), **style)

    series, others = {"mean": complete}, [key for key in study.plan.space if key != name]
    # If the only other parameter is a choice of names, each choice gets a line of its own.
    if len(others) == 1 and categories(study.plan.space[others[0]]):
        series = grouped(complete, lambda trial: f"{others[0]} = {trial.params[others[0]]}")
    for label, trials in series.items():
        if label not in lines:
            lines.append(label)
        colour = captioned.colour(lines.index(label))
        levels = sensitivity.levels(trials, name, dimension)
        x = [position(dimension, value) for value in levels]
        centre, std = np.array([sensitivity.mean_and_std(ts, measure) for ts in levels.values()]).T
        axes.plot(x, centre, color=colour, lw=1.4)
        if len(levels) > 1:
            axes.fill_between(x, centre - std, centre + std, color=colour, alpha=0.15, lw=0)
        else:
            axes.vlines(x, centre - std, centre + std, color=colour, alpha=0.15, lw=8)
        mark(trials, DOT | {"color": colour})
    mark(study.stopped(measure), STOPPED)
    best = winner(study.trials.values(), study.own_rule.score)
    mark([trial for trial in complete if trial is best], WINNER)
    axes.set_xlabel(printable(name), labelpad=1)
    axes.yaxis.set_major_locator(MaxNLocator(4))
    _scale(axes, dimension)


def _scale(axes: Axes, dimension: Dimension) -> None:
    low, high = sensitivity.ends(dimension)
    if categories(dimension):
        names = [printable(str(name)) for name in categories(dimension)]
        axes.set_xticks(range(len(names)), names)
        axes.set_xlim(low - 0.4, high + 0.4)
        return
    if sensitivity.is_logarithmic(dimension):
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter("{x:g}")
    else:
        first = dimension.low if isinstance(dimension, Range) else dimension[0]
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=isinstance(first, int)))
    # The whole range shows, so that a reader sees what the search has not tried.
    axes.update_datalim([(low, 0), (high, 0)], updatey=False)
    axes.autoscale_view()


@captioned.styled()
def importance_figure(arm: Sequence[SearchStudy]) -> CaptionedFigure | None:
    shares = {study.place: sensitivity.importance(study) for study in arm}
    shares = {place: found for place, found in shares.items() if found}
    if not shares:
        return None
    height = 0.6 + 0.22 * max(map(len, shares.values()))
    figure, stacks = captioned.panels(list(shares), height=height)
    for (axes,), found in zip(stacks, shares.values(), strict=True):
        captioned.bars(axes, [*map(printable, found)], [100 * share for share in found.values()])
        axes.invert_yaxis()
    return CaptionedFigure(
        captioned.title("Importance", arm),
        f"Each parameter's share of the variance in {arm[0].own_rule.title}, by a forest of "
        "randomised trees. The shares always add up to 100%, even where the variance is noise, "
        "and are rough below some dozens of trials.",
        figure,
    )
