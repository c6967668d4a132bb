"""Noticing that every run fails for the same reason."""

import re
from collections.abc import Sequence

from raydg.errors import RaydgError
from raydg.results.schema import Row
from raydg.spec.studies import StudyPlan

_ENOUGH_RUNS = 8
_ENOUGH_CONFIGURATIONS = 3


class FailureWatch:
    """Stops a search in which every run fails alike.

    One bad configuration fails on all its seeds, so it waits for several, and for every method.
    """

    def __init__(self, plans: Sequence[StudyPlan]) -> None:
        self._needed = min(_ENOUGH_CONFIGURATIONS, sum(plan.trials for plan in plans))
        self._searches_lr = any("lr" in plan.space for plan in plans)
        self._untried = {plan.method for plan in plans}
        self._configurations: set[tuple[str, str, int]] = set()
        self._causes: set[str | None] = set()
        self._runs = 0

    def see(self, row: Row) -> None:
        error = row["error"]
        expected = error is None or (self._searches_lr and error.startswith("Diverged"))
        self._causes.add(None if expected else re.sub(r"[\d.]+", "", error)[:80])
        self._runs += 1
        self._untried.discard(row["method"])
        self._configurations.add((row["method"], row["target"], row["trial"]))
        alike = len(self._causes) == 1 and None not in self._causes
        enough = self._runs >= _ENOUGH_RUNS and len(self._configurations) >= self._needed
        if alike and enough and not self._untried:
            raise RaydgError(
                f"Stopped early, because all {self._runs} runs so far failed alike:\n  {error}\n"
                "Once the cause is fixed, add --retry-failed, or start a new folder."
            )
