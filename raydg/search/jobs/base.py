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
    """Columns of a run's row; `error` if the job failed."""
    curve: Row | None = None
    predictions: bytes | None = None
    """The content of the run's file in `predictions/`."""
    product: tuple[Kind, str] | None = None
    """The kind and fingerprint of the cache entry that it made. The driver gets a copy."""
    fault: Fault | Literal["crash"] | None = None
    """Set if the error came from the device or the machine, or the job kept losing its worker."""
    failed_gpu: Gpu | None = None
    """Set if the fault came from the worker's GPU. That worker has retired."""
    by_product: tuple[Kind, str] | None = None
    """A second cache entry that it made."""
    frozen_parts: tuple[str, ...] = ()
    """The entries of the cache's `models` that its model shares with other models."""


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

    losses: int = 0
    """How often its worker has been lost."""

    @property
    @abstractmethod
    def key(self) -> object:
        """Within one search, equal keys mean the same job."""

    @property
    def run(self) -> RunConfig | None:
        """The run that it trains, if any. `status` shows those, and they have a time limit."""
        return None

    @property
    def shared_name(self) -> str | None:
        """Jobs with the same name do the same work for different studies, so only one is done."""
        return None

    def reuse(self, search: SearchState) -> bool:
        """Store this job's result without doing the work, if a job of its name has succeeded."""
        return False

    def needs(self, search: SearchState) -> list["WorkerJob"]:
        """The jobs that must have ended first. Each is done once, for all that need it."""
        return []

    def with_products(self, reports: Mapping[object, Report]) -> Self:
        """This job with the products of its needs, whose reports come by key.

        It may then need others. Raises Unmet if one that it cannot do without has failed.
        """
        return self

    def stored(self, search: SearchState) -> Report | None:
        """For a job that others need: its report, if an earlier search left its product."""
        return None

    @abstractmethod
    def cache_entries(self) -> list[str]:
        """What the worker's node must hold."""

    @abstractmethod
    def perform(self, device: "torch.device | None") -> Report:
        """On a worker. Import torch here, not at the top."""

    @abstractmethod
    def store(self, report: Report, search: SearchState) -> None:
        """On the driver, however it ended."""
