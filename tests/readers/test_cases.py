"""Each file in cases/ has a real layout and invented rows. Plain Python gives the right values."""

import csv
import json
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pytest

from longtail.dataset.item_features import item_features
from longtail.errors import InputError
from longtail.readers.infer.values import weight_of
from longtail.readers.items import read_catalog, refuse_unmatched
from longtail.readers.settings import InputSettings, ItemsSettings

CASES = Path(__file__).parent / "cases"


def lines(name):
    return (CASES / name).read_text(encoding="utf-8").splitlines()


def cells(name, separator=","):
    return list(csv.reader(lines(name), delimiter=separator))


def records(name):
    return list(map(json.loads, lines(name)))


def moment(text):
    return int(datetime.fromisoformat(text).timestamp() * 1000)


@pytest.fixture
def case(reader):
    return lambda name, **settings: reader.ingest(CASES / name, **settings)


def catalog(name):
    return read_catalog(str(CASES / name), ItemsSettings())


def test_stars_that_are_mostly_ones(case, reader):
    fields = [line.split("::") for line in lines("spark-als-sample.txt")]
    assert case("spark-als-sample.txt") == [(u, i, float(r), int(t) * 1000) for u, i, r, t in fields]
    assert reader.feedback == ("explicit", 1, 5)


@pytest.mark.parametrize(
    ("name", "separator", "code", "scale"),
    [
        ("bx-zero-unrated.csv", ";", "0", (1, 10)),
        ("jester-long-99.csv", ",", "99", (-10, 10)),
        ("anime-minus-one.csv", ",", "-1", (1, 10)),
    ],
)
def test_codes_are_seen_but_not_rated(case, reader, name, separator, code, scale):
    rows = cells(name, separator)[1:]
    assert case(name) == [(u, i, None if r == code else pytest.approx(float(r)), None) for u, i, r in rows]
    assert (reader.feedback, reader.rejects) == (("explicit", *scale), [])


def test_a_matrix_after_a_column_of_counts(case, reader):
    with pytest.raises(InputError, match=r"input\.layout=users_by_items"):
        case("jester-matrix.csv")
    assert case("jester-matrix.csv", layout="users_by_items") == [
        (str(user), str(item), pytest.approx(float(cell)), None)
        for user, row in enumerate(cells("jester-matrix.csv"), 1)
        for item, cell in enumerate(row[1:], 1)
        if cell != "99"
    ]
    assert reader.feedback == ("explicit", -10, 10)


def test_worded_stars_are_quoted_as_written(case):
    with pytest.raises(InputError, match=r"'5\.0 out of 5 stars'.*input\.worded_ratings=true"):
        case("ratings-text-stars.csv")
    stars = [float(row[2][:3]) for row in cells("ratings-text-stars.csv")[1:]]
    assert [row[2] for row in case("ratings-text-stars.csv", worded_ratings=True)] == stars


def test_the_value_of_a_rating_event(case, reader):
    rows = cells("aws-rating-event.csv")[1:]
    assert case("aws-rating-event.csv") == [(u, i, float(r), int(t) * 1000) for i, u, t, r, _ in rows]
    assert reader.feedback == ("explicit", 1, 10)


def test_guests_returns_orders_and_titles(case, reader):
    rows = cells("retail-guests.csv")[1:]
    times = [
        datetime.strptime(row[4], "%m/%d/%Y %H:%M").replace(tzinfo=UTC).timestamp() * 1000 for row in rows
    ]
    found = case("retail-guests.csv")
    assert found == [(row[6], row[1], float(row[3]), time) for row, time in zip(rows, times, strict=True)]
    assert "" in reader.column("user_id") and min(reader.column("value")) < 0
    assert reader.column("order_id") == [row[0] for row in rows]
    assert reader.column("title") == [row[2] for row in rows]
    assert (reader.feedback[0], reader.rejects) == ("implicit", [])


def test_null_is_a_guest(case):
    users = [row[1].replace("NULL", "") for row in cells("guest-NULL.csv")[1:]]
    assert [row[0] for row in case("guest-NULL.csv")] == users


@pytest.mark.parametrize("events", [{}, "purchase:5,dislike:0"])
def test_a_dislike_has_a_negative_weight(case, reader, events):
    case("dislike-events.csv", events=events)
    assert reader.column("event") == [row[2] for row in cells("dislike-events.csv")[1:]]
    assert weight_of("dislike", InputSettings(events=events)) < 0


def test_flat_ga4(case, reader):
    rows = cells("ga4-flat.csv")[1:]
    assert case("ga4-flat.csv") == [(row[3], row[4], float(row[6]), int(row[1]) // 1000) for row in rows]
    weights = {name: weight_of(name, InputSettings()) for name in reader.column("event")}
    assert weights == {"viewitem": 1, "selectitem": 1, "addtocart": 3, "begincheckout": 3, "purchase": 5}


def test_shopify(case, reader):
    rows = cells("shopify-orders.csv")[1:]
    assert case("shopify-orders.csv") == [
        (r[1], r[15], float(r[12]), moment(r[11].replace(" -", "-"))) for r in rows
    ]
    assert reader.column("order_id") == [row[0] for row in rows]


def test_items_in_the_first_column(case):
    with pytest.raises(
        InputError, match=r"column 1 looks like items.*input\.columns=item,user,rating,timestamp"
    ):
        case("amazon-item-first.csv")
    found = case("amazon-item-first.csv", columns="item,user,rating,timestamp")
    assert found == [(u, i, float(r), int(t) * 1000) for i, u, r, t in cells("amazon-item-first.csv")]


def test_lines_that_name_the_film(case, reader):
    expected = []
    for row in cells("netflix-blocks.txt"):
        if len(row) == 1:
            film = row[0][:-1]
        else:
            expected.append((row[0], film, float(row[1]), moment(row[2] + "T00:00Z")))
    assert case("netflix-blocks.txt") == expected
    assert reader.rejects == []


@pytest.mark.parametrize("told", [{}, {"user_column": "Name"}])
@pytest.mark.parametrize("name", ["google-form.csv", "google-form-words.csv"])
def test_a_form(case, name, told):
    with pytest.raises(InputError, match=r"input\.layout=users_by_items"):
        case(name, **told)
    if "words" in name:
        with pytest.raises(InputError, match=r"'4 - GOOD'.*input\.worded_ratings=true"):
            case(name, layout="users_by_items", **told)
    header, *rows = cells(name)
    assert case(name, layout="users_by_items", worded_ratings="words" in name, **told) == [
        (row[1], film, float(cell[0]), None)
        for row in rows
        for film, cell in zip(header[2:], row[2:], strict=True)
        if cell[:1].isdigit()
    ]


def test_a_header_in_another_language(case, reader):
    with pytest.raises(InputError, match="found no user column and no item column among '用户ID', '商品ID'"):
        case("chinese-header.csv")
    with pytest.raises(InputError, match="'行为类型' may hold events"):
        case("chinese-header.csv", user_column="用户ID", item_column="商品ID")
    told = {"user_column": "用户ID", "item_column": "商品ID", "value_column": "行为类型"}
    with pytest.raises(InputError, match="'时间戳' may hold the events' times"):
        case("chinese-header.csv", **told)
    found = case("chinese-header.csv", time_column="时间戳", **told)
    assert [list(row[:2]) for row in found] == [row[:2] for row in cells("chinese-header.csv")[1:]]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("adjacency-lists.txt", "rows differ in length"), ("comment-first.jsonl", "line 1 is not JSON")],
)
def test_the_cause_is_named(case, name, cause):
    with pytest.raises(InputError, match=cause):
        case(name)


@pytest.mark.parametrize("told", [{}, {"item_column": "properties.product_id"}])
def test_nested_keys(case, reader, told):
    events = records("segment.jsonl")
    found = case("segment.jsonl", **told)
    assert found == [(e["userId"], e["properties"]["product_id"], 1, moment(e["timestamp"])) for e in events]
    assert reader.column("event_id") == [event["messageId"] for event in events]


@pytest.mark.parametrize("told", [{}, {"item_column": "items[].item_id"}, {"item_column": "items.item_id"}])
def test_an_array_of_items(case, told):
    assert case("ga4.jsonl", **told) == [
        (event["user_id"], item["item_id"], 1, int(event["event_timestamp"]) // 1000)
        for event in records("ga4.jsonl")
        for item in event["items"]
    ]


def test_mongo_wrappers(case):
    assert case("mongo-export.jsonl") == [
        (e["userId"]["$oid"], e["productId"]["$oid"], e["rating"], moment(e["createdAt"]["$date"]))
        for e in records("mongo-export.jsonl")
    ]


def test_spaces_around_json_ids(case):
    users = [record["user_id"].strip() for record in records("json-id-spaces.jsonl")]
    assert [row[0] for row in case("json-id-spaces.jsonl")] == users


def test_reviews_join_their_items_on_the_parent(case, reader):
    with pytest.raises(InputError, match="'asin' and 'parent_asin' could each be meant"):
        case("amazon2023.jsonl")
    ids = catalog("amazon2023-meta.jsonl")["item_id"]
    assert ids.to_pylist() == [record["parent_asin"] for record in records("amazon2023-meta.jsonl")]

    def rated(column):
        return pa.array(sorted({row[1] for row in case("amazon2023.jsonl", item_column=column)}))

    with pytest.raises(InputError, match="meta: has only 0 of the"):
        refuse_unmatched("meta", ids, rated("asin"), "item")
    assert refuse_unmatched("meta", ids, rated("parent_asin"), "item") == len(rated("parent_asin"))
    assert set(reader.column("title")) == {""}


def labels(table, column, row):
    found = item_features(table, ItemsSettings())
    names = [found.names[index] for index in found.matrix[row].indices]
    return [name.partition("=")[2] for name in names if name.startswith(column) and "=" in name]


def test_recbole():
    table = catalog("recbole.item")
    assert table["title"].to_pylist() == [row[1] for row in cells("recbole.item", "\t")[1:]]
    assert labels(table, "class", 3) == ["Action", "Comedy"]


def test_labels_inside_objects():
    assert labels(catalog("tmdb-genres.csv"), "genres", 1) == ["Comedy", "Drama", "Horror"]


def test_the_last_of_two_rows_wins_and_is_counted(caplog):
    table = catalog("tmdb-duplicate.csv")
    assert (len(table), table["item_id"][4].as_py(), table["popularity"][4].as_py()) == (60, "5", "1.51")
    assert "1 row(s) gave way to a later row of the same item, such as '5'" in caplog.text


@pytest.mark.parametrize("name", ["bx-books-backslash.csv", "bx-books-backslash2.csv"])
def test_a_backslash_escapes_a_quote(name):
    rows = list(csv.reader(lines(name), delimiter=";", escapechar="\\", doublequote=False))[1:]
    assert [list(item.values()) for item in catalog(name).to_pylist()] == rows
