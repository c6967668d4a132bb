"""AutoGluon's side of `benchmarks.fit`, which runs this in AutoGluon's own environment.

python autogluon_images.py SOURCES SITE OUT SECONDS
"""

import json
import sys
import time
from pathlib import Path

import pandas as pd

# This preset is the one that AutoGluon offers for speed. The backbone is one that downloads.
PRESET, BACKBONE = "medium_quality", "resnet18.a1_in1k"


def labelled(folders: list[Path]) -> pd.DataFrame:
    files = sorted(file for folder in folders for file in folder.glob("*/*"))
    return pd.DataFrame({"image": map(str, files), "label": [file.parent.name for file in files]})


if __name__ == "__main__":
    started = time.monotonic()
    from autogluon.multimodal import MultiModalPredictor

    sources, site, out = map(Path, sys.argv[1:4])
    train, test = labelled(list(sources.iterdir())), labelled([site])
    predictor = MultiModalPredictor(label="label", path=str(out), presets=PRESET, verbosity=0)
    settings = {"model.timm_image.checkpoint_name": BACKBONE}
    predictor.fit(train, time_limit=int(float(sys.argv[4])), hyperparameters=settings)
    seconds, number = time.monotonic() - started, sorted(set(train.label)).index
    predicted = predictor.predict(test[["image"]])
    answers = {"true": list(map(number, test.label)), "predicted": list(map(number, predicted))}
    print("\n" + json.dumps(answers | {"seconds": seconds, "model": BACKBONE}))
