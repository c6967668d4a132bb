"""`raydg fit` beside AutoGluon's image classifier, in the same minutes, on an unseen domain.

    python -m benchmarks.fit ROOT --out DIR [--minutes M] [--autogluon PYTHON] [--domains NAME...]
        [--warm] [--set KEY=VALUE...]

ROOT holds `domain/class/image` folders, and each domain is kept out in turn. Without `--warm`, each
fit starts from an empty cache, but for downloads. AutoGluon pins its own torch, so PYTHON is that
of another environment, with `autogluon.multimodal`. A line of CSV is printed for each tool and
domain.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from raydg.confusion import balanced_accuracy

COLUMNS = ["tool", "domain", "minutes", "seconds", "balanced_accuracy", "estimate", "model"]


def without(root: Path, domain: str, folder: Path) -> Path:
    """Link the other domains into `folder`."""
    folder.mkdir(parents=True)
    for other in root.iterdir():
        if other.is_dir() and other.name != domain:
            (folder / other.name).symlink_to(other.resolve())
    return folder


def last_json(*words: object, cache: Path | None = None) -> dict:
    environment = os.environ | ({"RAYDG_CACHE": str(cache)} if cache else {})
    printed = subprocess.check_output(list(map(str, words)), env=environment, text=True)
    return json.loads(printed[printed.rindex("\n{") :] if "\n{" in printed else printed)


def with_raydg(
    sources: Path, site: Path, out: Path, minutes: float, overrides: list[str], warm: bool
) -> list[object]:
    raydg, started = (sys.executable, "-m", "raydg"), time.monotonic()
    words = ("fit", sources, "--out", out / "fit", "--minutes", minutes, "--json")
    fitted = last_json(*raydg, *words, *overrides, cache=None if warm else out / "cache")
    seconds = time.monotonic() - started
    scores = last_json(*raydg, "evaluate", fitted["model"], site, "--json")
    estimate = fitted["estimate"]["balanced_accuracy"]
    return [
        round(seconds),
        f"{scores['balanced_accuracy']:.4f}",
        f"{estimate:.4f}",
        fitted["winner"],
    ]


def with_autogluon(
    python: str, sources: Path, site: Path, out: Path, minutes: float
) -> list[object]:
    script = Path(__file__).with_name("autogluon_images.py")
    found = last_json(python, script, sources, site, out / "autogluon", 60 * minutes)
    return [round(found["seconds"]), f"{balanced_accuracy(found):.4f}", "", found["model"]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("root", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the models")
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--autogluon", metavar="PYTHON")
    parser.add_argument("--domains", nargs="+", help="keep out only these, each in turn")
    parser.add_argument("--warm", action="store_true", help="use this machine's cache")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="for raydg fit")
    options = parser.parse_args()
    root, minutes = options.root, options.minutes
    print(*COLUMNS, sep=",")
    for domain in options.domains or sorted(one.name for one in root.iterdir() if one.is_dir()):
        out = options.out / domain
        task = without(root, domain, out / root.name), root / domain, out, minutes
        row = with_raydg(*task, options.set, options.warm)
        print("raydg", domain, minutes, *row, sep=",", flush=True)
        if options.autogluon:
            row = with_autogluon(options.autogluon, *task)
            print("autogluon", domain, minutes, *row, sep=",", flush=True)
