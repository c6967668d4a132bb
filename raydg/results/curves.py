"""A run's stored curve as columns, with a value for each validation."""

import math
from typing import Any

from raydg.results.schema import CURVES, Row

SERIES = ["step", "train_loss", "val_acc", "val_loss"]
"""The columns that every curve has."""


def curve_columns(curve: Row) -> dict[str, list[Any]]:
    """`SERIES`, and a column for each term that the method logged.

    A term that has the name of another column gets the prefix `term_`.
    """
    columns = {name: curve[name] for name in SERIES}
    for term in curve.get("terms") or ():
        name = term["name"]
        while name in (*columns, *CURVES.names, "folder"):
            name = f"term_{name}"
        columns[name] = [math.nan if mean is None else mean for mean in term["means"]]
    return columns
