"""What a job carries and runs, and what `submit` refuses. ray_up.py submits for real."""

import http.server
import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import yaml

from raydg.cluster import submission
from raydg.spec.load import load_spec
from raydg.spec.resolve import spec_values

METHOD = "from raydg.spec.methods import Declaration\nclass Mine:\n    declares = Declaration()\n"
SPEC = {"data": {"root": "~/data/no"}, "methods": ["erm"]}


@pytest.fixture
def run_as_job(tmp_path, monkeypatch):
    """Run a spec's job in a shell, with a `raydg` that tells its folder and arguments."""
    (head := tmp_path / "head").mkdir()
    (head / "raydg").write_text(
        f"#!{sys.executable}\nimport json, os, sys\nprint(json.dumps([os.getcwd(), *sys.argv[1:]]))"
    )
    (head / "raydg").chmod(0o755)

    def run(spec, out="results", flags=()):
        command = submission.entrypoint(submission.pack(spec, tmp_path / "job"), out, flags)
        monkeypatch.setenv("HOME", str(head))
        monkeypatch.setenv("PATH", f"{head}:{os.environ['PATH']}")
        return json.loads(subprocess.check_output(command, shell=True, cwd=tmp_path / "job"))

    return run


@pytest.mark.parametrize("out", ["~/a b", "~/it's; touch x", "/$HOME/`id`", "s3://b/k?a=1&b=2"])
def test_the_job_leaves_its_temporary_folder_and_text_stays_text(run_as_job, out):
    folder, _, _, *options = run_as_job(load_spec(SPEC), out, ["--retry-failed"])
    assert Path(folder) == Path.home()
    assert options == [f"--out={out}", "--address=auto", "--retry-failed"]


def test_the_head_reads_the_same_spec(run_as_job):
    typed = SPEC | {"name": "null", "targets": ["no", "038", "é😀", "~"], "train": {"lr": 1e-5}}
    spec = load_spec(typed | {"methods": ["fagt"], "space": {"k": [1, 2]}}, expand_home=False)
    on_head = load_spec(run_as_job(spec)[2])
    assert on_head.data.root == str(Path.home() / "data/no")
    assert (on_head.name, on_head.targets, on_head.train) == (spec.name, spec.targets, spec.train)
    assert spec_values(on_head)["space"] == {"k": [1, 2]}


def test_a_models_folder_travels_and_weights_take_their_config_along(run_as_job, tmp_path):
    files = {"hf/config.json": "{}", "hf/model.safetensors": "a", "hf/optimizer.pt": "large"}
    for name, content in (files | {"timm/config.json": "[]", "timm/w.pth": "b"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    methods = [{"name": "erm", "train": {"backbone": tmp_path / "hf"}}, "coral"]
    spec = load_spec(SPEC | {"methods": methods, "train": {"weights": tmp_path / "timm/w.pth"}})
    on_head = load_spec(run_as_job(spec)[2])
    folder, weights = Path(on_head.methods[0].train.backbone), Path(on_head.train.weights)
    assert folder.is_relative_to(Path.home()) and weights.is_relative_to(Path.home())
    assert {path.name for path in folder.iterdir()} == {"config.json", "model.safetensors"}
    assert weights.with_name("config.json").read_text() == "[]"


def test_the_head_sees_a_models_adapters(run_as_job, tmp_path):
    names = {"config.json", "model.safetensors", "adapter_model.bin", "lora/adapter_config.json"}
    (tmp_path / "hf/lora").mkdir(parents=True)
    for name in names:
        (tmp_path / "hf" / name).write_text(name)
    spec = load_spec(SPEC | {"train": {"backbone": tmp_path / "hf"}})
    folder = Path(load_spec(run_as_job(spec)[2]).train.backbone)
    assert folder.is_relative_to(Path.home())
    assert {(folder / name).read_text() for name in names} == names


def test_a_checkpoint_travels_with_the_choice_of_its_network(run_as_job, tmp_path):
    (tmp_path / "w.pth").write_text("both")
    spec = load_spec(SPEC | {"train": {"weights": f"{tmp_path}/w.pth#teacher"}})
    file, network = load_spec(run_as_job(spec)[2]).train.weights.split("#")
    assert Path(file).is_relative_to(Path.home())
    assert (Path(file).read_text(), network) == ("both", "teacher")


def test_local_files_travel_and_others_are_left_to_the_head(run_as_job, tmp_path, monkeypatch):
    files = {"mine.py": METHOD, "a/w.pth": "a", "b/w.pth": "b", "big.pth": "x" * 2000}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(submission, "MAX_SUBMITTED_BYTES", 1000)
    methods = [
        {"file": "mine.py", "per_target": {"sketch": {"train": {"weights": "b/w.pth"}}}},
        {"name": "fast", "train": {"weights": "big.pth"}, "style": {"decoder": "~/absent.pth"}},
    ]
    spec = load_spec(
        SPEC | {"methods": methods, "train": {"weights": "a/w.pth"}}, expand_home=False
    )
    path = run_as_job(spec)[2]
    assert run_as_job(spec)[2] == path
    for name in files:
        (tmp_path / name).unlink()

    on_head = load_spec(path)
    mine, fast = on_head.methods
    assert (mine.label, Path(mine.file).read_text()) == ("mine", METHOD)
    assert Path(on_head.train.weights).read_text() == "a"
    assert Path(mine.per_target["sketch"].train.weights).read_text() == "b"
    assert fast.train.weights == str(tmp_path / "big.pth")
    assert fast.style.decoder == str(Path.home() / "absent.pth")


def test_a_relative_out_is_in_the_heads_home():
    assert submission.out_on_head("results/pacs") == "~/results/pacs"
    assert submission.out_on_head("gs://bucket/pacs") == "gs://bucket/pacs"


@pytest.fixture
def refusal(tmp_path, raydg):
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(SPEC))

    def submit(address, *more):
        words = ["submit", str(tmp_path / "spec.yaml"), "--out=x", f"--address={address}", *more]
        status, _, errors = raydg(*words)
        assert status == 2, errors
        return errors

    return submit


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_bad_input_is_refused_before_the_cluster_is_asked(refusal, closed_port):
    assert "Did you mean 'trials'" in refusal(closed_port, "search.trails=3")
    assert "--out takes" in refusal(closed_port, "--out=ftp://x")
    assert "--address takes" in refusal("auto")
    assert "--address takes" in refusal(f"ray://{closed_port}")
    assert "No Ray job server answers" in refusal(closed_port)


@pytest.mark.parametrize(
    ("status", "message"), [(401, "token"), (403, "token"), (404, "No Ray"), (200, "No Ray")]
)
def test_a_server_that_refuses_or_is_not_ray(refusal, closed_port, monkeypatch, status, message):
    class Handler(http.server.BaseHTTPRequestHandler):
        """Answers every request with `status`."""

        def do_GET(self):
            self.send_error(status)

    monkeypatch.setenv("RAY_ADDRESS", f"http://{closed_port}")  # --address must win
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        said = refusal(f"127.0.0.1:{server.server_port}")
        server.shutdown()
    assert message in said
