"""`hf://` models, with a Hub that is a few folders."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
import transformers as hf
from huggingface_hub import constants
from torch.testing import assert_close

from raydg.errors import InputError
from tests.models.folders import IMAGES, PATCHES, network_of, saved


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        repository, _, rest = unquote(self.path).strip("/").partition("/resolve/")
        revision, _, name = rest.rpartition("/")
        revision = self.server.revisions.get(revision, revision)
        file = self.server.root / repository / revision / name
        if "gated" in repository or "dinov3" in repository:
            status, fault = 403, "GatedRepo"
        elif not (self.server.root / repository).is_dir():
            status, fault = 404, "RepoNotFound"
        elif not file.parent.is_dir():
            status, fault = 404, "RevisionNotFound"
        else:
            status, fault = (200, "") if file.is_file() else (404, "EntryNotFound")
        body = b"" if fault else file.read_bytes()
        commit = hashlib.sha1(revision.encode()).hexdigest()
        self.server.revisions[commit] = revision
        self.send_response(status)
        self.send_header("X-Error-Code", fault)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The folder that holds OWNER/NAME/REVISION/FILE."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.root, server.revisions = tmp_path / "hub", {}
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", address)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.root
        server.shutdown()


def test_a_revision_gives_its_own_weights_and_processor(hub):
    saved(hub / "lab/net/main")
    other = hf.ViTImageProcessor(image_mean=[0.9] * 3)
    saved(hub / "lab/net/refs/pr/1", lambda: hf.Dinov2Model(hf.Dinov2Config(**PATCHES)), other)
    for suffix, revision in [("", "main"), ("@refs/pr/1", "refs/pr/1")]:
        expected = network_of(hub / "lab/net" / revision).features(IMAGES)
        assert_close(network_of(f"hf://lab/net{suffix}").features(IMAGES), expected)


@pytest.mark.parametrize(
    ("backbone", "said"),
    [
        ("hf://lab/gated", "It is gated. Accept its terms .* HF_TOKEN"),
        ("vit_tiny_patch16_dinov3_qkvb", "It is gated. Accept its terms .* HF_TOKEN"),
        ("hf://lab/other", "no such model. If it is private, set HF_TOKEN"),
        ("hf://lab/net@v9", "no such revision"),
    ],
)
def test_a_refusal_by_the_hub_says_what_to_do(hub, backbone, said):
    (hub / "lab/net/main").mkdir(parents=True)
    with pytest.raises(InputError, match=said):
        network_of(backbone)
