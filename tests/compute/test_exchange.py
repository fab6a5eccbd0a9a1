import numpy as np
import pyarrow as pa

from longtail.compute.exchange import Exchange, split_by
from longtail.lake.location import Location


def test_each_receiver_gets_its_rows_from_every_sender_in_order(tmp_path):
    exchange = Exchange(Location.parse(str(tmp_path / "exchange")), senders=3)
    for sender, numbers in enumerate(np.split(np.arange(40), [0, 25])):
        texts = pa.array(list(map(str, numbers)), pa.string())
        exchange.send(sender, split_by((numbers % 4).astype(np.int32), 5, numbers=numbers, texts=texts))
    for receiver in range(5):
        pieces, wanted = list(exchange.receive(receiver)), [n for n in range(40) if n % 4 == receiver]
        assert [n for piece in pieces for n in piece["numbers"]] == wanted
        assert [int(text) for piece in pieces for text in piece["texts"].to_pylist()] == wanted
    assert [piece["numbers"].tolist() for piece in exchange.receive(1, [2])] == [[25, 29, 33, 37]]
    exchange.delete()
    assert not list(tmp_path.iterdir())
