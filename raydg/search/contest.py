"""Under `search.across`, which of a target's arms get trials.

Frozen backbones are screened first. The arms then get their first trials, from the best backbone
down, unless their method already runs on a backbone that clearly leads theirs. After that, each
arm that leads on paired seeds halves the budget of those that it leads.

The screen is a cross-validated logistic regression on 400 source images, and a clear lead is 1.645
standard errors, paired by image. On each backbone the arms with views come last, and fine-tuned
arms come after all the frozen ones.
"""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from raydg.results.folder import Folder
from raydg.results.screens import Screen, read_screen, screen_name
from raydg.results.trials import Trial
from raydg.search.study import Study


class Contest:
    """A study with no rivals is never held back."""

    def __init__(self, folder: Folder, studies: Sequence[Study]) -> None:
        names = {s: screen_name(s.plan) for s in studies if s.rivals and s.plan.train.frozen}
        self._names = {
            study: name
            for study, name in names.items()
            if any(names.get(rival, name) != name for rival in study.rivals)
        }
        stored = {name: read_screen(folder, study.plan) for study, name in self._names.items()}
        self.screens = {name: screen for name, screen in stored.items() if screen}

    def screen_of(self, study: Study) -> Screen | None:
        return self.screens.get(self._names.get(study, ""))

    def missing_screen(self, study: Study) -> str | None:
        return None if self.screen_of(study) or study.closed else self._names.get(study)

    def must_wait(self, study: Study) -> bool:
        """Whether it is too early to tell if this arm deserves another trial."""
        if any(map(self.missing_screen, study.rivals)):
            return True
        to_start = self.to_start(study)
        if not study.trials:
            return bool(to_start) and study is not max(to_start, key=self._promise)
        on_first = (s.has_open_trials and s.trials[0].state == "open" for s in study.rivals)
        return bool(to_start) or any(on_first)

    def to_start(self, study: Study) -> list[Study]:
        """The target's arms that wait for their first trials."""
        return [s for s in study.rivals if s.trials_left and not s.trials and not self.why_not(s)]

    def why_not(self, study: Study) -> str | None:
        """Why this arm gets no further trial as things stand."""
        if not study.trials:
            return self._why_weeded_out(study)
        ahead = [s for s in study.rivals if _clearly_leads(s.winner, study.winner)]
        if ahead and len(study.trials) >= study.plan.trials / 2 ** len(ahead):
            return f"it trailed {ahead[0].plan.method}"
        return None

    def _why_weeded_out(self, study: Study) -> str | None:
        own = self.screen_of(study)
        for rival in study.rivals:
            screen = self.screen_of(rival)
            runs = bool(rival.winner or rival.has_open_trials)
            runs &= rival.plan.algorithm == study.plan.algorithm
            if own and screen and runs and screen.clearly_leads(own):
                return (
                    f"weeded out on {len(own.right)} source images, with {own.accuracy:.1%} "
                    f"against {screen.accuracy:.1%} for the backbone of {rival.plan.method}"
                )
        return None

    def _promise(self, study: Study) -> tuple[bool, float, bool]:
        """A backbone that trails must not take the time that views need on the one that leads."""
        screen = self.screen_of(study)
        return study.plan.train.frozen, screen.accuracy if screen else 0, not study.plan.bank


def _clearly_leads(one: Trial | None, other: Trial | None) -> bool:
    """Whether the lead is more than its standard error over paired seeds."""
    if not one or not other:
        return False
    gaps = [a - b for a, b in zip(one.scores, other.scores, strict=True)]
    return fmean(gaps) > (stdev(gaps) / math.sqrt(len(gaps)) if gaps[1:] else 0) + 1e-12
