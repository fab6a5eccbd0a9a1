import numpy as np
import pyarrow as pa
import pytest

from longtail.compute.cluster import Cluster
from longtail.compute.exchange import Exchange, split_by
from longtail.lake.location import Location


@pytest.mark.parametrize("most_direct", [200, 2], ids=["direct", "relayed"])
def test_each_receiver_gets_its_rows_from_every_sender_in_order(tmp_path, monkeypatch, most_direct):
    monkeypatch.setattr("longtail.compute.exchange._MOST_DIRECT_TASKS", most_direct)
    exchange = Exchange(Location.parse(str(tmp_path / "exchange")), senders=3, receivers=5)
    for sender, numbers in enumerate(np.split(np.arange(40), [0, 25])):
        arrays = {"numbers": numbers, "texts": pa.array(list(map(str, numbers)), pa.string())}
        if sender == 1:
            arrays["halves"] = numbers / 2
        exchange.send(sender, split_by((numbers % 4).astype(np.int32), 5, **arrays))
    assert [piece["numbers"].tolist() for piece in exchange.receive(1, [2])] == [[25, 29, 33, 37]]
    exchange.relay(Cluster(), "Relaying")
    for receiver in range(5):
        pieces, wanted = list(exchange.receive(receiver)), [n for n in range(40) if n % 4 == receiver]
        assert [n for piece in pieces for n in piece["numbers"]] == wanted
        assert [int(text) for piece in pieces for text in piece["texts"].to_pylist()] == wanted
        assert ["halves" in piece for piece in pieces] == [False, True, False]
    exchange.delete()
    assert not list(tmp_path.iterdir())
