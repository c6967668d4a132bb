"""The row `best` of a search whose arms compete."""

from collections.abc import Iterator, Sequence

from raydg.analysis.grouping import grouped
from raydg.analysis.measures import Metric
from raydg.analysis.sources.search import SearchStudy, searches
from raydg.analysis.sources.study import Record, StoredStudy, joined
from raydg.results.standing import awaiting_note
from raydg.results.trials import best_arm
from raydg.wording import counted


class BestOfArms(SearchStudy):
    """The study that leads a target's arms, once more under the label `best`."""

    is_best = True

    def __init__(self, arms: Sequence[SearchStudy]) -> None:
        # To choose among only the arms that have the score would be to choose by another rule.
        lacking = [arm for arm in arms if arm.having("complete") and arm.lacks(arm.rule)]
        winners = {} if lacking else {arm: arm.winner for arm in arms}
        self.leader = best_arm(winners, arms[0].rule.score)
        shown = self.leader or (lacking or arms)[0]
        vars(self).update(vars(shown), method=shown.best_label)
        self.won_by = self.leader.method if self.leader else None
        if not self.leader:
            why = shown.lacks(shown.rule) if lacking else "no arm has a winner"
            vars(self).update(winner=None, fresh_runs=[], trials={}, note=why)
        elif not shown.is_provisional():
            self.note = joined(shown.note, self._progress())

    def scores(self, target: str, metric: Metric) -> Iterator[Record]:
        return self._of_winner(target, metric)

    def _progress(self) -> str:
        if self.manifest.awaits:
            return awaiting_note(self.manifest)
        if self.leader and self.leader.is_provisional():
            return self.leader._progress()
        pending = sum(bool(arm._progress()) and not arm.dropped for arm in self.rivals)
        return f"provisional: {counted(pending, 'other arm')} may still win" if pending else ""


def best_of(studies: Sequence[StoredStudy]) -> list[BestOfArms]:
    """The row `best` for each target whose arms compete, unless some arm that ran is left out."""
    competing = (study for study in searches(studies) if study.rivals)
    return [
        BestOfArms(arms)
        for arms in grouped(competing, lambda study: (str(study.folder), study.target)).values()
        if all(rival in arms or not rival.trials for rival in arms[0].rivals)
    ]


def with_best(studies: Sequence[StoredStudy]) -> list[StoredStudy]:
    return [*studies, *best_of(studies)]
