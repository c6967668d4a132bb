"""A search's curves in TensorBoard's format. No result is read from these files."""

import math
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from raydg.errors import InputError
from raydg.results.details import curve_columns
from raydg.results.files import TENSORBOARD, board_folder
from raydg.results.folder import Folder
from raydg.results.schema import CURVES, Row
from raydg.results.segments import read_table

_FILE = "events.out.tfevents."


def require_tensorboard() -> None:
    if not find_spec("tensorboardX"):
        raise InputError("--tensorboard needs raydg's `tensorboard` extra. Install it.")


class Board:
    """New points go into a new file, which is named by its last step, so that no file changes and
    a run that resumes repeats no point."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        files = (name.rpartition(f"/{_FILE}") for name in folder.files(TENSORBOARD))
        self._last_steps = {run: int(step) for run, _, step in files if run and step.isdigit()}
        for curve in read_table(folder, "curves", CURVES).to_pylist():
            self.add(curve, curve)

    def add(self, key: Row, curve: Row) -> None:
        """`curve` is all of the run's curve so far."""
        run, columns = board_folder(key), curve_columns(curve)
        steps, written = columns.pop("step"), self._last_steps.get(run, -1)
        if not steps or steps[-1] <= written:
            return
        from tensorboardX import SummaryWriter

        with TemporaryDirectory() as scratch:
            with SummaryWriter(scratch) as writer:
                for name, values in columns.items():
                    for step, value in zip(steps, values, strict=True):
                        if step > written and not math.isnan(value):
                            writer.add_scalar(name, value, step)
            (events,) = Path(scratch).iterdir()
            self._folder.write(f"{run}/{_FILE}{steps[-1]:010d}", events.read_bytes())
        self._last_steps[run] = steps[-1]
