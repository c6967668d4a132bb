"""What saving a run's state costs, as a share of the default interval between two saves.

    python -m benchmarks.saving

The run is ERM on a ResNet-50 with Adam and a best checkpoint. Its state does not depend on the
images, so those are small. The run waits for the first two parts, and the driver for the third.
"""

import torch

from benchmarks.workloads import configure, median_seconds, scratch_folder
from raydg.results.folder import Folder
from raydg.results.states import SavedStates
from raydg.spec.schema import ResourceSpec
from raydg.training.build import build_method, build_splits
from raydg.training.loop import Loop

RUN = ["train.backbone=resnet50", "train.weights=none", "train.optimizer=adam", "train.steps=1"]
RUN += ["train.checkpoint=best", "train.batch_size=4", "data.image_size=32"]

if __name__ == "__main__":
    with scratch_folder() as scratch:
        config = configure(scratch, "erm", "general", 200, *RUN, "train.head_init=random")
        splits = build_splits(config, torch.device("cpu"))
        loop = Loop(build_method(config, splits), splits.train(), splits.val())
        loop.finish()
        state, states = loop.state(), SavedStates(Folder(scratch))
        parts = {
            "making the state": loop.state,
            "writing it into the driver's cache": lambda: (scratch / "sent").write_bytes(state),
            "storing it in the search folder": lambda: states.put("0", 1, state),
        }
        interval = 60 * ResourceSpec().checkpoint_minutes
        print(f"The state has {len(state) / 1e6:.0f} MB.")
        for name, seconds in median_seconds(parts, rounds=3).items():
            print(f"{name}: {seconds:.2f} s, or {seconds / interval:.2%} of the interval")
