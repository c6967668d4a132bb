"""One arm's trials: their objective in the order of proposal, and against the target."""

from collections.abc import Sequence
from itertools import accumulate

from matplotlib.ticker import MaxNLocator

from raydg.analysis.figures import captioned
from raydg.analysis.figures.captioned import DOT, STOPPED, WINNER, CaptionedFigure, means
from raydg.analysis.measures import ORACLE, SHIFTED, SOURCE
from raydg.analysis.sources.search import SearchStudy
from raydg.results.trials import winner

_BEST = {"color": captioned.ORANGE, "lw": 1.4, "drawstyle": "steps-post"}
_FAILED = DOT | {"marker": "x", "color": captioned.RED}
_ORACLE = DOT | {"marker": "D", "ms": 9, "mfc": "none", "color": captioned.GREEN, "zorder": 4}


@captioned.styled()
def progress_figure(arm: Sequence[SearchStudy]) -> CaptionedFigure | None:
    studies = [study for study in arm if study.budget > 1 and study.having("complete")]
    if not studies:
        return None
    rule = studies[0].own_rule
    figure, stacks = captioned.panels([study.place for study in studies])
    keys = {"best so far": _BEST, "trial": DOT}
    for study, (axes,) in zip(studies, stacks, strict=True):
        complete, pruned = study.having("complete"), study.stopped(rule)
        numbers, scores = [trial.number for trial in complete], means(complete, rule)
        best = list(accumulate(scores, max if rule.score.sign > 0 else min))
        axes.plot([*numbers, max(study.trials)], [*best, best[-1]], **_BEST)
        axes.plot(numbers, scores, **DOT)
        if pruned:
            axes.plot([trial.number for trial in pruned], means(pruned, rule), **STOPPED)
            keys["stopped by racing"] = STOPPED
        failed = [trial.number for trial in study.having("failed")]
        if failed:
            axes.plot(failed, [0.04] * len(failed), transform=axes.get_xaxis_transform(), **_FAILED)
            keys["failed"] = _FAILED
        axes.set_xlabel("trial", labelpad=1)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    figure.supylabel(captioned.axis_label(rule), fontsize=9)
    captioned.legend(figure, keys)
    return CaptionedFigure(
        captioned.title("Search progress", arm),
        f"Each trial's mean {rule.title}. Trial 0 is the paper's setting, moved into the space.",
        figure,
    )


@captioned.styled()
def selection_figure(arm: Sequence[SearchStudy]) -> CaptionedFigure | None:
    """Validation against target accuracy, with what each rule's pick loses to the oracle's."""
    studies = [s for s in arm if s.having("complete") and not s.lacks(ORACLE)]
    studies = [s for s in studies if len(s.having("complete") + s.stopped(ORACLE)) > 1]
    if not studies:
        return None
    rules = list(dict.fromkeys([studies[0].own_rule, SOURCE, SHIFTED]))
    figure, stacks = captioned.panels([study.place for study in studies], len(rules), height=1.95)
    for study, stack in zip(studies, stacks, strict=True):
        complete, pruned = study.having("complete"), study.stopped(ORACLE)
        for rule, axes in zip(rules, stack, strict=True):
            oracle, pick = filter(None, (winner(complete, by.score) for by in (ORACLE, rule)))
            marks = [(complete, DOT), (pruned, STOPPED), ([oracle], _ORACLE), ([pick], WINNER)]
            for trials, style in marks:
                axes.plot(means(trials, rule), means(trials, ORACLE), **style)
            regret = max(0.0, 100 * (oracle.mean(ORACLE.score) - pick.mean(ORACLE.score)))
            verdict = f"regret {regret:.1f}" if len(complete) > 1 else "no choice"
            axes.set_title(verdict, loc="right", fontsize=8, color=captioned.GREEN)
            axes.set_xlabel(captioned.axis_label(rule), labelpad=1)
            axes.xaxis.set_major_locator(MaxNLocator(4))
            axes.yaxis.set_major_locator(MaxNLocator(4))
            axes.margins(0.1)
    figure.supylabel(captioned.axis_label(ORACLE), fontsize=9)
    keys = {"trial": DOT, "the rule's pick": WINNER, "the oracle's pick": _ORACLE}
    raced = any(study.stopped(ORACLE) for study in studies)
    captioned.legend(figure, keys | ({"stopped by racing": STOPPED} if raced else {}))
    return CaptionedFigure(
        captioned.title("Validation against the target", arm),
        "Regret is the points of target accuracy that a rule's pick loses to the oracle's, which "
        "is chosen on the target itself. Both pick among the complete trials.",
        figure,
    )
