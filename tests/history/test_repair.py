from collections import Counter

import pytest

from longtail.errors import InputError
from tests.history.nights import clicks, days


def damage(nights, pattern, how="delete"):
    for file in nights.path.glob(f"history/{pattern}"):
        file.unlink() if how == "delete" else file.write_bytes(
            file.read_bytes()[: 0 if how == "empty" else 100]
        )


@pytest.mark.parametrize("how", ["delete", "empty", "cut"])
def test_a_lost_part_is_read_again_even_if_its_file_is_not_named(nights, how):
    nights.deliver("a.csv", clicks(1))
    damage(nights, "deliveries/000001*/*.parquet", how)
    assert nights.deliver("b.csv", clicks(2)) == nights.ingest() == Counter(days(1, 2))


@pytest.mark.parametrize("pattern", ["deliveries/000001*/*.parquet", "deliveries/000002*/*"])
def test_a_grown_file_brings_back_what_its_versions_lost(nights, pattern):
    nights.deliver("log.csv", clicks(1))
    nights.deliver("log.csv", days(1, 2))
    damage(nights, pattern)
    assert nights.ingest() == Counter(days(1, 2))


def test_without_its_input_a_lost_part_stops_the_night_until_it_is_dropped(nights):
    nights.deliver("a.csv", clicks(1))
    (nights.inbox / "a.csv").unlink()
    damage(nights, "deliveries/*/*.parquet")
    with pytest.raises(InputError, match=r"are lost.*history drop 1"):
        nights.deliver("b.csv", clicks(2))
    nights.drop(1)
    assert nights.ingest() == Counter(clicks(2))


@pytest.mark.parametrize("how", ["delete", "empty", "cut"])
def test_a_damaged_ledger_is_restored_from_its_copy(nights, how):
    nights.deliver("today.csv", clicks(1))
    damage(nights, "ledger.json", how)
    assert nights.deliver("today.csv", clicks(2)) == Counter(days(1, 2))
