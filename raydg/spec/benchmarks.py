"""The known benchmarks: what their domains are called, and their published sizes."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from raydg.spec.names import name_key


class Benchmark(NamedTuple):
    """A published data set. Its domains are always listed in the papers' order."""

    name: str
    domains: tuple[str, ...] = ()
    """The domains' folder names. A benchmark that is known only from DomainBed sweeps has none."""
    environments: tuple[str, ...] = ()
    """DomainBed's names for the domains."""
    classes: int = 0
    totals: tuple[int, ...] = ()
    """The number of images in each version of the data set that is in circulation."""
    per_domain: tuple[int, ...] = ()


class BenchmarkMatch(NamedTuple):
    """The benchmark that a data set is a copy of, and how the copy differs."""

    name: str
    differences: list[str]


BENCHMARKS = (
    Benchmark(
        "PACS",
        domains=("art_painting", "cartoon", "photo", "sketch"),
        environments=("A", "C", "P", "S"),
        classes=7,
        totals=(9991,),
        per_domain=(2048, 2344, 1670, 3929),
    ),
    Benchmark(
        "Office-Home",
        domains=("Art", "Clipart", "Product", "Real World"),
        environments=("A", "C", "P", "R"),
        classes=65,
        totals=(15_588,),
    ),
    Benchmark(
        "Digits-DG",
        domains=("mnist", "mnist_m", "svhn", "syn"),
        classes=10,
        totals=(24_000,),
        per_domain=(6000, 6000, 6000, 6000),
    ),
    Benchmark(
        "VLCS",
        domains=("Caltech101", "LabelMe", "SUN09", "VOC2007"),
        environments=("C", "L", "S", "V"),
        classes=5,
        totals=(10_729,),
    ),
    Benchmark("VLCS", domains=("CALTECH", "LABELME", "SUN", "PASCAL"), classes=5, totals=(10_729,)),
    Benchmark(
        "TerraIncognita",
        domains=("location_100", "location_38", "location_43", "location_46"),
        environments=("L100", "L38", "L43", "L46"),
        classes=10,
        totals=(24_330, 24_788),
    ),
    Benchmark("DomainNet", environments=("clip", "info", "paint", "quick", "real", "sketch")),
    Benchmark("ColoredMNIST", environments=("+90%", "+80%", "-90%")),
    Benchmark("RotatedMNIST", environments=("0", "15", "30", "45", "60", "75")),
)


def environments_of(dataset: str) -> tuple[str, ...]:
    """DomainBed's names for the domains of the data set that it calls `dataset`, if known."""
    return next((b.environments for b in BENCHMARKS if name_key(b.name) == name_key(dataset)), ())


def recognise(domains: Collection[str]) -> tuple[str, list[str]]:
    """The name of the benchmark that has these domains, if any, and the domains in its order."""
    by_key = {name_key(domain): domain for domain in domains}
    for known in BENCHMARKS:
        for names in (known.domains, known.environments):
            if by_key.keys() == set(map(name_key, names)):
                return known.name, [by_key[name_key(name)] for name in names]
    return "", []


def match_benchmark(counts: Mapping[str, int], classes: int) -> BenchmarkMatch | None:
    """The benchmark whose domains these are, and how the copy differs from it."""
    held = {name_key(domain): count for domain, count in counts.items()}
    for known in BENCHMARKS:
        if held.keys() != set(map(name_key, known.domains)):
            continue
        differences = [
            f"{domain} has {held[name_key(domain)]:,} images, not {expected:,}"
            for domain, expected in zip(known.domains, known.per_domain, strict=False)
            if held[name_key(domain)] != expected
        ]
        total = sum(held.values())
        if not differences and total not in known.totals:
            totals = " or ".join(f"{expected:,}" for expected in known.totals)
            differences.append(f"{total:,} images, not {totals}")
        if classes != known.classes:
            differences.append(f"{classes} classes, not {known.classes}")
        return BenchmarkMatch(known.name, differences)
    return None
