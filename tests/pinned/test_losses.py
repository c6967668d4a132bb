import json
from itertools import combinations

import numpy as np
import pytest

from tests.pinned.losses import CASES, TABLE, TOLERANCE, losses, write_images

PINNED = json.loads(TABLE.read_text())


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("images"))


@pytest.mark.parametrize("case", CASES)
def test_five_steps_give_the_pinned_losses(case, root):
    assert case in PINNED, "Add it with `python -m tests.pinned.losses`."
    pinned = {kind: pytest.approx(row, rel=TOLERANCE) for kind, row in PINNED[case].items()}
    assert losses(case, root) == pinned


def test_the_tolerance_tells_every_two_methods_apart():
    rows = {case: row["train"] + row["val"] + row["kept"] for case, row in PINNED.items()}
    pairs = combinations(rows, 2)
    assert [(a, b) for a, b in pairs if np.allclose(rows[a], rows[b], rtol=5 * TOLERANCE)] == []
