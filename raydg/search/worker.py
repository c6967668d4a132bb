"""The Tune trial that does one job. Its actor is reused for the next."""

import logging
import os
import platform
import time
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import replace
from logging.handlers import BufferingHandler
from typing import TYPE_CHECKING, Any

import ray
from ray import tune

from raydg.cache import entry_name
from raydg.cluster.transfer import CacheTransfer
from raydg.errors import RaydgError
from raydg.search.jobs.base import Gpu, Report, WorkerJob
from raydg.training.runtime.compiler import compiler_fault
from raydg.training.runtime.faults import UnusableDevice, describe, fault_of

if TYPE_CHECKING:
    import torch

_IDLE_SECONDS = 5


class Worker(tune.Trainable):
    """For each job, tells Tune its GPU, then that the job has started, and then how it ended."""

    def setup(self, config: dict[str, Any]) -> None:
        self._gpu: Gpu | None = None
        ids = ray.get_gpu_ids()
        if ids:
            self._gpu = Gpu(platform.node(), ray.get_runtime_context().get_node_id(), str(ids[0]))
        else:
            # Ray leaves every GPU visible to a worker that was given none.
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        # A worker's log reaches only Ray's log file, so these warnings go to the driver.
        self._repairs = BufferingHandler(capacity=1000)
        for name in ("raydg.cache", "raydg.training.resuming"):
            logging.getLogger(name).addHandler(self._repairs)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._results = self._serve(**new_config["work"])
        return True

    def step(self) -> dict[str, Any]:
        result = next(self._results)
        warnings = [f"On {platform.node()}: {one.getMessage()}" for one in self._repairs.buffer]
        if warnings:
            self._repairs.flush()
            return result | {"warnings": warnings}
        return result

    def _serve(
        self, job: WorkerJob, transfer: CacheTransfer, gpu_share: float, avoid: Container[Gpu] = ()
    ) -> Iterator[dict[str, Any]]:
        if self._gpu:  # This comes first, because even checking a broken GPU can kill the worker.
            yield {"done": False, "gpu": self._gpu}
        try:
            if self._gpu in avoid:
                raise UnusableDevice("Two workers in a row have died on it.")
            device = self._ready_device(job, shared=gpu_share < 1)
            transfer.fetch(job.cache_entries())
            yield {"done": False, "node": platform.node()}
            report = self.work(job, transfer, device)
            if report.fault == "memory" and gpu_share == 1:
                report = _unless_crowded(report, device)
        except UnusableDevice as error:
            report = _failure(error)
        except (RaydgError, OSError) as error:  # Only moving files raises these here.
            if isinstance(error, OSError) and not error.errno:
                raise  # Ray raises this on a node that is shutting down, so the job counts as lost.
            report = replace(_failure(error), fault="machine")
        # CUDA stays broken within a process, so a worker whose GPU failed takes no other job.
        if report.fault in ("unusable", "memory", "error"):
            report = replace(report, failed_gpu=self._gpu)
        yield {"done": not report.failed_gpu, "report": report}
        while True:  # A retired worker idles until the driver ends it.
            time.sleep(_IDLE_SECONDS)
            yield {"done": False}

    def _ready_device(self, job: WorkerJob, *, shared: bool) -> "torch.device":
        # These are imported here, so that the driver need not import torch.
        from raydg.training.runtime.device import CPU
        from raydg.training.runtime.gpu_check import checked_gpu

        fault = compiler_fault() if job.run and job.run.train.compile else None
        if fault:
            raise UnusableDevice(fault)
        return checked_gpu(shared=shared) if self._gpu else CPU

    @staticmethod
    def work(
        job: WorkerJob, transfer: CacheTransfer, device: "torch.device | None" = None
    ) -> Report:
        try:
            report = job.perform(device)
        except Exception as error:
            return _failure(error)
        for product in filter(None, [report.product, report.by_product]):
            transfer.send(entry_name(*product))
        for part in report.frozen_parts:
            transfer.send(entry_name("models", part))
        return report


def _failure(error: Exception) -> Report:
    return Report({"error": describe(error), "node": platform.node()}, fault=fault_of(error))


def _unless_crowded(report: Report, device: "torch.device") -> Report:
    """Running out of memory is the machine's fault if other programs hold much of the GPU."""
    from raydg.training.runtime.gpu_check import crowding

    with suppress(RuntimeError):
        if cause := crowding(device):
            return _failure(UnusableDevice(cause))
    return report
