"""Amazon S3 and its likes, Google Cloud Storage and Azure Blob Storage."""

from __future__ import annotations

import errno
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import pyarrow as pa
from pyarrow import fs

from longtail.errors import InputError, LongtailError
from longtail.lake.parallel import in_parallel
from longtail.lake.ranges import SIGHTINGS, Part, RemoteObject
from longtail.lake.storage import Content, Storage, is_denied

if TYPE_CHECKING:
    from azure.storage.blob import BlobClient

_READ_ATTEMPTS = 30
_ATTEMPTS_AT_ONE_VERSION = 5
# Arrow would go on trying a server that is down for a quarter of an hour.
_GCS_RETRIES = timedelta(minutes=2)
# Arrow would give up after three tries within seconds. The waits between these add up to about a minute.
_S3_ATTEMPTS = 10
# `deltalake` waits less between its attempts, and would give up after five seconds.
_DELTA_RETRIES = 20
_LARGEST_S3_COPY = 5 * 2**30


class ObjectStore(Storage):
    """An object appears whole, and is durable, once its upload ends."""

    @property
    def delta_options(self) -> dict[str, str]:
        return {"max_retries": str(_DELTA_RETRIES)}

    def info(self, path: str) -> fs.FileInfo:
        return _to_the_second(super().info(path))

    def list_folder(self, path: str, recursive: bool = False) -> list[fs.FileInfo]:
        return [_to_the_second(entry) for entry in super().list_folder(path, recursive)]

    def open(self, path: str) -> pa.NativeFile:
        return self.filesystem.open_input_file(path)

    def read(self, path: str, parse: Callable[[pa.NativeFile], Content], part: Part | None) -> Content:
        # The size and the bytes come from separate requests, and the object may be replaced between them.
        failures: Counter[str] = Counter()
        for _ in range(_READ_ATTEMPTS):
            found = SIGHTINGS.get((self, path), lambda: self._find(path)) if part else self._find(path)
            try:
                return part.read(found, parse) if part else parse(found.open())
            except (OSError, ValueError):
                SIGHTINGS.forget()
                failures[found.version] += 1
                if failures[found.version] == _ATTEMPTS_AT_ONE_VERSION:
                    raise
        raise LongtailError(f"{path}: keeps changing while it is being read; try again")

    def version(self, path: str) -> str:
        return self._find(path).version

    def _find(self, path: str) -> RemoteObject:
        """Look an object up. The one request that opens it also brings its size and its ETag."""
        file = self.open(path)
        version = bytes(file.metadata()["ETag"]).decode()
        size = file.size()
        return RemoteObject(
            self, path, size, version, lambda: file, lambda: file, lambda: file.read_at(size, 0)
        )

    @contextmanager
    def create(self, path: str, durable: bool) -> Iterator[pa.NativeFile]:
        # Closing a stream publishes it, so nothing is sent until the writer has succeeded.
        buffer = pa.BufferOutputStream()
        yield buffer
        self._upload(path, buffer.getvalue())
        SIGHTINGS.forget()

    def touch(self, path: str) -> None:
        self._upload(path, pa.py_buffer(b""))

    def copy(self, source: str, target: str, durable: bool) -> None:
        self.filesystem.copy_file(source, target)

    def _upload(self, path: str, content: pa.Buffer) -> None:
        with self.filesystem.open_output_stream(path, compression=None) as stream:
            stream.write(content)


class S3(ObjectStore):
    def __init__(self, bucket: str) -> None:
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        place = {"endpoint_override": endpoint} if endpoint else {"region": fs.resolve_s3_region(bucket)}
        retries = fs.AwsStandardS3RetryStrategy(_S3_ATTEMPTS)
        # With a delayed opening, a small object takes one request instead of three.
        super().__init__(fs.S3FileSystem(**place, allow_delayed_open=True, retry_strategy=retries), bucket)
        self._endpoint = endpoint

    @property
    def delta_options(self) -> dict[str, str]:
        if not self._endpoint:
            return super().delta_options
        is_plain = self._endpoint.startswith("http:")
        return super().delta_options | {
            "AWS_ENDPOINT_URL": self._endpoint,
            "AWS_ALLOW_HTTP": str(is_plain).lower(),
        }

    def info(self, path: str) -> fs.FileInfo:
        try:
            return super().info(path)
        except OSError as error:
            # A policy for `lake/*` does not cover an object `lake`, which Arrow asks for first.
            if not is_denied(error):
                raise
            if self.list_folder(path):
                return fs.FileInfo(path, fs.FileType.Directory)
            if self._is_listed(path):
                raise
            return fs.FileInfo(path, fs.FileType.NotFound)

    def _is_listed(self, path: str) -> bool:
        """Return whether we may see an object of this name in its folder."""
        try:
            return any(
                entry.path == path and entry.is_file for entry in self.list_folder(path.rpartition("/")[0])
            )
        except OSError as error:
            if is_denied(error):
                return False
            raise

    def is_file(self, path: str) -> bool:
        # Where there is no object, `info` would make two more requests to look for a folder.
        try:
            self.open(path).close()
        except FileNotFoundError:
            return False
        except OSError as error:
            if is_denied(error):
                return super().is_file(path)
            raise
        return True

    def copy(self, source: str, target: str, durable: bool) -> None:
        if self.info(source).size <= _LARGEST_S3_COPY:
            super().copy(source, target, durable)
        else:
            self._upload(target, self.read(source, lambda file: file.read_buffer(), None))


class GoogleCloudStorage(ObjectStore):
    """A folder's entries come from Google's own client.

    Arrow shows only the folders that have a marker object, unless it lists everything below them.
    """

    def __init__(self, bucket: str) -> None:
        try:
            from google.auth.credentials import AnonymousCredentials
            from google.cloud.storage import Client
        except ImportError:
            raise InputError("Google Cloud Storage needs longtail's extra `gcs`; install it") from None

        for_arrow: dict[str, Any] = {}
        for_client: dict[str, Any] = {}
        if emulator := os.environ.get("STORAGE_EMULATOR_HOST"):
            address = urlsplit(emulator if "://" in emulator else f"http://{emulator}")
            for_arrow = {"anonymous": True, "scheme": address.scheme, "endpoint_override": address.netloc}
            for_client = {
                "credentials": AnonymousCredentials(),
                "client_options": {"api_endpoint": address.geturl()},
            }
        super().__init__(fs.GcsFileSystem(**for_arrow, retry_time_limit=_GCS_RETRIES), bucket)
        self._client = cache(partial(Client, project=None, **for_client))

    def _find(self, path: str) -> RemoteObject:
        # Any use of an open object starts to download all of it, so it is opened only when it must be read.
        info = self.filesystem.get_file_info(path)
        if not info.is_file:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)

        def open_for_ranges() -> pa.NativeFile:
            file = self.open(path)
            # Seeking drops that download.
            file.seek(max(info.size - 1, 0))
            return file

        version, opened = f"{info.size}-{info.mtime_ns}", partial(self.open, path)
        return RemoteObject(self, path, info.size, version, opened, open_for_ranges, lambda: opened().read())

    def delete_folder(self, path: str) -> None:
        try:
            super().delete_folder(path)
        except OSError:
            # Arrow gives a missing folder the same error as any other failure.
            if self.info(path).type != fs.FileType.NotFound:
                raise

    def entries(self, path: str) -> list[fs.FileInfo]:
        from google.api_core.exceptions import Forbidden, GoogleAPIError
        from google.auth.exceptions import GoogleAuthError

        bucket, _, prefix = f"{path.rstrip('/')}/".partition("/")
        try:
            listing = self._client().list_blobs(bucket, prefix=prefix, delimiter="/")
            objects = [blob for blob in listing if not blob.name.endswith("/")]
        except (GoogleAPIError, GoogleAuthError) as error:
            kind = PermissionError if isinstance(error, Forbidden) else OSError
            raise kind(f"{path}: {str(error).splitlines()[0]}") from None
        files = [
            fs.FileInfo(
                f"{bucket}/{blob.name}",
                fs.FileType.File,
                size=blob.size,
                mtime_ns=int(blob.updated.timestamp()) * 10**9,
            )
            for blob in objects
        ]
        folders = [fs.FileInfo(f"{bucket}/{name}", fs.FileType.Directory) for name in listing.prefixes]
        return files + folders


class AzureBlobStorage(ObjectStore):
    """Uploads and deletions go through Microsoft's own client.

    Arrow empties a blob before it writes to it, and its deletions stall for seconds when writers meet.
    """

    def __init__(self, authority: str) -> None:
        try:
            from azure.identity import DefaultAzureCredential
            from azure.storage.blob import BlobServiceClient
        except ImportError:
            raise InputError("Azure storage needs longtail's extra `azure`; install it") from None

        container, _, host = authority.partition("@")
        account = host.partition(".")[0]
        if not account:
            raise InputError("an Azure path reads abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/FOLDER")
        options = {}
        if secret := os.environ.get("AZURE_STORAGE_CONNECTION_STRING"):
            try:
                self._client = BlobServiceClient.from_connection_string(secret)
                options["account_key"] = self._client.credential.account_key
            except (ValueError, AttributeError):
                raise InputError("AZURE_STORAGE_CONNECTION_STRING needs AccountName and AccountKey") from None
            if self._client.account_name != account:
                raise InputError(f"AZURE_STORAGE_CONNECTION_STRING is not for the account {account}")
        else:
            domain = host.replace(".dfs.", ".blob.") if "." in host else f"{account}.blob.core.windows.net"
            self._client = BlobServiceClient(f"https://{domain}", DefaultAzureCredential())
        address = urlsplit(self._client.url)
        # Arrow puts the account before an authority that starts with a dot, and after any other.
        blobs = address.netloc if address.path.strip("/") else address.netloc.removeprefix(account)
        filesystem = fs.AzureFileSystem(
            account,
            blob_storage_authority=blobs,
            blob_storage_scheme=address.scheme,
            dfs_storage_authority=blobs.replace(".blob.", ".dfs."),
            dfs_storage_scheme=address.scheme,
            **options,
        )
        super().__init__(filesystem, container)
        self._key = options.get("account_key")

    @property
    def delta_options(self) -> dict[str, str]:
        """`deltalake` does not read a connection string, so it is given the parts."""
        address = self._client.url.rstrip("/")
        options = {"azure_storage_endpoint": address, "allow_http": str(address.startswith("http:")).lower()}
        return (
            super().delta_options | options | ({"azure_storage_account_key": self._key} if self._key else {})
        )

    def info(self, path: str) -> fs.FileInfo:
        info = super().info(path)
        # Arrow overlooks the folder `a` when there is also an `a.2`, which sorts before `a/`.
        if info.type == fs.FileType.NotFound and self.list_folder(path):
            return fs.FileInfo(path, fs.FileType.Directory)
        return info

    def delete_file(self, path: str) -> None:
        with self._blob(path) as blob:
            blob.delete_blob(delete_snapshots="include")

    def delete_folder(self, path: str) -> None:
        def delete(entry: fs.FileInfo) -> None:
            with suppress(FileNotFoundError):
                self.delete_file(entry.path)

        list(in_parallel(delete, [entry for entry in self.list_folder(path, True) if entry.is_file]))
        # Folders outlast their files where they have markers, or in a hierarchical namespace.
        if self.info(path).type == fs.FileType.Directory:
            super().delete_folder(path)

    def _upload(self, path: str, content: pa.Buffer) -> None:
        with self._blob(path) as blob:
            blob.upload_blob(content.to_pybytes(), overwrite=True, max_concurrency=4)

    @contextmanager
    def _blob(self, path: str) -> Iterator[BlobClient]:
        """Yield a blob's client, and turn its errors into those of any other file."""
        from azure.core.exceptions import AzureError, ResourceNotFoundError

        container, _, name = path.partition("/")
        try:
            yield self._client.get_blob_client(container, name)
        except AzureError as error:
            kind = FileNotFoundError if isinstance(error, ResourceNotFoundError) else OSError
            raise kind(f"{path}: {str(error).splitlines()[0]}") from None


def _to_the_second(info: fs.FileInfo) -> fs.FileInfo:
    """Drop the fraction of a file's time: a listing may give it, but a request for one object does not."""
    if not info.is_file or info.mtime_ns is None:
        return info
    return fs.FileInfo(info.path, info.type, size=info.size, mtime_ns=info.mtime_ns // 10**9 * 10**9)
