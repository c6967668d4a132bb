"""`raydg status`."""

from datetime import UTC, datetime

from raydg.cli.arguments import FolderArgument

_RECENT_RUNS = 100


def status(folder: FolderArgument) -> None:
    """Show a search's progress, failures and time left."""
    from rich.console import Console

    from raydg.results.folder import Folder
    from raydg.search.progress import failures, headline, study_table
    from raydg.search.stored import read_studies
    from raydg.wording import duration

    studies = read_studies(Folder(folder))
    timed = [row for study in studies for row in study.rows.values() if row["seconds"]]
    recent = sorted((row["finished_at"].timestamp(), row["seconds"]) for row in timed)
    recent = recent[-_RECENT_RUNS:]
    # How many runs were under way halfway through each of the latest ones.
    overlaps = [
        sum(end - seconds <= middle <= end for end, seconds in recent)
        for middle in (end - seconds / 2 for end, seconds in recent)
    ]
    print(headline(studies, sorted(overlaps)[len(overlaps) // 2] if overlaps else 0))
    if recent:
        print(
            f"The last run finished {duration(datetime.now(UTC).timestamp() - recent[-1][0])} ago."
        )
    Console(width=200).print(study_table(studies))
    for error, count in failures(studies).most_common(10):
        print(f"{count} failed: {error}")
