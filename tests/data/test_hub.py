"""`hf://` against a server on loopback that speaks the part of the Hub's API that is used."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

from raydg.data.layouts.listing import list_data
from raydg.errors import InputError
from tests.data.copies import IMAGES, dataset_of, parquet_bytes, plain, spec_of

COMMIT = "c" * 40
FILES = {
    "README.md": b"# Pets",
    "data/train-00000-of-00002.parquet": parquet_bytes(IMAGES[:11]),
    "data/train-00001-of-00002.parquet": parquet_bytes(IMAGES[11:]),
}
# huggingface_hub reads its environment when it is imported, so it needs a process of its own.
CLIENT = """
import sys
from raydg.data.cache.prepare import prepare_data
from raydg.errors import RaydgError
from raydg.spec.schema import DataSpec

for root in sys.argv[1:]:
    try:
        print(prepare_data(DataSpec(root=root, image_size=16)).dataset.fingerprint)
    except RaydgError as error:
        print(type(error).__name__, " ".join(str(error).split()))
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        path = unquote(urlsplit(self.path).path)
        self.server.asked.append(path)
        body = self.answer(path)
        self.send_response(200 if body else 404)
        if not body:
            self.send_header("X-Error-Code", "RepoNotFound")
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def answer(self, path):
        if path.startswith("/api/datasets/lab/pets/tree/"):
            tree = [
                {"type": "file", "path": name, "size": len(b), "oid": hashlib.sha1(b).hexdigest()}
                for name, b in FILES.items()
            ]
            return json.dumps(tree).encode()
        if path.startswith("/api/datasets/lab/pets"):
            siblings = [{"rfilename": name} for name in FILES]
            return json.dumps({"id": "lab/pets", "sha": COMMIT, "siblings": siblings}).encode()
        return FILES.get(path.removeprefix(f"/datasets/lab/pets/resolve/{COMMIT}/"), b"")

    def log_message(self, *_):
        pass


def test_a_hub_data_set_equals_its_folders_and_then_works_offline(tmp_path):
    def run_client(*roots, offline):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": str(int(offline)),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }
        command = [sys.executable, "-c", CLIENT, *roots]
        return subprocess.check_output(command, env=environment, text=True).splitlines()

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        roots = ["lab/pets", "datasets/lab/pets@main/data/", "lab/pest", "lab/pets/other"]
        online = run_client(*(f"hf://{root}" for root in roots), offline=False)
        server.shutdown()
    offline = run_client("hf://lab/pets", "hf://lab/cars", offline=True)

    assert online[0] == online[1] == offline[0] == dataset_of(plain(tmp_path / "pets")).fingerprint
    assert online[2].startswith(
        "InputError Cannot download hf://lab/pest. The Hub has no such data set"
    )
    assert online[3] == "InputError hf://lab/pets/other has no Parquet files."
    assert offline[1].startswith("RaydgError Cannot download hf://lab/cars")
    assert not any("README" in path for path in server.asked)


@pytest.mark.parametrize("root", ["hf://pacs", "hf://lab/pets/../other"])
def test_a_malformed_address_is_refused(root):
    with pytest.raises(InputError, match="hf://OWNER/NAME"):
        list_data(spec_of(root))
