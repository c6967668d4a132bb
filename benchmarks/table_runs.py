"""Time and memory of `raydg table` on a large made-up search, against pandas reading it.

    python -m benchmarks.table_runs [--runs 100000]

Fails if the table takes over 5 s or 1 GB.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

from raydg.machine import peak_resident_bytes

MAX_SECONDS, MAX_MEGABYTES = 5, 1000
METHODS = ["fast", "faft", "fagt", "ccm", "fagt-ccm"]
DOMAINS = ["art_painting", "cartoon", "photo", "sketch"]
SEEDS = 10
RUNS_PER_TRIAL = len(METHODS) * len(DOMAINS) * SEEDS


def write_search(folder: Path, trials: int) -> None:
    """Rows of full width, in segments of the store's size."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from raydg.results.manifest import MANIFEST, DataRecord, Manifest, StudyRecord
    from raydg.results.schema import RUNS, TRIALS, run_row
    from raydg.results.segments import SEGMENT_ROWS
    from raydg.spec.load import load_spec
    from raydg.spec.resolve import spec_values
    from raydg.spec.run import Fingerprints, Slot, configure_run
    from raydg.spec.studies import plan_studies

    search = {"trials": trials, "seeds": SEEDS}
    spec = load_spec(
        {"data": {"root": ".", "name": "made-up"}, "methods": METHODS, "search": search}
    )
    prints, draw = Fingerprints(data="made-up"), random.Random(0).random
    studies = [StudyRecord(**dict(s), fingerprints=prints) for s in plan_studies(spec, DOMAINS)]
    data = DataRecord(
        name="made-up", fingerprint=prints.data, domains=dict.fromkeys(DOMAINS, 1), classes=[]
    )
    manifest = Manifest(spec=spec_values(spec), data=data, studies=studies)
    (folder / MANIFEST).write_text(manifest.model_dump_json())
    proposals = [(s, n, s.first | {"lr": draw()}) for n in range(trials) for s in studies]
    scores = ["val_acc", "val_loss", "val_shifted", "test_acc", "seconds"]
    trial_rows = (
        {"method": study.method, "target": study.target, "trial": n, "params": json.dumps(params)}
        for study, n, params in proposals
    )
    run_rows = (
        run_row(
            configure_run(spec, study, Slot(n, seed), params, prints, 1),
            {name: draw() for name in scores},
        )
        for study, n, params in proposals
        for seed in range(SEEDS)
    )
    for name, rows, schema in [("trials", trial_rows, TRIALS), ("runs", run_rows, RUNS)]:
        (folder / name).mkdir()
        for part, segment in enumerate(iter(lambda r=rows: list(islice(r, SEGMENT_ROWS)), [])):
            path = folder / name / f"part-{part:05d}.parquet"
            table = pa.Table.from_pylist(segment, schema=schema)
            pq.write_table(table, path, compression="zstd", write_page_checksum=True)


def measure(*arguments: str) -> tuple[float, float]:
    """Seconds and peak megabytes of a new Python process, imports included."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(arguments)} failed.")
    return time.perf_counter() - started, peak_resident_bytes(usage) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=100_000)
    trials = max(1, parser.parse_args().runs // RUNS_PER_TRIAL)
    with tempfile.TemporaryDirectory() as folder:
        # Elsewhere, because a child's peak memory starts from its parent's.
        writer = get_context("spawn").Process(target=write_search, args=(Path(folder), trials))
        writer.start()
        writer.join()
        read = "import pandas, sys; pandas.read_parquet(sys.argv[1])"
        costs = {"pandas.read_parquet": measure("-c", read, f"{folder}/runs")}
        costs |= {
            f"raydg {c}": measure("-m", "raydg", c, folder) for c in ("table", "best", "compare")
        }
    print(f"{f'{trials * RUNS_PER_TRIAL:,} runs':22}{'seconds':>8}{'MB':>7}{'time / pandas':>15}")
    for name, (seconds, megabytes) in costs.items():
        ratio = seconds / costs["pandas.read_parquet"][0]
        print(f"{name:22}{seconds:8.2f}{megabytes:7.0f}{ratio:15.2f}")
    seconds, megabytes = costs["raydg table"]
    if seconds > MAX_SECONDS or megabytes > MAX_MEGABYTES:
        sys.exit(f"The table took over {MAX_SECONDS} s or {MAX_MEGABYTES} MB.")


if __name__ == "__main__":
    main()
