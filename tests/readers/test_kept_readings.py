"""A layout is read as it was the first time, however odd a later file is."""

import json

import pytest

from longtail.errors import InputError
from longtail.readers.cleaning import clean
from longtail.readers.reading import Reading
from longtail.readers.settings import InputSettings
from longtail.readers.survey import readings_after, survey
from tests.readers.reading import text
from tests.readers.test_cases import CASES, lines


@pytest.fixture
def night(write):
    """Return a function that reads a file with the readings that the nights before it left."""
    stored = []

    def read(content, **settings):
        kept = [Reading.model_validate_json(reading) for reading in stored]
        files = survey([write(content)], InputSettings(**settings), kept=kept)
        stored[:] = [reading.model_dump_json() for reading in readings_after(kept, files)]
        return [event for part in clean(files[0].layout) for event in part.ratings.to_pylist()]

    return read


@pytest.mark.parametrize("name", ["line-id-as-item.csv", "name-over-email.csv", "order-number-per-user.csv"])
def test_a_night_too_short_to_show_any_shape(night, name):
    whole = night((CASES / name).read_text())
    assert night("\n".join(lines(name)[:3]) + "\n") == whole[:2]


@pytest.mark.parametrize("name", ["line-id-as-item.csv", "name-over-email.csv", "order-number-per-user.csv"])
def test_a_first_night_too_short_to_show_any_shape_binds_no_later_one(night, write, name):
    content = (CASES / name).read_text()
    [alone] = survey([write(content)], InputSettings())
    expected = [event for part in clean(alone.layout) for event in part.ratings.to_pylist()]
    night("\n".join(lines(name)[:3]) + "\n")
    assert night(content) == expected
    assert night("\n".join(lines(name)[:3]) + "\n") == expected[:2]


def test_the_first_night_settles_whether_the_day_comes_first(night):
    night("user,item,date\n1,1,13/02/2024\n")
    assert night("user,item,date\n1,1,01/03/2024\n")[0]["timestamp"] == 1_709_251_200_000


def test_one_file_settles_it_for_the_others_of_its_night(write, reader):
    larger = write("user,item,date\n1,1,01/03/2024\n1,2,01/03/2024\n", "a.csv")
    with pytest.raises(InputError, match="day or the month first"):
        reader.ingest(larger)
    assert (
        reader.ingest(larger, write("user,item,date\n1,1,13/02/2024\n", "b.csv"))[0][3] == 1_709_251_200_000
    )


def test_a_night_of_dislikes_alone_still_holds_events(night):
    night("user,item,action\n1,1,view\n1,2,dislike\n")
    assert night("user,item,action\n1,3,dislike\n")[0]["event"] == "dislike"


def test_a_night_of_guests_alone(night):
    night(text([(n % 5, n // 3, n % 7) for n in range(60)], "user_id,session_id,item_id"))
    guests = night(text([("", n // 3, n % 7) for n in range(60)], "user_id,session_id,item_id"))
    assert {event["user_id"] for event in guests} == {""}
    night(json.dumps({"user_id": "ann", "item_id": "tea"}))
    assert night(json.dumps({"item_id": "jam"}))[0]["user_id"] == ""


def test_a_setting_overrules_the_kept_reading_while_it_is_there(night):
    content = (CASES / "line-id-as-item.csv").read_text()
    items = [night(content, **told)[0]["item_id"] for told in ({}, {"item_column": "sku"}, {})]
    assert items == ["3", "BAG-02", "3"]


def test_a_column_that_was_blank_or_absent_may_get_a_role(night):
    night("user,item,Date Rated\n1,1,\n")
    assert night("user,item,Date Rated\n1,1,2024-03-01\n")[0]["timestamp"] == 1_709_251_200_000
    night("user,item,quantity\n1,1,2\n")
    assert night("user,item,quantity,event\n1,1,2,view\n")[0]["event"] == "view"


def test_an_export_that_loses_its_user_column_is_not_taken_for_guests(night):
    night("order_id,user_id,sku\n1,ann,tea\n")
    with pytest.raises(InputError, match="lacks the user column"):
        night("order_id,sku\n2,jam\n")
