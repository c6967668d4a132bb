"""One file per kind of job, and the order in which they get a free worker."""

from collections.abc import Callable

from raydg.search.jobs import combination, model, run, screen
from raydg.search.jobs.base import WorkerJob
from raydg.search.state import SearchState
from raydg.search.study import Study

# Runs that are due come before proposals, so that a proposal knows as much as it can. Seeds that
# racing has not released only fill workers that would otherwise idle. A job that only others need,
# such as a decoder, has no source.
SOURCES: list[Callable[[SearchState, Study], WorkerJob | None]] = [
    screen.due,
    run.due,
    model.of_best_arm,
    model.of_winner,
    run.of_winner,
    combination.of_winner,
    run.of_new_trial,
    run.ahead_of_racing,
]


def has_work(search: SearchState) -> bool:
    return any(
        study.runs_left()
        or model.is_missing(search, study)
        or model.best_is_missing(search, study)
        or any(combination.missing(search, study))
        for study in search.studies
    )
