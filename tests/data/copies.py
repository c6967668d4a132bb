"""One small data set, saved in each of the ways that people hold theirs."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from raydg.data.cache.for_study import StudyData
from raydg.data.cache.prepare import prepare_data
from raydg.data.cache.usable import usable_data
from raydg.hashing import seed_of
from raydg.spec.schema import DataSpec

DOMAINS = ("art", "real_world")
CLASSES = ("café au lait", "dog", "train")
PER_CLASS = 5
IMAGES = [(d, c, f"pic {n}.png") for d in DOMAINS for c in CLASSES for n in range(PER_CLASS)]


def pixels_of(*image):
    return np.random.RandomState(seed_of(image)).randint(0, 256, (16, 16, 3), np.uint8)


def png_of(*image):
    Image.fromarray(pixels_of(*image)).save(encoded := io.BytesIO(), "PNG")
    return encoded.getvalue()


def is_official_val(name):
    return name in ("pic 1.png", "pic 3.png")


def put(path, content=b""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def plain(root, images=IMAGES):
    for image in images:
        put(root.joinpath(*image), png_of(*image))
    return root


def split_folders(root, split_of=lambda name: "val" if is_official_val(name) else "train"):
    for domain, label, name in IMAGES:
        put(root / domain / split_of(name) / label / name, png_of(domain, label, name))
    return root


def list_lines(domain, split, numbers=(1, 2, 3), prefix=""):
    return "".join(
        f"{prefix}{d}/{label}/{name} {numbers[CLASSES.index(label)]}\n"
        for d, label, name in IMAGES
        if d == domain and split in ("all", "val" if is_official_val(name) else "train")
    )


def pacs_lists(root):
    plain(root / "images")
    for domain in DOMAINS:
        for word, split in {"train": "train", "crossval": "val", "test": "all"}.items():
            put(root / "splits" / f"{domain}_{word}_kfold.txt", list_lines(domain, split))
    return root


def manifest_text(splits=False):
    rows = [["path", "domain", "label", "split"]]
    rows += [[f"{d}/{c}/{n}", d, c, "val" if is_official_val(n) else "train"] for d, c, n in IMAGES]
    return "".join(",".join(row[: 3 + splits]) + "\n" for row in rows)


def parquet_bytes(images=IMAGES):
    """As the Hub has it: labels are numbers, and their names are in the metadata."""
    names = CLASSES[::-1]
    described = {"info": {"features": {"label": {"names": names, "_type": "ClassLabel"}}}}
    columns = {
        "image": [{"bytes": png_of(*image), "path": image[2]} for image in images],
        "domain": [image[0] for image in images],
        "label": [names.index(image[1]) for image in images],
    }
    table = pa.table(columns, metadata={"huggingface": json.dumps(described)})
    pq.write_table(table, encoded := io.BytesIO(), row_group_size=7)
    return encoded.getvalue()


def spec_of(root, **options):
    return DataSpec(**{"root": str(root), "image_size": 16} | options)


def read_for(root, target="real_world", **options):
    """The data as the study of this target reads it."""
    data = StudyData(spec_of(root, **options))
    sources = [domain for domain in data.whole.dataset.domains if domain != target]
    return usable_data(data.reading(sources, [target]))


def dataset_of(root, **options):
    return prepare_data(spec_of(root, **options)).dataset
