"""What an exchange costs on an object store, counted at the server."""

import numpy as np
import pytest

from longtail.compute.cluster import Cluster
from longtail.compute.exchange import Exchange, split_by
from longtail.lake.ranges import ArrayCache
from tests.conformance.conftest import KINDS

pytestmark = pytest.mark.parametrize("server", {"s3"} & set(KINDS), indirect=True)


@pytest.fixture(autouse=True)
def separate_executors(monkeypatch):
    """Relays start at a few tasks, and no task finds what another has fetched."""
    monkeypatch.setattr("longtail.compute.exchange._MOST_DIRECT_TASKS", 2)
    monkeypatch.setattr("longtail.lake.location.process_cache", lambda durable: ArrayCache(2**24))


def test_requests_grow_more_slowly_than_the_pairs_of_tasks(place, server):
    tasks, group_size = 16, 4
    exchange = Exchange(place, tasks, tasks)
    for sender in range(tasks):
        exchange.send(sender, [{"pair": np.array([sender, receiver])} for receiver in range(tasks)])
    server.meter.take()
    exchange.relay(Cluster(), "Relaying")
    # A relay looks each bundle up, fetches it, and writes one file.
    assert server.meter.take().requests == tasks * (2 * group_size + 1)
    assert [piece["pair"].tolist() for piece in exchange.receive(7)] == [[n, 7] for n in range(tasks)]
    assert server.meter.take().requests == 2 * group_size


@pytest.mark.parametrize("receivers", [None, 9], ids=["direct", "relayed"])
def test_a_key_with_a_third_of_the_rows_burdens_only_its_own_receiver(place, server, receivers):
    exchange, keys = Exchange(place, 3, receivers), np.tile(np.int32([0, 0, 0, 0, *range(1, 9)]), 20_000)
    # Random numbers do not shrink on their way.
    rows = np.random.default_rng(0).integers(2**63, size=len(keys))
    for sender in range(3):
        exchange.send(sender, split_by(keys, 9, rows=rows))
    exchange.relay(Cluster(), "Relaying")
    for receiver in (0, 1):
        server.meter.take()
        received = np.concatenate([piece["rows"] for piece in exchange.receive(receiver)])
        assert np.array_equal(received, np.tile(rows[keys == receiver], 3))
        assert server.meter.take().downloaded < 1.2 * received.nbytes
