"""One known log is written in many ways. Each gives that log, or a refusal whose advice then gives it."""

import csv
import gzip
import io
import json
import random
import tomllib
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from longtail.cli import main
from longtail.errors import InputError
from tests.readers.reading import advice_of, workbook, zipped
from tests.readers.test_shapes import groups

SEEDS = [*range(60), 1013]
PLANTS = [
    "Amber",
    "Birch",
    "Cedar",
    "Delta",
    "Ember",
    "Fern",
    "Grove",
    "Heath",
    "Iris",
    "Juniper",
    "Kelp",
    "Larch",
]


def known_log(draw):
    """Return order lines. Customers come back, and two customers or two items may share a name."""
    users, items = draw.randint(13, 25), draw.randint(14, 40)
    log, visits, when = [], [0] * users, datetime(2024, 3, 13, 8, tzinfo=UTC)
    for order in range(draw.randint(70, 150)):
        user, when = draw.randrange(users), when + timedelta(minutes=draw.randint(1, 300))
        visits[user] += 1
        for line, item in enumerate(draw.sample(range(items), draw.randint(1, 7)), 1):
            fields = {"user": user, "item": item, "order": order, "visit": visits[user], "line": line}
            log.append(
                fields | {"when": when, "quantity": draw.choice([1, 1, 1, 2, 2, 3, 5]), "row": len(log)}
            )
    return log


def export(draw, log):
    """Return the columns by name, and the ids of each line's user and item."""

    def some(*choices):
        return draw.choice(choices)

    columns = {}

    def add(name, cell):
        columns.setdefault(name, [cell(line) for line in log])

    user_name = some(
        "user_id", "Customer ID", "customerNo", "member_key", "EmailAddress", "buyer-email", "Kunde"
    )
    user_form = "c{}@example.invalid" if "mail" in user_name else some("c{}", "10{}", "U-{:04}")
    item_name = some("product_id", "SKU", "Lineitem sku", "StockCode", "article_no", "variant_id", "Artikel")
    item_form = some("p{}", "7{:03}", "BAG-{:02}")
    # With neither name known, no shape tells users from items.
    item_name = "sku" if user_name == "Kunde" else item_name
    add(user_name, lambda line: user_form.format(line["user"]))
    add(item_name, lambda line: item_form.format(line["item"]))
    add(some("quantity", "Qty", "quantity-purchased", "units", "Menge"), lambda line: line["quantity"])
    if draw.random() < 0.3:
        add(some("order_number", "Order No"), lambda line: line["visit"])
    else:
        add(
            some("order_id", "InvoiceNo", "SalesOrderNumber", "receipt"),
            lambda line: f"SO{700 + line['order']}",
        )
    if draw.random() < 0.3:
        day = some("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y")
        add(some("Date", "order_date", "Datum"), lambda line: line["when"].strftime(day))
        clock = some("%H:%M:%S", "%H:%M", "%I:%M %p")
        add(some("Time", "order_time", "Uhrzeit"), lambda line: line["when"].strftime(clock))
    else:
        form = some(datetime.isoformat, lambda t: int(t.timestamp()), lambda t: t.strftime("%d/%m/%Y %H:%M"))
        add(some("timestamp", "created_at", "Date Sold", "Zeitpunkt"), lambda line: form(line["when"]))
    decoys = [
        (some("item_id", "line_id", "id"), lambda line: 500 + line["row"]),
        (some("Item #", "item_no", "line_number"), lambda line: line["line"]),
        (some("app", "app_id", "store_id"), lambda line: 4242),
        ("account_id", lambda line: "A1"),
        (some("CustomerName", "customer"), lambda line: f"{PLANTS[line['user'] % 12]} Example"),
        (some("Item Name", "product", "Title"), lambda line: f"Lamp {PLANTS[line['item'] % 12]}"),
        ("release_date", lambda line: f"2001-01-{1 + line['item'] % 28:02}"),
        ("channel", lambda line: ("web", "till")[line["order"] % 2]),
        ("price", lambda line: 2.5 + line["item"]),
    ]
    for name, cell in decoys:
        # Where only a display name is known, that name is a fair reading.
        is_only_known_name = user_name == "Kunde" and name.lower().startswith("customer")
        if draw.random() < 0.35 and not is_only_known_name:
            add(name, cell)
    names = draw.sample(list(columns), len(columns))
    return {name: columns[name] for name in names}, list(
        zip(columns[user_name], columns[item_name], strict=True)
    )


def as_file(draw, columns):
    rows = list(zip(*columns.values(), strict=True))
    records = [dict(zip(columns, row, strict=True)) for row in rows]
    delimited = io.StringIO()
    csv.writer(delimited, delimiter=draw.choice(",;\t|")).writerows([columns, *rows])
    return draw.choice(
        [
            delimited.getvalue,
            lambda: gzip.compress(delimited.getvalue().encode()),
            lambda: zipped({"export.csv": delimited.getvalue()}),
            lambda: workbook({"Orders": [list(columns), *rows]}),
            lambda: json.dumps(records),
            lambda: "\n".join(map(json.dumps, records)),
            lambda: pa.table(columns),
        ]
    )()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_log_or_advice_that_gives_it(seed, reader, write, capsys):
    draw = random.Random(seed)
    log = known_log(draw)
    if draw.random() < 0.5:
        draw.shuffle(log)
    columns, ids = export(draw, log)
    path, settings = write(as_file(draw, columns), "export"), {}
    print(list(columns))

    def assert_reads_the_log(**settings):
        found = reader.ingest(path, **settings)
        assert [row[:2] for row in found] == ids
        assert [row[2:] for row in found] == [
            (line["quantity"], line["when"].timestamp() * 1000) for line in log
        ]
        assert groups(reader.column("order_id")) == groups([line["order"] for line in log])
        assert (reader.feedback[0], reader.rejects) == ("implicit", [])

    try:
        assert_reads_the_log()
    except InputError as refusal:
        print(refusal)
        assert_reads_the_log(**(settings := advice_of(refusal)))
    if seed % 4 == 0:
        with pytest.raises(SystemExit):
            main(["check", path, *(f"--set=input.{name}={value}" for name, value in settings.items())])
        assert_reads_the_log(**tomllib.loads(capsys.readouterr().out.partition("conf file.")[2])["input"])
