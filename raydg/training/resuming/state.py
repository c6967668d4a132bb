"""A run's state as one safetensors file: its objects, and the process's random streams."""

import json
import logging
import random
from typing import Any

import numpy as np
import safetensors.torch
import torch

import raydg
from raydg.models.weights import serialise
from raydg.spec.run import RunConfig
from raydg.training.resuming.objects import Restorer, Snapshot, Unsaveable
from raydg.wording import one_line

log = logging.getLogger(__name__)
_ABOUT = "about"


def state_bytes(
    objects: dict[str, Any], config: RunConfig, device: torch.device, seconds: float
) -> bytes:
    """`seconds` is the time that the run has taken so far."""
    streams = [random.getstate(), np.random.get_state(), torch.get_rng_state()]
    if device.type != "cpu":
        streams.append(torch.get_device_module(device).get_rng_state(device))
    snapshot = Snapshot(objects | {"streams": streams})
    about = {"setting": _setting(config, device), "seconds": seconds, "tree": snapshot.tree}
    text = torch.frombuffer(bytearray(json.dumps(about).encode()), dtype=torch.uint8)
    return serialise(snapshot.tensors | {_ABOUT: text})


class State:
    """A saved state, opened."""

    def __init__(self, content: bytes) -> None:
        self._tensors = safetensors.torch.load(content)
        self._about = json.loads(self._tensors[_ABOUT].numpy().tobytes())
        self.seconds: float = self._about["seconds"]
        self.recomputes: bool = self._about["setting"]["recompute"]

    def restore(self, objects: dict[str, Any], config: RunConfig, device: torch.device) -> None:
        """Fill a fresh run's objects. After `Unsaveable` they are of no more use."""
        for name, now in _setting(config, device).items():
            if (was := self._about["setting"][name]) != now:
                raise Unsaveable(f"its {name} was {was} and is now {now}")
        Restorer(self._tensors, device).restore(self._about["tree"], objects)
        of_python, of_numpy, of_torch, *of_device = objects.pop("streams")
        random.setstate(of_python)
        np.random.set_state(of_numpy)
        torch.set_rng_state(of_torch)
        for stream in of_device:
            torch.get_device_module(device).set_rng_state(stream, device)


def warn_of_fresh_start(config: RunConfig, error: Exception) -> None:
    log.warning("A run of %s starts again from step 0, because %s.", config.method, one_line(error))


def _setting(config: RunConfig, device: torch.device) -> dict[str, Any]:
    """What changes a run's objects, although it is no part of the run's name."""
    versions = {"raydg": raydg.__version__, "torch": torch.__version__.partition("+")[0]}
    return versions | {"device": device.type, "recompute": bool(config.recompute)}
