"""Private PostgreSQL and Redis servers on loopback, each with a password, for tests and benchmarks."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest
import redis


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def program(name):
    """Debian keeps PostgreSQL's server programs off PATH."""
    found = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)
    if found is None:
        raise FileNotFoundError(f"{name} is not installed; `python dev.py test` installs it")
    return Path(found)


@contextmanager
def _serving(command, folder, connect, **options):
    log = folder / "log"
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output, **options)
    try:
        deadline = time.monotonic() + 60
        while True:
            try:
                connect()
                break
            except (psycopg.OperationalError, redis.ConnectionError):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"the server did not start: {log.read_text()}") from None
                time.sleep(0.05)
        yield
    finally:
        server.send_signal(signal.SIGINT)
        server.wait()


@contextmanager
def _postgres(create, password, settings):
    """Run a command that makes the folder `data`, and serve that."""
    port = free_port()
    url = f"postgresql://tester:{password}@127.0.0.1:{port}/postgres"
    with tempfile.TemporaryDirectory(prefix="longtail-postgres-") as name:
        folder = Path(name)
        (folder / "password").write_text(password)
        # PostgreSQL refuses to run as root.
        account = {"user": "nobody"} if os.geteuid() == 0 else {}
        if account:
            shutil.chown(folder, **account)
        tool = program("initdb").resolve().with_name
        subprocess.run(
            [tool(create[0]), *create[1:]], cwd=folder, check=True, stdout=subprocess.DEVNULL, **account
        )
        serve = [tool("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        serve += [f"--{setting}" for setting in settings]
        with _serving(serve, folder, lambda: psycopg.connect(url).close(), **account):
            yield url


def postgres_server(*settings):
    create = "initdb -D data -U tester --pwfile=password --auth=scram-sha-256 --encoding=UTF8"
    return _postgres([*create.split(), "--no-locale", "--no-sync"], secrets.token_hex(8), settings)


def postgres_replica(url, *settings):
    """Return a streaming replica of one of these servers."""
    create = [
        "pg_basebackup",
        "-D",
        "data",
        "-d",
        url,
        "--write-recovery-conf",
        "--checkpoint=fast",
        "--no-sync",
    ]
    return _postgres(create, urlsplit(url).password, settings)


@contextmanager
def redis_server():
    port, password = free_port(), secrets.token_hex(8)
    url = f"redis://:{password}@127.0.0.1:{port}/0"
    with tempfile.TemporaryDirectory(prefix="longtail-redis-") as name, redis.from_url(url) as client:
        conf = Path(name) / "redis.conf"
        conf.write_text(f'bind 127.0.0.1\nport {port}\nrequirepass {password}\nsave ""\n')
        with _serving([program("redis-server"), conf], conf.parent, client.ping):
            yield url


@pytest.fixture(scope="session")
def postgres_url():
    with postgres_server("fsync=off") as url:
        yield url


@pytest.fixture(scope="session")
def redis_url():
    with redis_server() as url:
        yield url
