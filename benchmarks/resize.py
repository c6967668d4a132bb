"""Compare `data.resize: squash` with `crop` by validation, on one domain's non-square images.

    python -m benchmarks.resize DOMAIN_FOLDER [BACKBONE...]

The folder holds one folder per class. No other domain is read.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from sklearn.model_selection import StratifiedKFold
from torch import Tensor

from raydg.data.cache.decode import Decoding, decode_image
from raydg.data.feed.images import to_float
from raydg.models.backbones import build_network
from raydg.models.network import Network
from raydg.models.weights import cache_weights, cached_blueprint, load_cached_weights
from raydg.spec.data import Resize
from raydg.spec.schema import TrainSpec
from raydg.training.head import fit_probe

BACKBONES = ("hf://facebook/dinov2-small", "resnet18")
SIZE, FOLDS, LEAST_ASPECT_RATIO = 224, 5, 1.1


def aspect_ratio(file: Path) -> float:
    with Image.open(file) as image:
        return max(image.size) / min(image.size)


def pretrained(backbone: str) -> Network:
    train = TrainSpec(backbone=backbone, weights="pretrained")
    fingerprint = str(cache_weights(train, SIZE))
    network = build_network(train, SIZE, 2, cached_blueprint(fingerprint))
    load_cached_weights(network.backbone, fingerprint)
    return network.eval()


@torch.no_grad()
def features_of(network: Network, files: list[Path], resize: Resize) -> Tensor:
    pixels = np.stack([decode_image(file, SIZE, Decoding(resize=resize)) for file in files])
    batches = torch.from_numpy(pixels).split(8)
    return torch.cat([network.features(to_float(batch)) for batch in batches])


def validated(features: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """Each image's scores under the linear probe of the fold that holds the image out."""
    logits = torch.empty(len(labels), int(labels.max()) + 1)
    for train, val in StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(features, labels):
        probe = fit_probe(features[train], labels[train], logits.shape[1])
        logits[val] = features[val] @ probe[:, :-1].T + probe[:, -1]
    return {
        "accuracy": 100.0 * (logits.argmax(dim=1) == labels),
        "loss": F.cross_entropy(logits, labels, reduction="none"),
    }


def main(folder: str, *backbones: str) -> None:
    files = sorted(Path(folder).glob("*/*.jpg"))
    files = [file for file in files if aspect_ratio(file) > LEAST_ASPECT_RATIO]
    labels = torch.tensor(np.unique([file.parent.name for file in files], return_inverse=True)[1])
    print(f"{len(files)} images, median aspect ratio {np.median([*map(aspect_ratio, files)]):.2f}")
    for backbone in backbones or BACKBONES:
        network = pretrained(backbone)
        squash = validated(features_of(network, files, "squash"), labels)
        crop = validated(features_of(network, files, "crop"), labels)
        for score in squash:
            gain = crop[score] - squash[score]
            print(
                f"{backbone} {score}: squash {squash[score].mean():.3f}, crop "
                f"{crop[score].mean():.3f}, crop - squash {gain.mean():+.3f} ± "
                f"{gain.std() / len(gain) ** 0.5:.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
