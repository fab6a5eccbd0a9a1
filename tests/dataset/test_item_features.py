import math

import numpy as np
import pyarrow as pa
import pytest

from longtail.dataset.item_features import item_features, user_features
from longtail.errors import InputError
from longtail.readers.items import read_catalog
from longtail.readers.settings import ItemsSettings, UsersSettings


def features(columns, **settings):
    count = len(next(iter(columns.values())))
    catalog = {"item_id": list(map(str, range(count))), "title": pa.nulls(count, pa.string())} | columns
    found = item_features(pa.table(catalog), ItemsSettings(**settings))
    return dict(zip(found.names, found.matrix.T.toarray().tolist(), strict=True))


def test_boolean_and_list_columns():
    found = features(
        {"kids": ["yes", "no", None], "genres": ["Action|Comedy", "Comedy", "(no genres listed)"]}
    )
    assert found == {"kids": [1, 0, 0], "genres=Action": [1, 0, 0], "genres=Comedy": [1, 1, 0]}


@pytest.mark.parametrize(
    "cells",
    [
        ["10", "20", "30"],
        ["$10.50", "$20.50", "$30.50"],
        ["10,5", "20,5", "30,5"],
        ["1990-05-01", "2000/01/31", "01-Jan-2010"],
    ],
)
def test_numbers_are_centred_and_a_missing_one_is_the_mean(cells):
    edge = math.sqrt(1.5) / 3
    assert features({"size": [*cells, None]}) == {"size": pytest.approx([-edge, 0, edge, 0], abs=1e-6)}


def test_numbers_within_one_stay():
    assert features({"romance": ["0.5", "1", "0"]}) == {"romance": [0.5, 1, 0]}


def test_text_is_tf_idf_at_unit_length():
    found = features({"plot": ["Shark, shark <b>boat</b>", "boat", None]})
    first = np.array([math.log(1 + 3 / 2), (1 + math.log(2)) * math.log(1 + 3)])
    boat, shark = first / np.linalg.norm(first)
    assert found == {"plot:boat": pytest.approx([boat, 1, 0]), "plot:shark": pytest.approx([shark, 0, 0])}


def test_links_and_availability_describe_nothing():
    columns = {"poster": ["http://a/1", "http://a/2"], "available": ["1", "0"], "tag": ["x", "y"]}
    assert list(features(columns)) == ["tag=x", "tag=y"]


def test_titles_serve_when_there_is_nothing_else():
    found = features({"title": ["Up (1990)", "Up Again (2010)"]})
    assert list(found) == ["title:again", "title:up", "title year"]


def test_settings_choose_columns_kinds_and_how_many_terms():
    columns = {"year": ["1990", "1990", "2000"], "tag": ["x", "y", "y"]}
    assert features(columns, lists="year") == {"year=1990": [1, 1, 0], "year=2000": [0, 0, 1]}
    assert features(columns, features="tag", max_terms=1) == {"tag=y": [0, 1, 1]}


def test_ids_alone_give_no_features():
    assert features({"item_id": ["1", "2"]}) == {}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"features": "tags"}, "items.features names 'tags'"),
        ({"numeric": "tag"}, "'tag': holds no numbers"),
        ({"boolean": "tag"}, "found 'x'"),
    ],
)
def test_a_wrong_setting_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        features({"tag": ["x", "z"]}, **settings)


@pytest.mark.parametrize(
    "name", ["stock", "Units in stock", "inventory_count", "qty", "is_available", "sold_out"]
)
def test_stock_is_a_feature_only_if_it_is_chosen(name):
    assert list(features({name: ["3", "0"], "tag": ["x", "y"]})) == ["tag=x", "tag=y"]
    assert list(features({name: ["3", "0"]}, features=name)) == [name]


def test_a_column_that_a_rule_uses_can_be_left_out():
    catalog = pa.table({"item_id": ["1", "2"], "title": pa.nulls(2, pa.string()), "Lager": ["3", "0"]})
    assert item_features(catalog, ItemsSettings(), without=["lager"]).names == []


def test_users_have_features_but_not_from_contact_details():
    users = pa.table(
        {"user_id": ["1", "2"], "Email": ["a@b", "c@d"], "last name": ["A", "B"], "land": ["fr", "de"]}
    )
    found = user_features(users, UsersSettings())
    assert (found.names, found.matrix.toarray().tolist()) == (["land=de", "land=fr"], [[0, 1], [1, 0]])


def test_an_unreadable_cell_is_reported_with_its_column_and_row(tmp_path, caplog):
    path = tmp_path / "items.csv"
    path.write_text("item,price\n" + "".join(f"i{n},{'call us' if n == 3 else n}\n" for n in range(20)))
    catalog, cell = (
        read_catalog(str(path), ItemsSettings()),
        "'call us' in the column 'price' (item_id 'i3', row 5)",
    )
    item_features(catalog, ItemsSettings())
    assert f"1 unreadable number(s) count as missing, such as {cell}" in caplog.text
    item_features(catalog, ItemsSettings(boolean="price"))
    assert f"count as no, such as {cell}" in caplog.text
