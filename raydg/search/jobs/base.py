"""What the driver sends to a worker, and what comes back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Self

from raydg.cache import Kind
from raydg.errors import RaydgError
from raydg.results.schema import Row
from raydg.search.state import SearchState
from raydg.spec.run import RunConfig
from raydg.training.runtime.faults import Fault

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Gpu:
    """One GPU of the cluster."""

    node: str
    node_id: str
    index: str

    def __str__(self) -> str:
        return f"GPU {self.index} of {self.node}"


@dataclass(frozen=True)
class Report:
    """How a job ended."""

    measured: Row = field(default_factory=dict)
    """Some columns of a run's row, among which is `error` if the job failed."""
    curve: Row | None = None
    predictions: bytes | None = None
    """The content of the run's file in `predictions/`."""
    product: tuple[Kind, str] | None = None
    """The kind and fingerprint of the cache entry that the job made. The driver gets a copy."""
    fault: Fault | Literal["crash"] | None = None
    """The kind of an error of the device or the machine, or "crash" if workers kept dying."""
    failed_gpu: Gpu | None = None
    """The worker's GPU, if the fault came from there. That worker has retired."""
    by_product: tuple[Kind, str] | None = None
    """A second cache entry that the job made."""
    frozen_parts: tuple[str, ...] = ()
    """The entries of the cache's `models` that the job's model shares with other models."""


class Halted(RaydgError):
    """What went wrong is no result of any trial, so nothing is stored and the search stops."""

    def __init__(self, report: Report, what: str) -> None:
        node = f" on {report.measured['node']}" if "node" in report.measured else ""
        super().__init__(
            f"Stopped, because {what}{node}:\n  {report.measured['error']}\n"
            "No trial has failed for it. Once the cause is fixed, the same command carries on."
        )


class Unmet(RaydgError):
    """A job cannot run, because one that it needs has failed."""


@dataclass(frozen=True, kw_only=True)
class WorkerJob(ABC):
    """One piece of work: what it needs, what it does on a worker, and what the driver stores."""

    arm: str = ""
    """The arm whose resources the job gets, which for shared work is the first to ask for it."""
    losses: int = 0
    """How often this job has lost its worker."""
    name: str | None = None
    """Jobs with the same name do the same work for different studies, so only one is done."""

    @property
    @abstractmethod
    def key(self) -> object:
        """Within one search, jobs with equal keys are the same job."""

    @property
    def run(self) -> RunConfig | None:
        """The run that this job trains, if any. `status` shows it, and it has a time limit."""
        return None

    def reuse(self, search: SearchState) -> bool:
        """Store this job's result without doing the work, if a job of its name has succeeded."""
        return False

    def needs(self, search: SearchState) -> list["WorkerJob"]:
        """The jobs that must have ended first. Each is done once, for all that need it."""
        return []

    def with_products(self, reports: Mapping[object, Report]) -> Self:
        """Return this job with the products of the jobs that it needed, given by their keys.

        The new job may need further jobs. This raises `Unmet` if an essential product is missing.
        """
        return self

    def stored(self, search: SearchState) -> Report | None:
        """Return a report in place of doing this job, if an earlier search left its product."""
        return None

    @abstractmethod
    def cache_entries(self) -> list[str]:
        """The entries that the cache of the worker's node must hold."""

    @abstractmethod
    def perform(self, device: "torch.device | None") -> Report:
        """Do the work, on a worker. Import torch here, so that the driver need not."""

    @abstractmethod
    def store(self, report: Report, search: SearchState) -> None:
        """Store the result, on the driver. This is called for a job that failed too."""
