"""The Tune trial that does one job. Its actor is reused for the next."""

import os
from typing import Any

import ray
from ray import tune

from raydg.cache import entry_name
from raydg.cluster.courier import Courier
from raydg.search.jobs import Job, Report
from raydg.spec.run import DecoderConfig


class Worker(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self._broken = False
        if not ray.get_gpu_ids():
            # Ray leaves every GPU visible to a worker that was given none.
            os.environ["CUDA_VISIBLE_DEVICES"] = ""

    def step(self) -> dict[str, Any]:
        if self._broken:
            raise RuntimeError("CUDA stays broken within a process, so this worker retires.")
        report = self.work(self.config["job"], self.config["courier"])
        # Tune replaces an actor only when its trial raises, so a broken one asks for another step.
        self._broken = "CUDA error" in (report.measured.get("error") or "")
        return {"done": not self._broken, "report": report}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    @staticmethod
    def work(job: Job, courier: Courier) -> Report:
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
