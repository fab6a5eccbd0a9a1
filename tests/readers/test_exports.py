"""One invented log is written as well-known systems write theirs."""

import csv
import io
import random
import tomllib
from datetime import UTC, datetime, timedelta
from itertools import groupby
from types import SimpleNamespace

import pytest

from longtail.cli import main
from longtail.errors import InputError
from tests.readers.reading import advice_of, text, zipped

START, DAY = datetime(2023, 3, 6, tzinfo=UTC), timedelta(days=1)
GOODS = ["tea", "jam", "rye", "milk", "rice", "soap", "salt", "oats", "figs", "kale", "cola", "tuna"]


def order_lines():
    draw = random.Random(1)
    for order in range(60):
        user, when = draw.randrange(15), START + timedelta(order // 3, 60 * draw.randint(480, 1200))
        for line, item in enumerate(draw.sample(range(len(GOODS)), draw.randint(1, 4)), 1):
            yield SimpleNamespace(
                order=5000 + order,
                user=100 + user,
                item=700 + item,
                name=GOODS[item],
                price=125 + 70 * item,
                when=when,
                line=line,
                quantity=draw.choice([1, 1, 1, 2, 2, 3, 6]),
                noise=round(9 * draw.random(), 2),
            )


LOG = list(order_lines())
BASKETS = [[line.name for line in lines] for _, lines in groupby(LOG, lambda line: line.order)]


def export(header, row, log=LOG):
    content = io.StringIO()
    csv.writer(content).writerows([*([header.split(",")] if header else []), *map(row, log)])
    return content.getvalue()


@pytest.fixture
def advised(read):
    """Return a function that reads a file with the advice of its refusal."""

    def read_with_advice(content):
        with pytest.raises(InputError) as refusal:
            read(content)
        return read(content, **advice_of(refusal.value))

    return read_with_advice


def events(value=lambda line: 1, when=lambda line: line.when.timestamp(), log=LOG):
    return [(str(line.user), str(line.item), value(line), when(line) * 1000) for line in log]


ORDINARY = {
    "an order is placed before it is approved, and its freight is no quantity": (
        "order_id,customer_id,order_approved_at,order_purchase_timestamp,product_id,freight_value",
        lambda e: (e.order, e.user, e.when + DAY, e.when, e.item, e.noise),
    ),
    "an event happens before it is processed": (
        "distinct_id,processing_time_ms,client_time,product_id,price",
        lambda e: (e.user, int(e.when.timestamp() * 1000) + 900, int(e.when.timestamp()), e.item, e.price),
    ),
    "a book is added before it is updated": (
        "user_id,book_id,date_updated,date_added",
        lambda e: (e.user, e.item, e.when + e.line * DAY, f"{e.when:%a %b %d %H:%M:%S %z %Y}"),
    ),
    "an earlier date of each item is not the event's": (
        "user,item,premiere_date,seen_date",
        lambda e: (e.user, e.item, f"2001-01-{e.item - 699:02}", e.when),
    ),
    "a date gives way to the exact time on that day": (
        "user,item,sale_date,sale_time",
        lambda e: (e.user, e.item, e.when.date(), e.when),
    ),
    "dates of zeros are blank": (
        "user,item,start_date,finish_date,last_updated",
        lambda e: (e.user, e.item, "0000-00-00", "0000-00-00", e.when),
    ),
    "HHMM without its first zero": (
        "user,item,order_date,order_time",
        lambda e: (e.user, e.item, e.when.date(), int(f"{e.when:%H%M}")),
    ),
    "HHMMSS": ("user,item,date,time", lambda e: (e.user, e.item, f"{e.when:%Y%m%d}", f"{e.when:%H%M%S}")),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_export_needs_no_setting(read, name):
    assert read(export(*ORDINARY[name])) == events()


def test_seconds_under_the_name_time_are_no_clock(read):
    content = export("user,item,date,time", lambda e: (e.user, e.item, e.when.date(), int(e.noise * 100)))
    with pytest.raises(InputError) as refusal:
        read(content)
    assert advice_of(refusal.value) == {"value_column": "none"}


def test_day_numbers_and_their_pins(advised, read, write, capsys):
    content = export(
        "household_key,BASKET_ID,DAY,PRODUCT_ID,QUANTITY,TRANS_TIME",
        lambda e: (e.user, e.order, (e.when - START).days, e.item, e.quantity, int(f"{e.when:%H%M}")),
    )
    expected = events(lambda e: e.quantity, lambda e: (e.when - START).total_seconds())
    assert advised(content) == expected
    with pytest.raises(SystemExit):
        main(["check", write(content), "--set=input.time_column=DAY"])
    pins = tomllib.loads(capsys.readouterr().out.partition("conf file.")[2])["input"]
    assert (pins["time_format"], pins["clock_digits"]) == ("day numbers", 4)
    assert read(content, **pins) == expected


def test_a_date_in_three_columns_is_not_dropped_in_silence(read):
    with pytest.raises(InputError, match="the date is split over several columns"):
        read(export("user,item,year,month,day", lambda e: (e.user, e.item, 2023, 3, e.when.day)))


def test_the_date_of_customers_who_came_once_is_not_taken_for_their_birthday(advised):
    once = [SimpleNamespace(**vars(line) | {"user": line.order}) for line in LOG]
    assert advised(export("user,item,Sold", lambda e: (e.user, e.item, e.when), once)) == events(log=once)


def test_advice_makes_no_customer_of_an_id_that_is_new_on_each_order(advised):
    content = export("Order Id,Check Id,Item Id", lambda e: (e.order, e.order * 7, e.item))
    assert {row[0] for row in advised(content)} == {""}


def test_advice_prefers_the_book_to_its_copy_and_the_loan_to_its_return(advised):
    content = export(
        "Patron ID,Copy,Bib ID,Title,Checkout Date",
        lambda e: (e.user, f"3{e.item}{e.order % 3}", e.item, f"On {e.name}", e.when),
    )
    assert advised(content) == events()


@pytest.mark.parametrize(
    ("row", "value"),
    [
        (lambda e: (e.user, e.when, e.item, e.price, e.quantity), lambda e: e.quantity),
        (lambda e: (e.user, e.when, 30 + e.item / 1024, -97 - e.item / 1024, e.item), lambda e: 1),
        (lambda e: (e.user, e.when, f"band{e.item % 4}", e.item, e.name), lambda e: 1),
    ],
    ids=["prices", "places", "artists"],
)
def test_advice_for_a_file_without_a_header_skips_what_describes_the_item(advised, reader, row, value):
    assert advised(export(None, row)) == events(value)
    assert reader.feedback[0] == "implicit"


def test_many_guests_of_an_analytics_export(read):
    content = export("user_id,item_id", lambda e: (e.user if e.order % 2 else "(not set)", e.item))
    assert [row[0] for row in read(content)] == [str(e.user) if e.order % 2 else "" for e in LOG]


ITEMS_OF_BASKETS = [("", item, 1, None) for basket in BASKETS for item in basket]


@pytest.mark.parametrize("title", ["groceries,march\n\n", "Market baskets\n", "Shop 7\nMarch 2023\n"])
def test_a_title_is_no_basket(read, title):
    assert read(title + text(BASKETS, None)) == ITEMS_OF_BASKETS


def test_a_first_line_that_may_be_a_title_is_asked_about(advised, read):
    assert advised("groceries\n" + text(BASKETS, None)) == ITEMS_OF_BASKETS
    assert read("saffron\n" + text(BASKETS, None), header=False)[0][1] == "saffron"


def test_baskets_after_a_column_of_counts(read):
    rows = [[len(basket), *basket, *[""] * (4 - len(basket))] for basket in BASKETS]
    assert read(text(rows, "Item(s),Item 1,Item 2,Item 3,Item 4")) == ITEMS_OF_BASKETS


def test_only_members_that_can_be_read_are_advised(advised):
    log = export("user,item,time", lambda e: (e.user, e.item, e.when))
    assert advised(zipped({"sellers.csv": "user,date\n1,2023-01-01\n", "log.csv": log})) == events()
