import gzip
import json

import pyarrow as pa
import pytest

from longtail.errors import InputError
from longtail.readers.attributes import column_flags, column_labels
from longtail.readers.items import read_catalog, read_users, refuse_unmatched
from longtail.readers.settings import ItemsSettings, UsersSettings

ITEMS = [
    {"item_id": "007", "title": "Lion King, The (1994)", "genres": "Animation|Drama"},
    {"item_id": "7", "title": "Amélie (2001)", "genres": "Comedy"},
    {"item_id": "NA", "title": "=1+1", "genres": None},
]
CSV = 'movieId,title,genres\n007,"Lion King, The (1994)",Animation|Drama\n7,Amélie (2001),Comedy\nNA,=1+1,\n'


def lines(separator):
    return "".join(separator.join(cell or "" for cell in item.values()) + "\n" for item in ITEMS)


@pytest.fixture
def items(write):
    def read(content, **settings):
        return read_catalog(write(content, "my items"), ItemsSettings(**settings)).to_pylist()

    return read


FORMS = {
    "CSV": CSV,
    "spreadsheet": "\ufeffOur films,,\r\n\r\n" + CSV.replace("\n", "\r\n") + ",,\r\nTotal,,3\r\n",
    "gzip": gzip.compress(CSV.encode()),
    "tabs": "id\tname\tgenres\n" + lines("\t"),
    "semicolons": "ISBN;Book-Title;genres\n" + lines(";"),
    "pandas index": pa.Table.from_pylist(ITEMS).to_pandas().to_csv(),
    "repeated row": CSV + "7,Amélie (2001),Comedy\n",
    "JSON lines": "\n".join(
        json.dumps(item | {"genres": item["genres"] and item["genres"].split("|")}) for item in ITEMS
    ),
    "Parquet": pa.Table.from_pylist(ITEMS).select([2, 1, 0]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_items(items, form):
    assert items(FORMS[form]) == ITEMS


def test_movies_dat(items):
    assert items(lines("::"), columns="item,title,genres") == ITEMS
    assert [list(item.values()) for item in items(lines("::"))] == [list(item.values()) for item in ITEMS]


def test_u_item_loads_with_a_stated_encoding(items):
    content = "".join(
        f"{n}|{title}|01-Jan-1995||http://example.org/?{title}|0|{n % 2}|1\n"
        for n, title in enumerate(["Toy Story (1995)", "Misérables, Les (1995)", "Heat (1995)"], 1)
    ).encode("latin-1")
    with pytest.raises(InputError, match=r"items\.encoding"):
        items(content)
    found = items(content, encoding="latin-1")
    assert len(found) == 3
    assert list(found[1].values())[:3] == ["2", "Misérables, Les (1995)", "01-Jan-1995"]


def test_titles_may_repeat_or_be_missing(items):
    assert [item["title"] for item in items("item,title\n1,Emma\n2,Emma\n3,\n")] == ["Emma", "Emma", None]


def test_ids_with_points_need_the_setting(items):
    with pytest.raises(InputError, match=r"items\.float_ids"):
        items("item,title\n7.0,Up\n")
    assert items("item,title\n7.0,Up\n", float_ids="integer") == [{"item_id": "7", "title": "Up"}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (CSV + "7,Other,Comedy\n", "'7' has rows that differ in 'title'"),
        (CSV + "8,Good, Bad,Western\n", "row 5: expected 3 fields, found 4"),
        (CSV + ",Nameless,Drama\n", "row 5 has no id"),
        ("colour,size\nred,4\nblue,5\n", "items.id_column='colour'"),
    ],
)
def test_a_doubtful_items_file_is_refused(items, content, cause):
    with pytest.raises(InputError, match=cause):
        items(content)


def test_flags(caplog):
    assert column_flags(pa.array(["Yes", "0", None, " TRUE"])).tolist() == [True, False, False, True]
    stock = pa.array(["12", "0", "-3", "0.5", "1,200", "In stock", "out_of_stock"])
    assert column_flags(stock).tolist() == [True, False, False, True, True, True, False]
    assert column_flags(pa.array(["yes", "preorder", "no"])).tolist() == [True, False, False]
    assert "such as 'preorder'" in caplog.text
    with pytest.raises(InputError, match="found ''"):
        column_flags(pa.nulls(3, pa.string()))
    with pytest.raises(InputError, match="found 'soon'"):
        column_flags(pa.array(["yes", "soon"]))


@pytest.mark.parametrize("cell", ["a b|c", "a b; c", "a b, c", "['a b', 'c']"])
def test_labels(cell):
    assert column_labels(pa.array([cell, None])).to_pylist() == [["a b", "c"], []]


@pytest.mark.parametrize("header", ["customer_id,name,title", "id;name;title", "Email,name,title"])
def test_a_users_file(write, header):
    content = header + "\n007,Ann,Dr\nNA,Bob,\n007,Ann,Prof\n".replace(",", header[-6])
    assert read_users(write(content), UsersSettings()).to_pylist() == [
        {"user_id": "007", "name": "Ann", "title": "Prof"},
        {"user_id": "NA", "name": "Bob", "title": None},
    ]


def test_a_file_that_matches_almost_no_ids_is_refused_but_a_short_one_is_not():
    rated = pa.array(map(str, range(1000)))
    assert refuse_unmatched("f", pa.array(["7", "8"]), rated, "item") == 2
    with pytest.raises(
        InputError, match=r"f: has only 1 of the 1,000 items .* like '999' and theirs like '0'"
    ):
        refuse_unmatched("f", pa.array(map(str, range(999, 2000))), rated, "item")
