"""Names only propose a column's role. These files have names that mislead, and data that does not."""

import json
import os
import subprocess
import sys
from collections import Counter

import pytest

from longtail.errors import InputError
from longtail.readers.infer.values import weight_of
from longtail.readers.settings import InputSettings
from tests.readers.reading import advice_of, text
from tests.readers.test_cases import CASES, cells, lines, moment, records


@pytest.fixture
def case(reader):
    return lambda name, **settings: reader.ingest(CASES / name, **settings)


@pytest.fixture
def advised(case):
    """Return a function that reads a file with the advice of its refusal."""

    def read(name):
        with pytest.raises(InputError) as refusal:
            case(name)
        return case(name, **advice_of(refusal.value))

    return read


def pairs(rows):
    return [tuple(row[:2]) for row in rows]


def columns(name, *positions, separator=","):
    return [tuple(row[position] for position in positions) for row in cells(name, separator)[1:]]


def groups(keys):
    """Return the rows of each key, which is the same however the keys are spelt."""
    rows = {}
    for row, key in enumerate(keys):
        rows.setdefault(key, []).append(row)
    return list(rows.values())


def test_an_order_number_that_counts_within_each_customer(case, reader):
    case("order-number-per-user.csv")
    assert groups(reader.column("order_id")) == groups(columns("order-number-per-user.csv", 0, 1))
    assert len(set(reader.column("order_id"))) == 120


def test_a_receipt_number_that_starts_again_each_day(read, reader):
    rows = [(f"2024-03-{13 + n // 20}", 1 + n % 20 // 2, f"p{n % 7}") for n in range(60)]
    read(text(rows, "date,receipt_no,item"))
    assert groups(reader.column("order_id")) == groups([row[:2] for row in rows])


def test_a_line_id_is_no_item(case):
    assert pairs(case("line-id-as-item.csv")) == columns("line-id-as-item.csv", 2, 4)


@pytest.mark.parametrize("header", ["Item #,SKU,Item Name", "Item #,SKU,note"])
def test_a_line_number_is_no_item(read, header):
    rows = [
        (order, f"c{order % 9}", line + 1, f"S{(item := (order * 5 + line * 3) % 23)}", f"Mug {item}")
        for order in range(100, 130)
        for line in range(1 + order % 8)
    ]
    assert pairs(read(text(rows, f"Order Number,Customer ID,{header}"))) == [(row[1], row[3]) for row in rows]


def test_a_constant_is_no_item(case):
    events = records("constant-item.jsonl")
    assert pairs(case("constant-item.jsonl")) == [
        (e["user_id"], e["event_properties"]["product_id"]) for e in events
    ]


def test_a_file_that_starts_with_one_item_keeps_its_item_column(read):
    rows = [(f"u{n}", "B01", 1 + n % 5, f"Review {n % 9}") for n in range(100)]
    assert {row[1] for row in read(text(rows, "user_id,asin,rating,title"))} == {"B01"}


def test_an_address_is_finer_than_a_name(case, reader):
    assert pairs(case("name-over-email.csv")) == columns("name-over-email.csv", 3, 4)
    assert reader.column("order_id") == [row[0] for row in cells("name-over-email.csv")[1:]]


def test_a_user_outlives_an_order(case):
    assert pairs(case("customer-id-per-order.csv")) == columns("customer-id-per-order.csv", 2, 4)


def test_on_one_day_each_customer_may_have_one_order(read):
    rows = [(n // 2, f"c{n // 2}", f"g{n // 2 % 7}", f"p{n % 11}") for n in range(100)]
    assert pairs(read(text(rows, "order_id,customer_id,customer_group_id,sku"))) == [
        (r[1], r[3]) for r in rows
    ]


def test_plural_names_of_events(case, reader):
    case("plural-events.jsonl")
    weights = Counter(weight_of(name, InputSettings()) for name in reader.column("event"))
    assert weights == {1: 42, 3: 12, 5: 6}


def test_a_date_and_a_clock_time_are_one_timestamp(case, read):
    times = [moment(f"{day}T{clock}Z") for day, clock in columns("date-and-time.csv", 0, 1)]
    assert [row[3] for row in case("date-and-time.csv")] == times
    content = "user,item,date,time\n1,1,13.03.2024,12:05 AM\n1,2,13.03.2024,1:30:15 pm\n1,3,13.03.2024,\n"
    clocks = ["00:05", "13:30:15", "00:00"]
    assert [row[3] for row in read(content)] == [moment(f"2024-03-13T{clock}Z") for clock in clocks]


def test_an_id_is_finer_than_a_title_and_a_date_needs_no_known_name(advised):
    rows = cells("date-rated.csv")[1:]
    assert advised("date-rated.csv") == [(r[0], r[1], float(r[2]), moment(f"{r[3]}T00:00Z")) for r in rows]


def test_a_date_of_each_item_or_user_is_no_time(read):
    rows = [(n % 9, n % 7, f"2001-01-1{n % 7}", f"2020-02-1{n % 9}") for n in range(60)]
    assert {row[3] for row in read(text(rows, "user,item,premiere,member_since"))} == {None}


def test_days_as_a_spreadsheet_counts_them(read):
    assert read("user,item,created_at\n1,1,45364.5\n")[0][3] == moment("2024-03-13T12:00Z")
    assert read("user,item,Date,Time\n1,1,45364,08:00\n")[0][3] == moment("2024-03-13T08:00Z")


@pytest.mark.parametrize(
    "cell", ["Wed Mar 13 01:00:00 -0700 2024", "March 13 2024 08:00", "13 Mar 2024 8:00 AM"]
)
def test_a_date_in_words_under_any_name(read, cell):
    assert read(f"user,item,Watched\n1,1,{cell}\n")[0][3] == moment("2024-03-13T08:00Z")


def test_what_describes_an_order_or_counts_its_lines_is_no_quantity(read):
    rows = [
        (o, o % 9, o % 7, (o * 3 + n) % 23, n + 1, (o + n) % 2) for o in range(40) for n in range(1 + o % 5)
    ]
    assert {row[2] for row in read(text(rows, "order_id,user_id,dow,product_id,cart_rank,reordered"))} == {1}


def test_advice_for_a_file_without_a_header_skips_categories_and_constants(read):
    rows = [
        (100 + n % 9, 500 + n % 14, 40 + n % 7, ("pv", "buy")[n % 5 == 0], 0, 1_700_000_000 + n)
        for n in range(90)
    ]
    with pytest.raises(InputError) as refusal:
        read(text(rows, None))
    assert advice_of(refusal.value) == {"columns": "user,item,-,event,-,timestamp"}


def test_a_list_in_a_cell(case):
    expected = [
        (user, item) for user, _, items in cells("list-in-cell.tsv", "\t")[1:] for item in items.split()
    ]
    assert pairs(case("list-in-cell.tsv")) == expected


@pytest.mark.parametrize("cell", ["a1|b2", "a1, b2", "['a1', 'b2']", '[""a1"",""b2""]'])
def test_lists_in_other_spellings(read, cell):
    assert pairs(read(f'user,product_ids\nann,"{cell}"\nbob,\n')) == [("ann", "a1"), ("ann", "b2")]


def test_names_and_compound_ids_are_no_lists(read):
    for spell in ("Phone {}".format, "v1|{}|0".format):
        assert [row[1] for row in read(text([(n % 4, spell(n % 9)) for n in range(40)], "user,item"))][
            1
        ] == spell(1)


def test_order_among_the_stated_columns(case, reader):
    case("columns-order.csv", columns="order,timestamp,user,item,quantity")
    assert reader.column("order_id") == [row[0] for row in cells("columns-order.csv")]


def test_events_in_the_middle(advised, reader):
    rows = cells("event-in-middle.csv")
    assert pairs(advised("event-in-middle.csv")) == [(row[0], row[2]) for row in rows]
    assert Counter(reader.column("event")) == {"view": 40, "purchase": 20}


def test_payments_and_refunds(case, reader):
    assert Counter(row[2] for row in case("payment-refund.csv")) == {1: 60, -1: 3}
    assert weight_of("Payment", InputSettings()) == weight_of("Refund", InputSettings()) == 5


def test_advice_drops_no_sale(read):
    content = (CASES / "payment-refund.csv").read_text().replace("Payment", "Zahlung")
    with pytest.raises(InputError) as refusal:
        read(content)
    assert advice_of(refusal.value) == {"events": "Zahlung:5"}
    assert Counter(row[2] for row in read(content, events="Zahlung:5")) == {1: 60, -1: 3}


def test_quantities_are_no_stars(case, read, reader):
    quantities = [float(cell) for (cell,) in columns("quantity-as-stars.tsv", 4, separator="\t")]
    assert [row[2] for row in case("quantity-as-stars.tsv")] == quantities
    assert reader.feedback == ("implicit", 1, 4)
    content = (CASES / "quantity-as-stars.tsv").read_text().replace("quantity-purchased", "Menge")
    with pytest.raises(InputError) as refusal:
        read(content)
    assert advice_of(refusal.value) == {"value_column": "Menge", "feedback": "implicit"}


def test_keys_with_a_dollar(case, reader):
    events = [event["properties"] for event in records("dollar-keys.jsonl")]
    assert case("dollar-keys.jsonl") == [
        (e["distinct_id"], e["product_id"], 1, e["time"] * 1000) for e in events
    ]
    assert reader.column("event_id") == [event["$insert_id"] for event in events]


def test_json_in_a_cell(case, reader):
    rows = cells("json-in-cell.csv")[1:]
    assert pairs(case("json-in-cell.csv")) == [(row[3], json.loads(row[1])["product_id"]) for row in rows]
    assert set(reader.column("price")) == {5}


def test_orders_without_customers(case, read, reader):
    rows = cells("orders-without-customers.csv")[1:]
    for told in ({}, {"user_column": "none"}):
        assert case("orders-without-customers.csv", **told) == [("", r[1], float(r[2]), None) for r in rows]
        assert reader.column("order_id") == [row[0] for row in rows]
    with pytest.raises(InputError, match=r"input\.user_column='Kunde', or input\.user_column=none"):
        read(text([(*row, f"k{int(row[0]) % 9}") for row in rows], "orderID,productID,quantity,Kunde"))


@pytest.mark.parametrize("padded", [False, True])
def test_one_basket_on_each_line(read, reader, padded):
    baskets = cells("baskets-per-line.csv")
    found = read(text([basket + [""] * (5 - len(basket)) * padded for basket in baskets], None))
    assert pairs(found) == [("", item) for basket in baskets for item in basket]
    assert list(Counter(reader.column("order_id")).values()) == list(map(len, baskets))


def test_a_user_and_their_items_on_each_line(advised):
    fields = [line.split() for line in lines("adjacency-lists.txt")]
    assert pairs(advised("adjacency-lists.txt")) == [
        (user, item) for user, *items in fields for item in items
    ]


def test_a_time_in_the_future_rejects_its_row(case, reader):
    assert len(case("future-time.csv")) == 60
    assert [(reject["row"], reject["reason"]) for reject in reader.rejects] == [
        (62, "the time is in the future")
    ]


def test_a_terminal_that_knows_only_ascii():
    command = [
        sys.executable,
        "-c",
        "from longtail.cli import main; main()",
        "check",
        CASES / "ascii-output.csv",
    ]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert r"'gr\xf6\xdfe'" in done.stdout


@pytest.mark.parametrize(("name", "times_quantity"), [("UnitPrice", 0), ("item-price", 1), ("Line Total", 1)])
def test_the_price_is_that_of_one_unit(read, reader, name, times_quantity):
    rows = [(n % 9, n % 7, 1 + n % 4, f"${(2.5 + n % 7) * (1 + n % 4) ** times_quantity}") for n in range(60)]
    read(text([*rows, (1, 1, 1, "TBD")], f"user,item,quantity,{name}"))
    assert reader.column("price") == pytest.approx(
        [2.5 + n % 7 for n in range(60)] + [float("nan")], nan_ok=True
    )
