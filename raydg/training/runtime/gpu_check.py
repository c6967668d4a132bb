"""Checking that a GPU can take work.

A run that was given a GPU never trains on the CPU instead. A worker whose GPU is unusable or full,
or raises a CUDA error, retires: it idles, which keeps other runs off that GPU, and its run goes to
another. So does the next worker on a GPU where two in a row have died. The GPU is tried again after
10 minutes. A run's third GPU error, or the death of its workers on three nodes, makes it a failed
row. If every GPU fails its check, the search waits 40 s for another node and then stops. On a node
with `RAYDG_LOGICAL_GPUS=1`, GPUs are only Ray's numbers, and runs use the CPU.
"""

import threading
from concurrent.futures import Future
from functools import cache

import torch
import torch.nn.functional as F

from raydg.training.runtime.device import find_device
from raydg.training.runtime.faults import UnusableDevice

CHECK_SECONDS = 120
_LEAST_FREE_BYTES = 0.5e9
_MOST_HELD_BY_OTHERS = 0.25


def checked_gpu(*, shared: bool = False) -> torch.device:
    """Return the GPU that this process was given, or raise UnusableDevice if it cannot train now.

    On a `shared` GPU the search's own runs may hold all the memory for a moment.
    """
    answer: Future[torch.device] = Future()

    def check() -> None:
        try:
            device = find_device(gpus=1)
            _compute_once(device)
            if not shared:
                _require_room(device)
            answer.set_result(device)
        except Exception as error:
            answer.set_exception(error)

    # A broken driver can hang instead of raising.
    threading.Thread(target=check, daemon=True).start()
    try:
        return answer.result(CHECK_SECONDS)
    except UnusableDevice:
        raise
    except TimeoutError:
        raise UnusableDevice(f"The GPU did not answer within {CHECK_SECONDS} s.") from None
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise UnusableDevice(f"The GPU fails a small computation: {reason}") from None


def crowding(device: torch.device) -> str | None:
    """If other programs hold much of the GPU's memory, return a sentence that says so."""
    if device.type != "cuda":
        return None
    free, total = torch.cuda.mem_get_info(device)
    others = total - free - torch.cuda.memory_reserved(device)
    return _held(others, total) if others > _MOST_HELD_BY_OTHERS * total else None


@cache
def _compute_once(device: torch.device) -> None:
    """Try each library that a run needs: convolutions, FFTs and matrix products, with gradients."""
    weight = torch.ones(4, 3, 3, 3, device=device, requires_grad=True)
    maps = F.conv2d(torch.ones(2, 3, 10, 10, device=device), weight)
    rows = torch.fft.irfft2(torch.fft.rfft2(maps)).flatten(1)
    (rows @ rows.T).sum().backward()
    assert weight.grad is not None
    if not torch.allclose(weight.grad.cpu(), torch.tensor(2.0 * 2 * 27 * 2 * 64), rtol=1e-2):
        raise UnusableDevice("The GPU gives a wrong result for a small computation.")


def _require_room(device: torch.device) -> None:
    if device.type == "cuda":
        free, total = torch.cuda.mem_get_info(device)
        if free + torch.cuda.memory_reserved(device) < _LEAST_FREE_BYTES:
            raise UnusableDevice(_held(total - free, total))


def _held(by_others: float, total: float) -> str:
    return f"Other programs hold {by_others / 1e9:.1f} of the GPU's {total / 1e9:.1f} GB."
