"""Every test here runs on each kind of storage that LONGTAIL_TEST_STORAGE names."""

import os
import uuid

import pytest

from longtail.lake.location import Location
from tests.conformance.servers import SERVERS

KINDS = os.environ.get("LONGTAIL_TEST_STORAGE", "disk,s3").split(",")
# The table libraries do not speak to the emulator of Google's storage, and would look for the real service.
with_tables = pytest.mark.parametrize(
    "server", [kind for kind in KINDS if kind in ("s3", "azure")], indirect=True
)


def iceberg_properties(server):
    """Return what a catalog needs to keep its tables on this server."""
    properties = {"py-io-impl": "longtail.readers.tables.iceberg_io.CatalogIO"}
    if endpoint := server.environment.get("AWS_ENDPOINT_URL"):
        properties |= {"s3.endpoint": endpoint, "s3.region": "us-east-1", "s3.resolve-region": "false"}
    return properties


@pytest.fixture(scope="module", params=KINDS)
def server(request):
    """This is a running object store, or None for the local disk."""
    if request.param == "disk":
        yield None
    else:
        with SERVERS[request.param]() as running:
            yield running


@pytest.fixture
def place(server, tmp_path):
    """This is a folder that does not exist yet."""
    return Location.parse(server.url if server else tmp_path) / f"shop {uuid.uuid4().hex[:6]}"
