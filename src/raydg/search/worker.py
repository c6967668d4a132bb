"""The Tune trial that does one job. Its actor is reused for the next."""

from typing import Any

from ray import tune

from raydg.cache import entry_name
from raydg.cluster.courier import Courier
from raydg.search.jobs import Job, Report
from raydg.spec.run import DecoderConfig


class Worker(tune.Trainable):
    _broken = False

    def step(self) -> dict[str, Any]:
        report = self.work(self.config["job"], self.config["courier"])
        # CUDA stays broken within a process, so the next job must get a new one.
        self._broken = "CUDA error" in report.measured.get("error", "")
        return {"done": True, "report": report}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return not self._broken

    def work(self, job: Job, courier: Courier) -> Report:
        """A failure to move files raises, and so counts as a lost worker and is retried."""
        # Here, so that the driver need not import torch.
        from raydg.training.decoder import trained_decoder
        from raydg.training.run import describe, run
        from raydg.training.saved import cache_model

        if job.doomed:
            return Report({"error": job.doomed})
        courier.fetch(job.config.fingerprints.cache_entries())
        try:
            if isinstance(job.config, DecoderConfig):
                product = trained_decoder(job.config)
                entry = entry_name("decoders", product)
            else:
                measured, curve, method = run(job.config)
                if not (job.keeps_model and method):
                    return Report(measured, curve)
                product = cache_model(method, measured)
                entry = entry_name("models", product)
        except Exception as error:
            return Report({"error": describe(error)})
        courier.send(entry)
        return Report(product=product)
