"""`raydg search`, and `raydg status`, which shows how far a search has come."""

import time
from datetime import UTC, datetime
from typing import Annotated

import typer

from raydg.cli.arguments import (
    FolderArgument,
    OverridesArgument,
    RetryFailed,
    SpecArgument,
    Tensorboard,
)
from raydg.cli.results import table
from raydg.errors import RaydgError


def search(
    spec: SpecArgument,
    out: Annotated[
        str, typer.Option(metavar="DIR", help="The search folder, or an s3:// or gs:// URI.")
    ],
    overrides: OverridesArgument = None,
    address: Annotated[
        str | None, typer.Option(help="Join a Ray cluster: auto or HOST:PORT.")
    ] = None,
    retry_failed: RetryFailed = False,
    tensorboard: Tensorboard = False,
) -> None:
    """Run, resume or extend a search, then print its table.

    Without --address it starts a private Ray, which makes no outbound request and ends with the
    search. A run that raises or diverges is a failed row, whose trial cannot win. A fault of the
    machine, such as a full disk, stops the search instead. So does one error in every run, once 8
    runs, 3 configurations and every method have been tried. --tensorboard's files are read with
    raydg's `tensorboard` extra.
    """
    try:
        started = time.monotonic()
        from raydg.search.driver import search_since

        search_since(started, spec, out, overrides or [], address, retry_failed, tensorboard)
    except KeyboardInterrupt:
        raise RaydgError("Stopped. Finished runs are stored; the same command resumes.") from None
    table([out])
    from raydg.results.folder import Folder
    from raydg.search.progress import failures
    from raydg.search.study import read_studies

    studies = read_studies(Folder(out))
    errors = failures(studies)
    if errors:
        runs = sum(len(study.rows) for study in studies)
        commonest, _ = errors.most_common(1)[0]
        raise RaydgError(
            f"{errors.total()} of {runs} runs failed, most often with:\n  {commonest}\n"
            "`raydg status` lists the causes, and --retry-failed runs them again."
        )


def status(folder: FolderArgument) -> None:
    """Show a search's progress, failures and time left.

    It names a run that has taken over 20 s and four times the median of similar runs.
    """
    from rich.console import Console

    from raydg.results.details import Details
    from raydg.results.folder import Folder
    from raydg.results.reading import TRIAL_COLUMNS, read_runs
    from raydg.results.standing import awaiting_note, read_standing
    from raydg.results.trials import best_arm, own_winner
    from raydg.search.progress import failures, headline, study_table, workers_seen
    from raydg.search.study import read_studies
    from raydg.search.under_way import positions, read_under_way, slow_runs, unfinished
    from raydg.wording import counted, duration, one_line

    studies = read_studies(Folder(folder))
    under_way = unfinished(studies, read_under_way(Folder(folder)))
    print(headline(studies, len(under_way) or workers_seen(studies), under_way))
    ends = [row["finished_at"] for study in studies for row in study.rows.values()]
    if ends:
        ago = duration((datetime.now(UTC) - max(ends)).total_seconds())
        print(f"The last run finished {ago} ago.")
    if under_way:
        longest = duration(max(run.seconds() for run in under_way))
        print(f"{counted(len(under_way), 'run')} under way, the oldest for {longest}.")
        for line in [*positions(under_way), *slow_runs(studies, under_way).values()]:
            print(line)
    shown, trials = read_standing(Folder(folder), read_runs(Folder(folder), TRIAL_COLUMNS))
    # While a raised budget is unfinished, the winners are still those of the finished budget.
    winners = {study: own_winner(own) for study, own in trials.items()}
    Console(width=200).print(study_table(studies, list(winners.values())))
    for study in studies:
        if study.closed:
            print(
                one_line(f"{study.plan.method} on {study.plan.target} is closed: {study.closed}.")
            )
    for target in dict.fromkeys(study.plan.target for study in studies if study.rivals):
        if arm := best_arm({arm: won for (arm, on), won in winners.items() if on == target}):
            print(one_line(f"The best arm on {target} is {arm}."))
    if note := awaiting_note(shown):
        print(f"The best trials are {note}.")
    for error, count in failures(studies).most_common(10):
        print(f"{count} failed: {error}")
    if ways := shown.search.combine:
        details, members = Details(Folder(folder)), shown.search.confirm_seeds
        keys = [(*study, winner.number) for study, winner in winners.items() if winner]
        found = [details.combination(*key, way, members) for key in keys for way in ways]
        rows = [row for row in found if row]
        failed = [row for row in rows if row["status"] != "ok"]
        due = len(ways) * sum(bool(s.winner or not s.closed) for s in studies)
        print(f"{len(rows) - len(failed)} of {counted(due, 'combination')} made.")
        for row in failed:
            print(one_line("{method}+{phase} on {target} failed: {error}".format(**row)))
