"""The columns of items and users files become features, prices and typed columns."""

import json
import unicodedata

import numpy as np
import pyarrow as pa
import pytest

from longtail.dataset.item_features import item_features, user_features
from longtail.readers.attributes import item_prices
from longtail.readers.items import read_catalog, read_users
from longtail.readers.settings import ItemsSettings, UsersSettings
from tests.readers.test_cases import CASES


def features(path, **settings):
    settings = ItemsSettings(**settings)
    return item_features(read_catalog(str(path), settings), settings)


def test_codes_of_categories_are_labels():
    assert features(CASES / "coded-category.csv").names == ["category=17", "category=3", "category=42"]


def test_labels_that_differ_in_case_or_unicode_form_are_one(write):
    found = features(CASES / "label-spellings.csv")
    assert [name.lower() for name in found.names] == ["category=garden", "category=kitchen"]
    assert found.matrix.sum(axis=0).tolist() == [[6, 6]]
    content = f"item,kind\n1,Café\n2,{unicodedata.normalize('NFD', 'CAFÉ')}\n3,Café\n"
    assert features(write(content)).names == ["kind=Café"]


def test_one_label_on_each_row(caplog):
    found = features(CASES / "one-label-per-row.csv")
    assert found.matrix.shape == (12, 4)
    assert [found.names[index] for index in found.matrix[0].indices] == ["cuisine=Bar", "cuisine=Greek"]
    assert not caplog.text


def test_later_rows_of_stock_and_prices_win(write):
    content = "item,stock,price\n1,low,3\n2,low,4\n1,none left,5\n2,plenty,6\n"
    table = read_catalog(write(content), ItemsSettings())
    assert (table["stock"].to_pylist(), table["price"].to_pylist()) == (["none left", "plenty"], ["5", "6"])


def test_variants_get_the_cells_of_their_product():
    table = read_catalog(str(CASES / "variant-rows.csv"), ItemsSettings())
    assert table["item_id"].to_pylist() == [f"p{number}" for number in range(12)]
    assert table["title"].to_pylist()[:4] == ["Amber Ring"] * 2 + ["Birch Ring"] * 2
    assert set(table["Type"].to_pylist()) == {"Ring"}
    assert item_prices(table, ItemsSettings())[:2].tolist() == [20, 18]
    products = read_catalog(str(CASES / "variant-rows.csv"), ItemsSettings(id_column="Handle"))
    assert (len(products), products["title"][1].as_py()) == (6, "Birch Ring")


def test_prices_with_a_currency_code(write):
    feed = read_catalog(write("id,title,price\n1,Mug,14.50 USD\n2,Cup,9.00 USD\n"), ItemsSettings())
    assert item_prices(feed, ItemsSettings()).tolist() == [14.5, 9]


def test_five_or_more_is_five(caplog):
    users = read_users(str(CASES / "five-plus.csv"), UsersSettings())
    sizes = user_features(users, UsersSettings()).matrix.toarray()[:, 0]
    assert sizes[0] > sizes[3] > sizes[2]
    assert not caplog.text


def test_an_odd_cell_or_a_blank_column_changes_no_other_feature(write):
    sound = "item,price,sale,weight\n1,$4,yes,1\n2,6,no,2\n3,8,yes,3\n4,7,no,4\n"
    odd = "item,price,sale,weight\n1,$4,yes,\n2,TBD,no,\n3,8,soon,\n4,7,no,\n"
    assert features(write(sound)).names == ["price", "sale", "weight"]
    assert features(write(odd)).names == ["price", "sale"]
    assert features(write(odd), numeric="price,weight").names == ["price"]
    prices = item_prices(read_catalog(write(odd), ItemsSettings()), ItemsSettings())
    np.testing.assert_array_equal(prices, [4, np.nan, 8, 7])


VECTORS = [[3.0, -4.0], [0.5, 0.0], None, [0.6, 0.8]]


@pytest.mark.parametrize(
    "content",
    [
        pa.table({"item": range(4), "embedding": VECTORS}),
        pa.table({"item": range(4), "embedding": pa.array(VECTORS, pa.list_(pa.float32(), 2))}),
        "".join(json.dumps({"item": n, "embedding": vector}) + "\n" for n, vector in enumerate(VECTORS)),
        "item,embedding\n" + "".join(f'{n},"{vector or ""}"\n' for n, vector in enumerate(VECTORS)),
        "item,embedding\n0,[ 3. -4.]\n1,[5.e-01 0.e+00]\n2,pending\n3,[0.6 0.8]\n",
    ],
    ids=["Parquet", "fixed size", "JSON", "CSV", "NumPy"],
)
def test_a_vector_column_gives_dense_features(write, content):
    found = features(write(content))
    assert found.names == ["embedding[0]", "embedding[1]"]
    np.testing.assert_allclose(found.matrix.toarray(), [[0.6, -0.8], [1, 0], [0, 0], [0.6, 0.8]], atol=1e-6)


def test_a_list_of_whole_numbers_holds_labels_unless_it_is_named_a_vector(write):
    path = write('item,tags\n1,"[1, 2]"\n2,"[2, 3]"\n')
    assert features(path).names == ["tags=1", "tags=2", "tags=3"]
    assert features(path, vectors="tags").names == ["tags[0]", "tags[1]"]
