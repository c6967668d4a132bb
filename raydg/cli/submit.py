"""`raydg submit` and `raydg stop`, for a search that is a job on a Ray cluster."""

import logging
import shlex
from typing import Annotated

import typer

from raydg.cli.arguments import OverridesArgument, RetryFailed, SpecArgument, Tensorboard

log = logging.getLogger(__name__)

Address = Annotated[
    str, typer.Option(metavar="URL", help="The head's job server, as in http://127.0.0.1:8265.")
]


def submit(
    spec: SpecArgument,
    out: Annotated[
        str,
        typer.Option(
            metavar="DIR",
            help="A folder on the head (relative to its home), or an s3:// or gs:// URI.",
        ),
    ],
    address: Address,
    overrides: OverridesArgument = None,
    detach: Annotated[bool, typer.Option("--detach", help="Do not follow the log.")] = False,
    retry_failed: RetryFailed = False,
    tensorboard: Tensorboard = False,
) -> None:
    """Run, resume or extend a search as a job on a Ray cluster, and print the job's id."""
    from raydg.cluster.submission import out_on_head
    from raydg.results.folder import without_secrets
    from raydg.spec.load import load_spec

    checked, out = load_spec(spec, overrides or (), expand_home=False), out_on_head(out)

    from raydg.cluster.job_server import JobServer

    jobs = JobServer(address)
    job = jobs.submit(
        checked, out, ["--retry-failed"] * retry_failed + ["--tensorboard"] * tensorboard
    )
    print(job, flush=True)
    log.info("Results: %s", without_secrets(out) if "://" in out else f"{out} on the head")
    log.info("Log:     ray job logs %s --follow --address %s", job, shlex.quote(jobs.url))
    log.info("Stop:    raydg stop %s --address %s", job, shlex.quote(jobs.url))
    if detach:
        return
    try:
        jobs.follow(job, lambda text: print(text, end="", flush=True))
    except KeyboardInterrupt:
        log.info("Detached. Job %s goes on.", job)


def stop(
    job: Annotated[str, typer.Argument(metavar="JOB", help="The id that `raydg submit` printed.")],
    address: Address,
) -> None:
    """Stop a submitted search. Its finished runs are kept."""
    from raydg.cluster.job_server import JobServer

    if JobServer(address).stop(job):
        print(f"Stopped {job}. Submit the same search again to resume it.")
    else:
        print(f"Job {job} had already ended.")
