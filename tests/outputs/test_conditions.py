from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from longtail.errors import InputError
from longtail.outputs.cells import Cells
from longtail.outputs.conditions import allowed_items, item_boosts
from longtail.outputs.sql import Expression

ITEMS = pa.table(
    {
        "item_id": ["007", "7", "x"],
        "On Sale": ["yes", "no", None],
        "stock": ["10", "9", "0"],
        "zip": ["01234", "99999", None],
        "country": ["UK", "DE", "NA"],
        "ean": ["4001", "5002", "4003"],
        "cost": ["5", "TBD", "20"],
        "ready": ["yes", "preorder", "no"],
        "blank": pa.nulls(3, pa.string()),
        "tags": ["red|blue", "green", None],
        "launch": ["2024-03-01", "2023-01-01 10:00:00", "soon"],
    }
)
USERS = pa.table({"user_id": list(map(str, range(3000))), "country": ["UK", "NA", None] * 1000})


CELLS = replace(Cells.of_files(ITEMS, USERS), today=date(2024, 3, 14))


def masks_of(where):
    segments = allowed_items(Expression.parse("where", where, CELLS.today), CELLS)
    return segments.of_users, [
        "".join(map(str, row)) for row in np.unpackbits(segments.values, axis=1, count=3)
    ]


def allowed(where):
    of_users, masks = masks_of(where)
    return len(masks) - 1, [masks[segment] for segment in of_users[:3]]


@pytest.mark.parametrize(
    ("where", "segments", "masks"),
    [
        ('item."On Sale"', 1, ["100"] * 3),
        ("item.stock > 9 -- numbers compare as numbers", 1, ["100"] * 3),
        ("item.stock", 1, ["110"] * 3),
        ("item.item_id = '007' OR item.zip = '99999'", 1, ["110"] * 3),
        ("ITEM.Country = user.country", 3, ["100", "001", "000"]),
        ("user.user_id IN ('1', '2') AND item.stock > 0", 2, ["000", "110", "110"]),
        ("item.ean LIKE '4%' AND item.ean > 4001", 1, ["001"] * 3),
        ("starts_with(item.ean, '5') OR item.ean || '' = '4001'", 1, ["110"] * 3),
        ("item.cost < 10", 1, ["100"] * 3),
        ("item.cost = 'TBD' OR item.cost > item.stock", 1, ["011"] * 3),
        ("item.ready", 1, ["100"] * 3),
        ("NOT item.ready AND user.country = 'UK'", 3, ["001", "000", "000"]),
        ("coalesce(item.blank < 3, true)", 1, ["111"] * 3),
        ("item.launch > current_date - 30", 1, ["100"] * 3),
        ("month(today()) = 3 AND now() - INTERVAL 1 YEAR > item.launch", 1, ["010"] * 3),
        ("len(list_filter(string_split(item.tags, '|'), lambda t: t LIKE 'b%')) > 0", 1, ["100"] * 3),
        (
            "len(list_filter(['UK', 'DE'], c -> c = user.country OR c = item.country)) = 1",
            3,
            ["101", "110", "110"],
        ),
    ],
)
def test_a_condition_gives_each_user_their_items(where, segments, masks):
    assert allowed(where) == (segments, masks)


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("item.price > 3", "no column 'price'; it has item_id, On Sale"),
        ("stock > 0", "item.NAME or user.NAME"),
        ("item.stock >", "is not a SQL expression"),
        ("item.item_id = user.user_id", "3,000 kinds of user apart, past the limit of 1,000"),
        ("item.item_id IN (SELECT * FROM read_text('lists.toml'))", "without a query"),
        ("true); CREATE TABLE t AS SELECT (1", "where: "),
        ("true) FROM range(3) WHERE (true", "without a query"),
        ("item.country > 3", "where: "),
        ("no_such_function(item.stock)", "no_such_function"),
    ],
)
def test_a_wrong_one_gets_one_line(where, cause):
    with pytest.raises(InputError) as error:
        allowed(where)
    assert cause in str(error.value) and "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("where", "mask"),
    [
        ("item.stock > 0 AND user.country = 'UK'", "110"),
        ("item.stock > 0 AND item.country = user.country", "110"),
        ("item.country = 'DE' OR item.country = user.country", "010"),
        ("item.stock <= least(user.user_id + 5, user.user_id * 0 + 20)", "001"),
        ("item.stock <= length(user.country) * 4.5 AND user.country = 'UK'", "011"),
        ("item.stock > 99 AND user.country = 'UK'", "000"),
    ],
)
def test_an_unknown_user_gets_the_item_conditions(where, mask):
    assert masks_of(where)[1][-1] == mask


def test_a_boost_is_one_where_it_is_null_and_never_negative():
    boosts = item_boosts(Expression.parse("boost", "item.cost - 10", CELLS.today), CELLS)
    assert boosts.values[0].tolist() == pytest.approx([0, 1, 10], abs=1e-9) and boosts.values.min() > 0
