"""The papers' own numbers, copied as printed.

They are Tables 1 and 3 of Nguyen et al. (2023), and the averages of Table 1 of Miao et al. (2022).
They appear, unranked, for data that has the benchmark's domain names, and for your backbone alone
if a paper used it.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from raydg.analysis.sources.study import OVERALL, Record, StoredStudy, targets_of
from raydg.spec.benchmarks import recognise
from raydg.wording import listed

log = logging.getLogger(__name__)

PUBLISHED = "published"


class PaperTable(NamedTuple):
    """One table of a paper."""

    name: str
    note: str
    backbone: str
    rows: dict[str, dict[str, list[float]]]
    """Per benchmark and method: each domain's accuracy where it is given, then the average."""


_ON_THE_HUB = {"hf://microsoft/resnet-18": "resnet18", "hf://microsoft/resnet-50": "resnet50"}
_NGUYEN = "Their released code keeps the epoch that is best on the target."
_MIAO = {
    "ERM": (85.5, 66.5, 46.1),
    "IRM": (83.5, 64.3, 47.6),
    "GroupDRO": (84.4, 66.0, 43.2),
    "Mixup": (84.6, 68.1, 47.9),
    "MLDG": (84.9, 66.8, 47.7),
    "CORAL": (86.2, 68.7, 47.6),
    "MMD": (84.6, 66.3, 42.2),
    "DANN": (83.6, 65.9, 46.7),
    "CDANN": (82.6, 65.8, 45.8),
    "MTL": (84.6, 66.4, 45.6),
    "SagNet": (86.3, 68.1, 48.6),
    "ARM": (85.1, 64.8, 45.5),
    "VREx": (84.9, 66.4, 46.4),
    "RSC": (85.2, 65.5, 46.6),
    "SAND-mask": (84.6, 65.8, 42.9),
    "Fishr": (85.5, 67.8, 47.4),
    "CCM": (87.0, 69.7, 48.6),
}
PAPER_TABLES = [
    PaperTable(
        "Nguyen, Table 1",
        f"Nguyen et al. (2023), Table 1: ResNet-18, and a ConvNet for Digits-DG. {_NGUYEN}",
        "resnet18",
        {
            "PACS": {
                "ERM": [77.0, 75.9, 96.0, 69.2, 79.5],
                "JiGen": [79.4, 75.3, 96.0, 71.4, 80.5],
                "CCSA": [80.5, 76.9, 93.6, 66.8, 79.4],
                "MMD-AAE": [75.2, 72.7, 96.0, 64.2, 77.0],
                "CrossGrad": [79.8, 76.8, 96.0, 70.2, 80.7],
                "DDAIG": [84.2, 78.1, 95.3, 74.7, 83.1],
                "L2A-OT": [83.3, 78.2, 96.2, 73.6, 82.8],
                "RSC": [83.4, 80.3, 96.0, 80.9, 85.2],
                "MixStyle": [83.0, 78.6, 96.3, 71.2, 82.3],
                "FACT": [85.4, 78.4, 95.2, 79.2, 84.6],
                "MatchDG": [81.3, 80.7, 96.5, 79.7, 84.6],
                "CICF": [80.7, 76.9, 95.6, 74.5, 81.9],
                "CIRL": [86.1, 80.6, 95.9, 82.7, 86.3],
                "FAST": [86.5, 80.7, 96.6, 81.0, 86.2],
                "FAFT": [86.3, 80.3, 96.4, 80.8, 86.0],
                "FAGT": [87.5, 80.9, 96.9, 81.9, 86.8],
            },
            "Office-Home": {
                "ERM": [58.1, 48.7, 74.0, 75.6, 64.2],
                "JiGen": [53.0, 47.5, 71.5, 72.8, 61.2],
                "CCSA": [59.9, 49.9, 74.1, 75.7, 64.9],
                "MMD-AAE": [56.5, 47.3, 72.1, 74.8, 62.7],
                "CrossGrad": [58.4, 49.4, 73.9, 75.8, 64.4],
                "DDAIG": [59.2, 52.3, 74.6, 76.0, 65.5],
                "L2A-OT": [60.6, 50.1, 74.8, 77.0, 65.6],
                "RSC": [58.4, 47.9, 71.6, 74.5, 63.1],
                "MixStyle": [58.7, 53.4, 74.2, 75.9, 65.5],
                "FACT": [60.3, 54.9, 74.5, 76.6, 66.6],
                "CICF": [57.1, 52.0, 74.1, 75.6, 64.7],
                "CIRL": [61.5, 55.3, 75.1, 76.6, 67.1],
                "FAST": [59.6, 54.5, 74.1, 75.7, 66.0],
                "FAFT": [60.0, 53.6, 73.9, 75.7, 65.8],
                "FAGT": [60.1, 55.0, 74.5, 75.8, 66.4],
            },
            "Digits-DG": {
                "ERM": [95.8, 58.8, 61.7, 78.6, 73.7],
                "JiGen": [96.5, 61.4, 63.7, 74.0, 73.9],
                "CCSA": [95.2, 58.2, 65.5, 79.1, 74.5],
                "MMD-AAE": [96.5, 58.4, 65.0, 78.4, 74.6],
                "CrossGrad": [96.7, 61.1, 65.3, 80.2, 75.8],
                "DDAIG": [96.6, 64.1, 68.6, 81.0, 77.6],
                "L2A-OT": [96.7, 63.9, 68.6, 83.2, 78.1],
                "MixStyle": [96.5, 63.5, 64.7, 81.2, 76.5],
                "FACT": [97.9, 65.6, 72.4, 90.3, 81.6],
                "CICF": [95.8, 63.7, 65.8, 80.7, 76.5],
                "CIRL": [96.1, 69.8, 76.2, 87.7, 82.5],
                "FAST": [97.9, 64.0, 70.5, 90.0, 80.6],
                "FAFT": [97.8, 62.9, 68.5, 89.6, 79.7],
                "FAGT": [98.3, 65.7, 70.9, 90.4, 81.3],
            },
        },
    ),
    PaperTable(
        "Nguyen, Table 3",
        f"Nguyen et al. (2023), Table 3: ResNet-50; † is with AutoAugment. {_NGUYEN}",
        "resnet50",
        {
            "PACS": {
                "ERM": [84.7, 80.8, 97.2, 79.3, 85.5],
                "MMD-AAE": [86.1, 79.4, 96.6, 76.5, 84.7],
                "RSC": [85.4, 79.7, 97.6, 78.2, 85.2],
                "MixStyle": [86.8, 79.0, 96.6, 78.5, 85.2],
                "SAGM": [87.4, 80.2, 98.0, 80.8, 86.6],
                "FACT": [89.6, 81.8, 96.8, 84.5, 88.2],
                "MatchDG": [85.6, 82.1, 97.9, 78.8, 86.1],
                "CICF†": [89.7, 82.2, 97.9, 86.2, 89.0],
                "CIRL": [90.7, 84.3, 97.8, 87.7, 90.1],
                "FAST": [89.2, 83.4, 97.3, 82.5, 88.1],
                "FAFT": [89.4, 83.3, 97.5, 82.3, 88.1],
                "FAGT": [90.4, 83.8, 97.7, 83.1, 88.8],
            },
            "Office-Home": {
                "ERM": [63.1, 51.9, 77.2, 78.1, 67.6],
                "MMD-AAE": [60.4, 53.3, 74.3, 77.4, 66.4],
                "RSC": [60.7, 51.4, 74.8, 75.1, 65.5],
                "SAGM": [65.4, 57.0, 78.0, 80.0, 70.1],
                "CICF†": [63.1, 59.4, 77.4, 78.1, 69.5],
                "FAST": [65.7, 59.4, 77.7, 78.7, 70.4],
                "FAFT": [65.9, 58.3, 77.8, 78.9, 70.2],
                "FAGT": [66.3, 59.5, 77.6, 79.0, 70.6],
            },
        },
    ),
    PaperTable(
        "Miao, Table 1",
        "Miao et al. (2022), Table 1: ResNet-50 in DomainBed, selected by source validation. "
        "It gives averages only.",
        "resnet50",
        {
            benchmark: {method: [row[column]] for method, row in _MIAO.items()}
            for column, benchmark in enumerate(["PACS", "Office-Home", "TerraIncognita"])
        },
    ),
]


def published_scores(block: Sequence[StoredStudy]) -> list[Record]:
    """The rows of `score_frame` that the papers add to one block."""
    first = block[0]
    if first.sources or not first.scored:
        log.warning("The papers have no rows for %s: they hold one domain out.", first.block)
        return []
    records = list(_records(block))
    if not records:
        covered = listed(benchmark for table in PAPER_TABLES for benchmark in table.rows)
        message = "The papers have no rows for the targets of %s; they cover %s."
        log.warning(message, first.block, covered)
    return records


def _records(block: Sequence[StoredStudy]) -> Iterator[Record]:
    benchmark, domains = recognise(block[0].domains)
    targets = targets_of(block)
    # An average over all domains must not stand in a column that averages fewer.
    if len(targets) == len(domains):
        targets.append(OVERALL)
    backbones = {_architecture(study.protocol.get("train.backbone")) for study in block}
    frozen = any(study.protocol.get("train.frozen") for study in block)
    tables = [table for table in PAPER_TABLES if benchmark in table.rows]
    for table in [table for table in tables if table.backbone in backbones] or tables:
        mark = f"; trained {table.backbone}" if frozen or backbones != {table.backbone} else ""
        for method, (*per_domain, average) in table.rows[benchmark].items():
            means = dict(zip(domains, per_domain, strict=False)) | {OVERALL: average}
            arm = f"{method} ({PUBLISHED}: {table.name}{mark})"
            own = {"arm": arm, "runs": PUBLISHED, "selection": PUBLISHED, "note": table.note}
            yield from (own | {"target": t, "score": means[t]} for t in targets if t in means)


def _architecture(backbone: object) -> str:
    """A backbone's name as the papers have it, without its library or its weights' tag."""
    name = str(backbone)
    return _ON_THE_HUB.get(name) or re.sub(r"^(timm|torchvision)/|\.\w+$", "", name)
