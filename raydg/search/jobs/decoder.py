"""Training an AdaIN decoder, once for all the runs on its sources. The search folder keeps it."""

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING

from raydg.cache import add_entry, cached, entry_path, is_usable, look_up
from raydg.hashing import fingerprint_of
from raydg.results.files import decoder_file
from raydg.results.schema import RUNS
from raydg.results.segments import read_table
from raydg.search.jobs.base import Report, WorkerJob
from raydg.search.state import SearchState
from raydg.spec.run import DecoderConfig, DecoderKey, Slot, configure_decoder
from raydg.wording import listed

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DecoderJob(WorkerJob):
    """The job's product is the trained AdaIN model."""

    config: DecoderConfig
    behind_features: bool = False
    """A frozen backbone's features are computed from its views. Training it again on other hardware
    would give other bytes and make all those features useless, so later searches reuse this one."""

    @property
    def key(self) -> str:
        return decoder_file(self.config.key)

    def stored(self, search: SearchState) -> Report | None:
        folder, used = search.folder, self._used(search)
        kept = folder.exists(self.key)
        if kept:
            # The file's name is not a checksum, so a stored run or the cache has to confirm it.
            content = folder.read(self.key)
            fingerprint = fingerprint_of(content)
            if fingerprint in used or (not used and _is_cached(fingerprint)):
                return Report(product=("decoders", add_entry("decoders", content)))
        earlier = next(filter(_is_cached, used), None)
        if used:
            fault = f"{folder}/{self.key} is {'damaged' if kept else 'missing'}"
            if earlier:
                log.warning("%s, and is restored from the cache.", fault)
            else:
                log.warning("%s. Trained again, it may differ from the one that runs used.", fault)
        elif self.behind_features:
            earlier = look_up(DecoderKey(self.config))
        if earlier:
            report = Report(product=("decoders", earlier))
            self.store(report, search)
            return report
        log.info("Preparing the decoder of %s, which runs wait for.", listed(self.config.sources))
        return None

    def _used(self, search: SearchState) -> list[str]:
        """The fingerprints that the stored runs give for this decoder, the latest first."""
        users = set()
        for study in (study for study in search.studies if study.trials and study.plan.style):
            for holdout in [None, *study.plan.holdouts(study.search)]:
                needed = configure_decoder(search.configure(study, Slot(0, 0, holdout=holdout)))
                if needed and needed.key == self.config.key:
                    users.add((study.plan.method, study.plan.target, holdout, "ok"))
        columns = ["method", "target", "holdout", "status", "decoder_fingerprint"]
        runs = read_table(search.folder, "runs", RUNS, columns).to_pydict()
        used = [row[-1] for row in zip(*runs.values(), strict=True) if row[:-1] in users]
        return list(dict.fromkeys(reversed(used)))

    def cache_entries(self) -> list[str]:
        return self.config.fingerprints.cache_entries()

    def perform(self, device: "torch.device | None") -> Report:
        from raydg.training.prepare.decoder import trained_decoder

        return Report(product=("decoders", trained_decoder(self.config, device)))

    def store(self, report: Report, search: SearchState) -> None:
        if report.product:
            content = entry_path(*report.product).read_bytes()
            search.folder.write(self.key, content)
            if self.behind_features:
                cached(DecoderKey(self.config), lambda: [content])


def _is_cached(fingerprint: str) -> bool:
    return is_usable(entry_path("decoders", fingerprint))
