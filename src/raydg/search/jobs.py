"""What the driver sends to a worker, and what comes back."""

from dataclasses import dataclass, field

from raydg.results.schema import Row
from raydg.spec.run import DecoderConfig, RunConfig


@dataclass(frozen=True)
class Job:
    config: RunConfig | DecoderConfig
    keeps_model: bool = False
    """A winner's run, trained again for its weights. It adds no row."""
    doomed: str | None = None
    """Why it cannot run. It fails with this error."""
    losses: int = 0
    """How often its worker has been lost."""


@dataclass(frozen=True)
class Report:
    measured: Row = field(default_factory=dict)
    """Columns of a run's row; `error` if the job failed."""
    curve: Row | None = None
    product: str | None = None
    """The fingerprint of the decoder or model, which is now in the driver's cache."""
