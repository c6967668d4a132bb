"""An S3 server on loopback."""

import threading
import uuid
from contextlib import contextmanager

import boto3
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server

ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@contextmanager
def s3_folder(monkeypatch, before_request=lambda request: None):
    """The URI of a folder in a new bucket. `before_request` is given each WSGI environment."""
    moto, bucket = create_backend_app("s3"), uuid.uuid4().hex

    def app(request, respond):
        before_request(request)
        return moto(request, respond)

    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    host = f"127.0.0.1:{server.server_port}"
    try:
        boto3.client("s3", endpoint_url=f"http://{host}").create_bucket(Bucket=bucket)
        yield f"s3://{bucket}/search?endpoint_override={host}&scheme=http&region=us-east-1"
    finally:
        server.shutdown()
