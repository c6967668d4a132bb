import io
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

from raydg import load_runs, run_search
from raydg.errors import InputError
from raydg.results import lock
from raydg.results.folder import Folder
from tests.cluster.s3 import s3_folder

WRITER = """
import signal, sys
from raydg.results.folder import Folder
signal.signal(signal.SIGINT, signal.default_int_handler)
Folder(sys.argv[1]).write("file", b"new")
"""


@pytest.mark.ray
@pytest.mark.cluster
def test_a_search_on_s3_is_killed_resumed_and_tabled(search, monkeypatch, raydg):
    with s3_folder(monkeypatch) as uri:
        search.out = uri
        search.hold(from_seed=2)
        search.start()
        search.wait_for(lambda: len(search.starts()) == 3)
        search.close()
        assert Folder(uri).exists(".lock")
        assert "2 of 4 runs done" in raydg("status", uri)[1]
        before = load_runs(uri)

        search.release()
        monkeypatch.setattr(lock, "LEASE_SECONDS", 2 * lock.BEAT_SECONDS)
        runs = run_search(search.spec, uri)
        assert [start["run"][2] for start in search.starts()] == [0, 1, 2, 2, 3]
        assert list(runs.finished_at[:2]) == list(before.finished_at)
        assert list(runs.status) == ["ok"] * 4 and not Folder(uri).exists(".lock")

        table = pd.read_csv(io.StringIO(raydg("table", uri, "--format=csv")[1]))
        [cell] = table[table.target == "fonts"].to_dict("records")
        assert (cell["n"], cell["mean"]) == (4, pytest.approx(100 * runs.test_acc.mean()))
        assert "steered" in raydg("best", uri)[1]
        raydg("report", uri, f"--out={search.folder}/report.html")
        page = (search.folder / "report.html").read_text()
        assert "steered" in page and "endpoint_override" not in page


def test_ctrl_c_during_an_upload_leaves_a_whole_file(monkeypatch):
    writers = []

    def press_ctrl_c(request):
        if writers:
            writers.pop().send_signal(signal.SIGINT)
            time.sleep(0.05)

    with s3_folder(monkeypatch, press_ctrl_c) as uri:
        Folder(uri).write("file", b"old")
        writers.append(writer := subprocess.Popen([sys.executable, "-c", WRITER, uri]))
        assert writer.wait() == -signal.SIGINT
        assert Folder(uri).read("file") in (b"old", b"new")


@pytest.mark.parametrize("new", [b"longer than before", b"short"])
def test_a_file_replaced_while_it_is_read_is_read_whole(monkeypatch, new):
    due = []

    def replace(request):
        if due and request["REQUEST_METHOD"] == "GET":
            folder.write("file", due.pop())

    with s3_folder(monkeypatch, replace) as uri:
        folder = Folder(uri)
        folder.write("file", b"the old one")
        due.append(new)
        assert folder.read("file") == new


def test_a_uris_credentials_are_not_shown(monkeypatch):
    with s3_folder(monkeypatch) as uri:
        with_key = uri.replace("s3://", "s3://me:hush@")
        assert str(Folder(with_key)) == uri.partition("?")[0]
        with pytest.raises(InputError, match=r"Cannot open s3://\w+/search: ") as refusal:
            Folder(f"{with_key}&nonsense=hush")
    assert "hush" not in str(refusal.value)
