"""CCM's head, forward and backward, against the plain one that builds its pair tensors.

python -m benchmarks.ccm_head [--queue 4096] [--width 2048]
"""

import argparse
from collections.abc import Callable
from itertools import accumulate

import torch
from torch import nn

from benchmarks import plain
from benchmarks.workloads import median_seconds
from raydg.methods.parts.causal_head import CausalHead
from raydg.training.runtime.device import claim_device, device_name

BATCH, CLASSES = 32, 7


def peak_bytes(action: Callable[[], None], device: torch.device) -> int:
    """The most that tensors made by `action` take at one time."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        action()
        return torch.cuda.max_memory_allocated() - before
    with torch.profiler.profile(profile_memory=True) as profile:
        action()
    changes = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(changes, key=lambda e: e.start_ns())))


def report(queue: int = 4096, width: int = 2048) -> None:
    device = claim_device(torch.get_num_threads())
    with device:
        head, classifier = CausalHead(width, queue, 0.07), nn.Linear(width, CLASSES)
        head.push(torch.rand(queue, width), torch.randint(CLASSES, (queue,)))
        features = torch.rand(BATCH, width, requires_grad=True)
        labels = torch.randint(CLASSES, (BATCH,))

    def passes(losses: Callable[..., dict[str, torch.Tensor]]) -> Callable[[], None]:
        return lambda: sum(losses(head, features, labels, classifier).values()).backward()

    actions = {"raydg": passes(CausalHead.losses), "plain": passes(plain.ccm_losses)}
    median_seconds(actions, 1)
    memory = {name: peak_bytes(action, device) for name, action in actions.items()}
    times = median_seconds(actions, 3)
    print(f"CCM's head on {device_name(device)}: queue {queue}, width {width}, batch {BATCH}")
    for name in actions:
        print(f"{name} {1000 * times[name]:9.1f} ms {memory[name] / 1e6:8.0f} MB")
    speed, saving = (cost["plain"] / cost["raydg"] for cost in (times, memory))
    print(f"{speed:.1f}× faster, in 1/{saving:.0f} of the memory")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--queue", type=int, default=4096)
    parser.add_argument("--width", type=int, default=2048)
    report(**vars(parser.parse_args()))
