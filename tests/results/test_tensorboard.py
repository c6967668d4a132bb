import struct

from tensorboardX.proto.event_pb2 import Event

import raydg
from raydg.results.folder import Folder
from raydg.results.tensorboard import Board
from tests.search.searches import search_here


def points(run, name):
    """A record is its length, a checksum, an event and another checksum."""
    found = []
    for file in sorted(run.glob("events.out.tfevents.*")):
        content = file.read_bytes()
        while content:
            (length,) = struct.unpack("<Q", content[:8])
            event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
            found += [(event.step, v.simple_value) for v in event.summary.value if v.tag == name]
    return found


def test_it_has_the_curves_of_new_runs_and_of_those_that_were_stored_without_it(tmp_path):
    words = ["methods=erm", "space={}", "train.eval_every=1"]
    search_here(tmp_path, *words, "search.seeds=1")
    assert not (tmp_path / "tensorboard").exists()
    search_here(tmp_path, *words, tensorboard=True)
    for seed, curve in raydg.load_curves(tmp_path).groupby("seed"):
        found = points(tmp_path / f"tensorboard/erm/photos/trial-0/seed-{seed}", "val_loss")
        assert found == [*zip([1, 2, 3], curve.val_loss.astype("float32"), strict=True)]


def test_a_run_that_resumes_repeats_no_point(tmp_path):
    key = {"method": "../erm", "target": "a", "trial": 0, "seed": 0, "holdout": "b"}
    for steps in ([1, 2], [1], [1, 2, 3]):
        curve = dict.fromkeys(["step", "train_loss", "val_acc", "val_loss"], steps)
        Board(Folder(tmp_path)).add(key, curve)
    (run,) = tmp_path.glob("tensorboard/*/a/trial-0/seed-0-without-b")
    assert points(run, "val_acc") == [(1, 1), (2, 2), (3, 3)]
