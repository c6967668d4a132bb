"""ERM as a user's method file. It logs where each run starts, and suffers the faults it is told to.

Its folder, $RAYDG_STEERED, may hold `faults.json` (a fault by seed) and `hold` (runs of this seed
and later ones wait for the file to go). On a node with $RAYDG_STEERED_BROKEN, every run meets a
device error, or with the value `fatally` loses its worker. A `long` run logs each of its steps.
"""

import json
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import ray
import torch
import torch.nn.functional as F

from raydg.methods import Declaration, Method, Param

FOLDER = Path(os.environ["RAYDG_STEERED"])
STEP_SECONDS = 0.05


class Steered(Method):
    declares = Declaration({"smoothing": Param(0.1, low=0, high=1)})

    def attach(self, train, arrays):
        run = self.config
        start = {
            "run": [run.target, run.trial, run.seed],
            "at": time.time(),
            "pid": os.getpid(),
            "node": ray.get_runtime_context().get_node_id() if ray.is_initialized() else None,
            "gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
        }
        with (FOLDER / "starts").open("a") as starts:
            starts.write(json.dumps(start) + "\n")
        if os.environ.get("RAYDG_STEERED_BROKEN") == "fatally":
            os.kill(os.getpid(), signal.SIGKILL)
        if os.environ.get("RAYDG_STEERED_BROKEN"):
            raise RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED")
        with suppress(FileNotFoundError):
            while int((FOLDER / "hold").read_text()) <= run.seed:
                time.sleep(0.05)
        self.fault = json.loads((FOLDER / "faults.json").read_text()).get(str(run.seed))
        match self.fault:
            case "out of memory":
                raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 9 GiB.")
            case "broken cuda":
                raise RuntimeError("CUDA error: an illegal memory access was encountered")
            case "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            case "bug":
                raise ValueError(f"shapes differ at seed {run.seed}")
            case "hang":
                os.kill(os.getpid(), signal.SIGSTOP)
            case "slow":
                time.sleep(0.1)

    def loss(self, batch):
        if self.fault == "long":
            time.sleep(STEP_SECONDS)
            with (FOLDER / "steps").open("a") as steps:
                print(self.config.seed, round(self.progress * self.config.train.steps), file=steps)
        logits = self.network(batch.images)
        return F.cross_entropy(logits, batch.labels, label_smoothing=self.params["smoothing"])
