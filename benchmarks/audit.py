"""How many planted wrong labels and near copies `raydg audit` finds.

    python -m benchmarks.audit ROOT --out DIR [--seeds N...]

ROOT holds `domain/class/image` folders. Each seed gives 3% of the images another label, and a
logistic regression on a frozen DINOv2-S holds out each domain in turn. A second search has altered
copies of some images in other domains. A line of CSV is printed for each count.
"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from PIL import Image, ImageEnhance, ImageOps

import raydg
from raydg.shipping.auditing.audit import audit_search
from raydg.shipping.fitting.portfolio import PROBE, SMALL

SWAPPED, COPIES = 0.03, 10
CHANGES = {
    "resized": lambda image: image.resize((image.width // 2, image.height // 2)),
    "recompressed": lambda image: image,
    "cropped": lambda image: ImageOps.crop(image, image.width // 20),
    "mirrored": ImageOps.mirror,
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
}


def linked(files: list[Path], labels: dict[Path, str], root: Path) -> dict[Path, str]:
    """Link the files into `root`, some under other labels, and return their paths there."""
    paths = {}
    for number, file in enumerate(files):
        label = labels.get(file, file.parent.name)
        paths[file] = f"{file.parents[1].name}/{label}/{number}{file.suffix}"
        (root / paths[file]).parent.mkdir(parents=True, exist_ok=True)
        (root / paths[file]).symlink_to(file.resolve())
    return paths


def audited(folder: Path, copies: bool) -> pd.DataFrame:
    spec = {"data": {"root": str(folder / "images"), "image_size": 224}, "methods": [PROBE]}
    spec |= {"train": {"backbone": SMALL, "frozen": True}, "search": {"seeds": 1}}
    raydg.run_search(spec, folder / "search")
    return audit_search(str(folder / "search"), [], copies)[1]


def wrong_labels(files: list[Path], folder: Path, seed: int) -> Iterator[tuple[str, int, int]]:
    draw, classes = random.Random(seed), {file.parent.name for file in files}
    swapped = draw.sample(files, round(SWAPPED * len(files)))
    labels = {file: draw.choice(sorted(classes - {file.parent.name})) for file in swapped}
    paths = linked(files, labels, folder / "images")
    planted = {paths[file] for file in swapped}
    findings = audited(folder, copies=False)
    answers = raydg.load_predictions(folder / "search")
    mistakes = answers[(answers.domain == answers.target) & (answers.label != answers.predicted)]
    confident = mistakes.sort_values("probability", ascending=False)
    for name, rows in {"audit": findings, "most confident mistakes": confident}.items():
        yield name, int(rows.image.head(2 * len(planted)).isin(planted).sum()), len(planted)


def near_copies(files: list[Path], folder: Path) -> Iterator[tuple[str, int, int]]:
    domains, planted = sorted({file.parents[1].name for file in files}), {}
    linked(files, {}, folder / "images")
    for number, file in enumerate(random.Random(0).sample(files, COPIES * len(CHANGES))):
        change, domain = (
            [*CHANGES][number // COPIES],
            domains[domains.index(file.parents[1].name) - 1],
        )
        path = f"{domain}/{file.parent.name}/{change}-{number}.jpg"
        image = CHANGES[change](Image.open(file).convert("RGB"))
        image.save(folder / "images" / path, quality=30 if change == "recompressed" else 90)
        planted[path] = change
    copies = audited(folder, copies=True).query("finding == 'copy'")
    found = [planted[path] for path in set(copies.image) & planted.keys()]
    yield from ((change, found.count(change), COPIES) for change in CHANGES)
    others = copies[~copies.image.isin(planted) & ~copies.copy_of.isin(planted)]
    yield "pairs that were not planted", len(others) // 2, 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("root", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the searches")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    images = sorted(options.root.glob("*/*/*"))
    print("seed,what,found,planted")
    for seed in options.seeds:
        for line in wrong_labels(images, options.out / f"labels-{seed}", seed):
            print(seed, *line, sep=",", flush=True)
    for line in near_copies(images, options.out / "copies"):
        print(0, *line, sep=",")
