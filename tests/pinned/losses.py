"""Five seeded steps of every built-in method. `python -m tests.pinned.losses` rewrites the table.

Commit 373fda6 gives the same table, but for the case of `mmd_estimator`, which came later.
Rewrite it only for a new method or a deliberate change of an equation, and read the diff.
"""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

import raydg
from raydg.spec.methods import BUILT_IN

TABLE = Path(__file__).with_suffix(".json")
TOLERANCE = 1e-4
"""Relative. From AVX-512 kernels to AVX2 or SSE ones, no loss moves by more than 4e-6."""

# A paper's recipe never changes. Its SGD, unlike Adam, does not magnify rounding errors.
SPEC = {
    "recipe": "fast-digits",
    "data": {"image_size": 16},
    "targets": ["d"],
    "train": {"width": 12, "steps": 5, "batch_size": 12, "lr": 0.1, "eval_every": 1},
    "style": {"encoder": "tiny", "steps": 2, "size": 16, "lr": 1e-3},
    "space": {},
    "resources": {"cpus_per_run": 1, "gpus_per_run": 0},
}
FROZEN = ["train.frozen=true", "train.neck=8", "train.augment=none", "train.precision=float32"]
DOMAINBED = ["recipe=domainbed", "train.backbone=convnet", "train.optimizer=sgd"]
CASES = {
    **{name: [f"methods={name}"] for name in BUILT_IN},
    **{f"{name}, frozen": [f"methods={name}", *FROZEN] for name in ("erm", "faft", "fagt-ccm")},
    **{f"{name}, domainbed": [f"methods={name}", *DOMAINBED] for name in ("erm", "ccm", "coral")},
    "fast, reused views": ["methods=fast", "style.reuse=2"],
    "mmd, unbiased": ["methods=mmd", "space.mmd_estimator=unbiased"],
}
CASES["swad"].append("space.swad_optimum_patience=1")  # Its valley then spans several steps.
# At their defaults, these terms move five steps' losses by hardly more than the tolerance.
CASES["fact"] += ["space.consistency_weight=20", "space.consistency_temperature=1"]
CASES["groupdro"].append("space.groupdro_eta=1")
CASES["sand-mask"].append("space.sand_sharpness=0.01")
# At the usual rate these overshoot, which magnifies rounding errors.
for case in ("cirl", "jigen", "mmd", "mmd, unbiased", "ccm, domainbed"):
    CASES[case].append("train.lr=0.01")


def write_images(root):
    """Tinted noise with a bar whose place is the class. RandomState's numbers never change."""
    random = np.random.RandomState(0)
    for domain in "abcd":
        tint = random.uniform(0.2, 0.8, 3)
        for number in range(30):
            pixels, label = tint * random.randint(256, size=(16, 16, 3)), number % 3
            pixels[5 * label : 5 * label + 4] += 50
            (root / domain / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.astype(np.uint8)).save(root / domain / f"{label}/{number}.png")
    return root


def losses(case, root):
    """Each step's training loss, and the validation loss after it, which also pins `predict`.

    `kept` is the validation loss of the weights that the run keeps, such as SWAD's average.
    """
    run = raydg.train(SPEC, overrides=[f"data.root={root}", *CASES[case]])
    return {
        "train": list(run.curve.train_loss),
        "val": list(run.curve.val_loss),
        "kept": [run.row["val_loss"]],
    }


def rewrite_table():
    with TemporaryDirectory() as folder:
        os.environ["RAYDG_CACHE"] = f"{folder}/cache"
        root = write_images(Path(folder, "images"))
        table = {case: losses(case, root) for case in CASES}
    rounded = json.loads(json.dumps(table), parse_float=lambda text: round(float(text), 6))
    lines = [f"  {json.dumps(case)}: {json.dumps(row)}" for case, row in rounded.items()]
    TABLE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    rewrite_table()
