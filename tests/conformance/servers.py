"""Private S3, Google Cloud Storage and Azure servers on loopback.

Each puts its address and made-up credentials in this process's environment while it runs, and turns off
every look-up of a cloud's metadata service. Clients reach it through a `Meter`.
"""

import base64
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from pyarrow import fs

from tests.conformance.meter import Meter
from tests.servers import free_port

# As shipped, this emulator answers one request at a time, and Arrow opens a second before it drops the first.
# So its connections get threads. Its handlers must still take turns: each saves tables that another may be
# changing, and would then fail an upload that it has already completed.
_GCS_EMULATOR = """
import functools, http.server, runpy, threading
from gcp_storage_emulator.server import HANDLERS

def in_turn(handle, request, *others, turn=threading.Lock()):
    request.data  # This reads the body, so that a slow client holds up no other.
    with turn:
        handle(request, *others)

for _, handlers in HANDLERS:
    handlers.update({method: functools.partial(in_turn, handle) for method, handle in handlers.items()})
http.server.HTTPServer = http.server.ThreadingHTTPServer
runpy.run_module("gcp_storage_emulator", run_name="__main__")
"""
_CLOUD_PREFIXES = ("AWS_", "AZURE_", "GOOGLE_", "STORAGE_EMULATOR_", "CLOUD_STORAGE_")
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Server:
    url: str
    """This is the URI of an empty bucket."""
    environment: dict[str, str]
    meter: Meter


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _answers(url):
    try:
        _DIRECT.open(url, timeout=5).close()
    except OSError:
        return False
    return True


@contextmanager
def _running(command, variables, is_ready):
    if not shutil.which(program := command[0]):
        raise FileNotFoundError(f"{program} is not installed; `python dev.py conformance` installs it")
    with tempfile.TemporaryDirectory(prefix="longtail-storage-") as folder:
        log = Path(folder, "log")
        variables = {"PATH": os.environ["PATH"], "HOME": folder, **variables}
        with log.open("w") as output:
            process = subprocess.Popen(command, cwd=folder, env=variables, stdout=output, stderr=output)
        try:
            deadline = time.monotonic() + 120
            while not is_ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{program} did not start: {log.read_text()}")
                time.sleep(0.05)
            yield
        finally:
            process.kill()
            process.wait()


@contextmanager
def _only(variables):
    """Hide the user's own cloud settings, so that no test can reach a real account."""
    others = {name: value for name, value in os.environ.items() if not name.startswith(_CLOUD_PREFIXES)}
    with mock.patch.dict(os.environ, others | variables | {"no_proxy": "127.0.0.1"}, clear=True):
        yield


def _bucket():
    # A process keeps one connection for each bucket's name.
    return f"shop-{secrets.token_hex(4)}"


@contextmanager
def s3_server(delay_seconds=0.0):
    port, bucket, user, password = free_port(), _bucket(), "tester", "not-a-secret"
    settings = {"ROOT_USER": user, "ROOT_PASSWORD": password, "BROWSER": "off", "UPDATE": "off"}
    with (
        _running(
            f"minio server data --quiet --address 127.0.0.1:{port}".split(),
            {f"MINIO_{name}": value for name, value in settings.items()},
            lambda: _answers(f"http://127.0.0.1:{port}/minio/health/cluster"),
        ),
        Meter(port, delay_seconds) as meter,
    ):
        variables = {
            "AWS_ENDPOINT_URL": f"http://{meter.address}",
            "AWS_ACCESS_KEY_ID": user,
            "AWS_SECRET_ACCESS_KEY": password,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }
        with _only(variables):
            admin = fs.S3FileSystem(endpoint_override=f"http://127.0.0.1:{port}", allow_bucket_creation=True)
            admin.create_dir(bucket)
            yield Server(f"s3://{bucket}", variables, meter)


@contextmanager
def gcs_server():
    port, bucket = free_port(), _bucket()
    arguments = f"start --host 127.0.0.1 --port {port} --in-memory --quiet --default-bucket {bucket}"
    with (
        _running(
            [sys.executable, "-c", _GCS_EMULATOR, *arguments.split()],
            {},
            lambda: _answers(f"http://127.0.0.1:{port}/storage/v1/b/{bucket}"),
        ),
        Meter(port) as meter,
    ):
        # With an emulator, longtail asks as nobody, and looks for no credentials.
        variables = {"STORAGE_EMULATOR_HOST": f"http://{meter.address}"}
        with _only(variables):
            yield Server(f"gs://{bucket}", variables, meter)


@contextmanager
def azure_server():
    from azure.storage.blob import BlobServiceClient

    port, container, key = free_port(), _bucket(), base64.b64encode(b"not-a-secret").decode()
    arguments = f"--blobHost 127.0.0.1 --blobPort {port} --silent --inMemoryPersistence"
    arguments += " --disableTelemetry --skipApiVersionCheck"
    with (
        _running(
            ["azurite-blob", *arguments.split()],
            {"AZURITE_ACCOUNTS": f"tester:{key}"},
            lambda: _is_listening(port),
        ),
        Meter(port) as meter,
    ):
        connection = f"AccountName=tester;AccountKey={key};BlobEndpoint=http://{meter.address}/tester"
        variables = {"AZURE_STORAGE_CONNECTION_STRING": connection}
        with _only(variables):
            BlobServiceClient.from_connection_string(connection).create_container(container)
            yield Server(f"abfss://{container}@tester.dfs.core.windows.net", variables, meter)


SERVERS = {"s3": s3_server, "gcs": gcs_server, "azure": azure_server}
