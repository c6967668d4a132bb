"""The exact rules, each from the docstring of the module that applies it."""

import ast
from collections.abc import Iterator
from pathlib import Path

INTRO = "What raydg does in the less usual cases, from the modules that do it.\n"
MODULES = {
    "Data": {
        "Folders": "data/layouts/folders",
        "Split lists": "data/layouts/split_lists",
        "Manifests": "data/layouts/manifest",
        "Columns": "data/layouts/columns",
        "Parquet": "data/layouts/parquet",
        "Paths in tables": "data/layouts/locate",
        "Names and missing labels": "spec/labels",
        "Text encodings": "spec/text",
        "Images": "data/cache/decode",
        "Splits": "data/feed/splits",
        "Copies": "data/cache/usable",
        "The cache": "data/cache/housekeeping",
    },
    "Weights": {
        "Features": "models/backbones",
        "Normalisation": "models/weights_blueprint",
        "Checkpoints": "models/find_network",
        "transformers": "models/hugging_face",
        "AdaIN's files": "style/files",
    },
    "Specs": {
        "Syntax": "spec/document",
        "Paths": "spec/paths",
        "Layers": "spec/resolve",
        "Spaces": "spec/parameters",
        "Sources and targets": "spec/roles",
    },
    "Training": {
        "Augmentation": "data/feed/augment",
        "Shifted validation": "data/feed/corruptions",
        "The AdaIN model": "style/adain",
        "Reused views": "style/kinds/adain",
        "Frozen backbones": "training/frozen/__init__",
        "Cached features": "training/frozen/passes",
        "The bank of views": "spec/bank",
        "Precision": "training/runtime/device",
        "Saved states": "training/resuming/keeper",
    },
    "Your own methods": {
        "Files": "spec/plugin",
        "Classes": "spec/class_file",
        "Their state": "training/resuming/objects",
    },
    "Searches": {
        "Proposals": "search/proposals",
        "Racing": "search/racing",
        "Early stopping": "search/stopping",
        "Leaving one source out": "search/sharing",
        "Competing arms": "search/contest",
        "A time limit": "search/clock",
        "Resuming": "search/resume",
        "A raised budget": "results/standing",
        "Copied folders": "results/check",
        "Format 1": "results/old_faults",
    },
    "Clusters": {
        "Resources": "cluster/capacity",
        "What travels": "cluster/submission",
        "Slurm": "cluster/slurm",
        "Failing GPUs": "training/runtime/gpu_check",
    },
    "Analysis": {
        "Several folders": "analysis/sources/loading",
        "DomainBed sweeps": "analysis/sources/domainbed",
        "Published rows": "analysis/sources/published",
        "Intervals": "analysis/statistics/images",
        "Objectives": "analysis/tables/objectives",
    },
    "Models": {
        "What a model holds": "training/saved/saving",
        "Confidence": "training/calibration",
        "Unlike images": "training/saved/likeness",
        "Ensembles and soups": "training/saved/combine",
    },
}


def page() -> str:
    return "\n".join([INTRO, *_sections()])


def _sections() -> Iterator[str]:
    for subject, modules in MODULES.items():
        yield f"## {subject}\n"
        for title, module in modules.items():
            source = (Path(__file__).parents[2] / f"raydg/{module}.py").read_text(encoding="utf-8")
            yield f"**[{title}](../raydg/{module}.py).** {ast.get_docstring(ast.parse(source))}\n"
