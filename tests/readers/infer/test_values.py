import pyarrow as pa
import pytest

from longtail.errors import InputError
from longtail.readers.infer.values import weight_of
from longtail.readers.settings import InputSettings
from longtail.readers.survey import survey
from tests.readers.reading import many, text


def values(rows):
    return [row[2] for row in rows]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("liked", (1, 0)),
        ("vote", (1, -1)),
        ("rating", ("like", "dislike")),
        ("action", ("Like", "Dislike")),
        ("liked", ("TRUE", "false")),
        ("thumb", ("👍", "👎")),
    ],
)
def test_a_dislike_is_the_bottom_of_a_scale(read, reader, name, words):
    assert values(read(text(many(words, 4), f"user,item,{name}"))) == [1, 0, 1, 0]
    assert reader.feedback == ("explicit", 0, 1)


def test_a_boolean_column_holds_likes(read):
    assert values(read(pa.table({"user": [1, 2], "item": [1, 1], "liked": [True, False]}))) == [1, 0]


@pytest.mark.parametrize("header", ["customer_id,product_id", None])
def test_each_purchase_without_a_value_counts_one(read, reader, header):
    rows = read(text([(1, 5), (1, 5), (2, 6)], header))
    assert rows == [("1", "5", 1, None), ("1", "5", 1, None), ("2", "6", 1, None)]
    assert reader.feedback == ("implicit", 1, 1)


def test_a_price_is_no_rating(read):
    assert values(read("customer_id,product_id,price\n1,5,4.5\n2,6,3\n")) == [1, 1]


def test_events_keep_their_names_and_quantities_but_no_weights(read, reader):
    content = "user,item,event,qty\n1,1,view,\n1,1,Add to cart,2\n1,1,PURCHASE,3\n1,1,Refund,2\n1,,login,\n"
    assert values(read(content)) == [1, 2, 3, -2]
    assert reader.column("event") == ["view", "addtocart", "purchase", "refund"]
    assert reader.rejects == []


@pytest.mark.parametrize(
    ("events", "weights"),
    [
        ({}, [1, 3, 5, 5, -1, 0, 1]),
        ("*:2", [1, 3, 5, 5, -1, 2, 1]),
        ("view:0.5,purchase:10,wave:-2", [0.5, 0, 10, 10, -1, -2, 1]),
        ("purchase:4,refund:-4,dislike:0,*:1", [1, 1, 4, 4, -1, 1, 1]),
        ("purchase:4,refund:0,dislike:-3", [0, 0, 4, 0, -3, 0, 1]),
    ],
)
def test_weights(events, weights):
    names = ["view", "Add to cart", "purchase", "refund", "dislike", "wave", ""]
    assert [weight_of(name, InputSettings(events=events)) for name in names] == weights


def test_weights_are_no_part_of_how_a_file_is_read(write):
    path = write(text(many(["view", "purchase"]), "user,item,event"))
    layouts = (survey([path], InputSettings(events=events))[0].layout for events in ({}, "view:2,purchase:9"))
    assert len(set(map(repr, layouts))) == 1


@pytest.mark.parametrize("above", [0, 5000])
def test_frequent_unknown_events_are_refused_with_a_setting_that_works(read, above):
    content = text([*many(["view"], above), *many(["view", "Big Wave"], 1000)], "user,item,event_type")
    with pytest.raises(InputError, match=r"'Big Wave' have no weight; set input.events='view:1,Big Wave:1'"):
        read(content)
    assert len(read(content, events="view:1,Big Wave:0")) == len(read(content, events="*:1")) == above + 1000


def test_a_rare_unknown_event_is_kept_for_a_later_weight(read, reader):
    read(text(many(["view"] * 49 + ["wave"], 50), "user,item,event"))
    assert reader.column("event")[-1] == "wave"


def test_a_number_that_reads_two_ways_needs_the_decimal_mark(read):
    content = 'user,item,plays\n1,1,"1,234"\n1,2,7\n'
    with pytest.raises(InputError, match=r"input\.decimal"):
        read(content)
    assert values(read(content, decimal="point")) == [1234, 7]
    assert values(read(content, decimal="comma")) == [pytest.approx(1.234), 7]


@pytest.mark.parametrize("cell", ["NaN", "inf", "-Infinity", "1e999", "1e39", "", "n/a", "#DIV/0!", "good"])
def test_what_is_no_finite_number_rejects_its_row(read, reader, cell):
    rows = read(text([*many([1, 3, 5], 30), ("x", "y", cell)], "user,item,rating"))
    assert values(rows) == [1, 3, 5] * 10
    assert [(r["row"], r["text"]) for r in reader.rejects] == [(32, f"x,y,{cell}")]


def test_typed_nan_infinity_and_null_are_rejected(read, reader):
    ratings = [4.0] * 97 + [float("nan"), float("inf"), None]
    assert values(read(pa.table({"user": range(100), "item": [1] * 100, "rating": ratings}))) == [4] * 97
    assert [reject["row"] for reject in reader.rejects] == [98, 99, 100]
