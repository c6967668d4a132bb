"""`raydg search`."""

from typing import Annotated

import typer

from raydg.cli.arguments import Out, Overrides, RetryFailed, SpecArgument
from raydg.cli.table import table
from raydg.errors import RaydgError


def search(
    spec: SpecArgument,
    out: Out,
    overrides: Overrides = None,
    address: Annotated[
        str | None, typer.Option(help="Join a Ray cluster: auto or HOST:PORT.")
    ] = None,
    retry_failed: RetryFailed = False,
) -> None:
    """Run, resume or extend a search, then print its table."""
    try:
        from raydg.search.driver import run_search

        run_search(spec, out, overrides or [], address=address, retry_failed=retry_failed)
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
