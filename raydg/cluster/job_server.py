"""Submit, follow and stop a search as a job, through Ray's Jobs API."""

import asyncio
import json
import os
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import aiohttp
import requests
from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobStatus

from raydg.cluster import ray_private
from raydg.cluster.connect import CONNECT_SECONDS, ray_output_to, refused_token
from raydg.cluster.submission import entrypoint, pack
from raydg.errors import InputError, RaydgError, suggest
from raydg.spec.schema import Spec

STOP_SECONDS = 30
"""The time between a job's SIGTERM and SIGKILL. Ray's own 3 s are too few for a clean stop."""
_REQUEST_SECONDS = 300
_TUNNEL_ADVICE = "`ray dashboard CLUSTER.yaml` opens a tunnel to it at http://127.0.0.1:8265."


class JobServer:
    """The job server of one cluster."""

    def __init__(self, address: str) -> None:
        url = address if "://" in address else f"http://{address}"
        if address == "auto" or not url.startswith(("http://", "https://")):
            raise InputError(
                f"--address takes the URL of the head's job server, not {address!r}. "
                + _TUNNEL_ADVICE
            )
        self.url = url.rstrip("/")
        if not _is_job_server(self.url):
            raise InputError(f"No Ray job server answers at {self.url}. {_TUNNEL_ADVICE}")
        # Ray prefers these variables to the address that it is given.
        unset = {"RAY_ADDRESS": None, "RAY_API_SERVER_ADDRESS": None}
        with self._explaining_errors(), ray_private.environment(unset):
            self._client = ray_private.job_client(self.url, timeout=_REQUEST_SECONDS)

    def submit(self, spec: Spec, out: str, flags: Sequence[str]) -> str:
        """Start `raydg search` on the head, and return the job's id."""
        with tempfile.TemporaryDirectory() as files:
            command = entrypoint(pack(spec, Path(files)), out, flags)
            with self._explaining_errors():
                return self._client.submit_job(
                    entrypoint=command,
                    submission_id=f"raydg-{secrets.token_hex(4)}",
                    runtime_env={
                        "working_dir": files,
                        "env_vars": {"RAY_JOB_STOP_WAIT_TIME_S": str(STOP_SECONDS)},
                    },
                )

    def check_nodes(self) -> list[dict[str, Any]]:
        """What `raydg doctor` finds when it runs on the head."""
        with self._explaining_errors():
            job = self._client.submit_job(entrypoint="raydg doctor --address=auto --json")
            while not self._client.get_job_status(job).is_terminal():
                time.sleep(0.5)
            said = self._client.get_job_logs(job)
        for line in said.splitlines():
            if line.startswith('{"ok":'):
                return list(json.loads(line)["nodes"])
        raise RaydgError(f"raydg doctor failed on the head:\n{said}")

    def follow(self, job: str, show: Callable[[str], None]) -> None:
        """Show the job's log to its end, and raise unless the job succeeded."""

        async def tail() -> None:
            async for text in self._client.tail_job_logs(job):
                show(text)

        with self._explaining_errors():
            asyncio.run(tail())
            ended = self._client.get_job_info(job)
        if ended.status != JobStatus.SUCCEEDED:
            raise _failure(job, ended)

    def stop(self, job: str) -> bool:
        """Stop the job and wait for its end. Returns False if it had already ended."""
        with self._explaining_errors():
            known = [one.submission_id for one in self._client.list_jobs() if one.submission_id]
            if job not in known:
                hint = suggest(job, known) if known else "It has no jobs."
                raise InputError(f"The cluster at {self.url} has no job {job!r}. {hint}")
            if not self._client.stop_job(job):
                return False
            deadline = time.monotonic() + 2 * STOP_SECONDS
            while not self._client.get_job_status(job).is_terminal():
                if time.monotonic() > deadline:
                    raise RaydgError(f"Job {job} was told to stop, and is still running.")
                time.sleep(0.5)
        return True

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            with ray_output_to(Path(os.devnull)):
                yield
        except AuthenticationError:
            raise refused_token(self.url) from None
        except BrokenPipeError:
            raise
        except (OSError, RuntimeError, aiohttp.ClientError) as error:
            raise RaydgError(
                f"The job server at {self.url} failed or is out of reach: {error}\n"
                "A job that has started goes on; `ray job list` shows it."
            ) from None


def _is_job_server(url: str) -> bool:
    """Ask without a token, since Ray's own client demands one before it even connects."""
    try:
        answer = requests.get(f"{url}/api/version", timeout=2 * CONNECT_SECONDS)
    except (OSError, ValueError):
        return False
    return answer.status_code in (401, 403) or "ray_version" in answer.text


def _failure(job: str, ended: JobDetails) -> RaydgError:
    if not ended.status.is_terminal():
        return RaydgError(f"The log of job {job} broke off. The job goes on.")
    if ended.status == JobStatus.STOPPED:
        return RaydgError(f"Job {job} was stopped. The same command resumes it.")
    if ended.driver_exit_code is None:
        return RaydgError(f"Job {job} failed: {ended.message}")
    kind = InputError if ended.driver_exit_code == 2 else RaydgError
    return kind(f"Job {job} ended with status {ended.driver_exit_code}. Its log is above.")
