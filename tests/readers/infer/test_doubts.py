import pytest

from longtail.errors import InputError
from tests.readers.reading import text

ROWS = range(100)


@pytest.mark.parametrize(
    ("rows", "header", "cause"),
    [
        ([(n // 3, 1 + n % 5) for n in ROWS], None, "column 2, looks like stars"),
        (
            [(n // 3, 1 + n % 5, 100 + n % 17) for n in ROWS],
            None,
            "looks like stars; set input.columns=user,rating,item",
        ),
        ([(n // 3, 5000 + n) for n in ROWS], "user_id,line_id", "'line_id', has another item on every row"),
        ([(n // 3, "") for n in ROWS], "user_id,item_id", "the item column, 'item_id', is empty"),
        (
            [("NULL", n % 7, n // 3) for n in ROWS],
            "user_id,item_id,session_id",
            "the user column 'user_id' is empty",
        ),
        ([(f"sku{n % 7}", f"c{n % 30}@example.org") for n in ROWS], None, "input.columns=item,user$"),
        ([(n, 1, ("yes", "no")[n % 2]) for n in ROWS], "user,item,enjoyed", "'enjoyed' may hold likes"),
        (
            [(n, 1, 2, ("like", "dislike", "")[n % 3]) for n in ROWS],
            "user,item,plays,opinion",
            "'opinion' may hold likes",
        ),
    ],
)
def test_an_implausible_guess_is_refused(read, rows, header, cause):
    with pytest.raises(InputError, match=cause):
        read(text(rows, header))


def test_stated_columns_are_believed(read):
    assert len(read(text([(n // 3, 1 + n % 5) for n in ROWS], None), columns="user,item")) == 100


def test_one_refusal_lists_all_that_is_unsettled(read):
    content = text([("7.0", 1, 2, "Big Wave", "01/02/2024")] * 3, "user,movie_id,book_id,event,date")
    with pytest.raises(InputError) as refusal:
        read(content)
    settings = {"item_column": "movie_id", "events": "Big Wave:1", "time_format": "%d/%m/%Y"}
    assert all(f"input.{name}={value!r}" in str(refusal.value) for name, value in settings.items())
    assert "input.float_ids=integer" in str(refusal.value)
    assert read(content, float_ids="integer", **settings)[0] == ("7", "1", 1, 1_706_745_600_000)


def test_later_rows_settle_what_the_first_cannot(read):
    rows = [("", n % 7, "01/02/2024") for n in range(3000)] + [("ann", 1, "13/02/2024")]
    assert read(text(rows, "user,item,date"))[0] == ("", "0", 1, 1_706_745_600_000)


def test_guests_are_told_from_customers_with_odd_names(read, reader):
    users = ["", "NULL", "\\N", "__HIVE_DEFAULT_PARTITION__", "null", "NA", "0"]
    assert [row[0] for row in read(text([(user, 1) for user in users] * 9, "user,item"))[:7]] == [
        ""
    ] * 4 + users[4:]
    assert reader.rejects == []


@pytest.mark.parametrize("placeholder", ["null", "NA", "0", "-1", "guest"])
def test_one_giant_user_with_a_placeholder_for_a_name_needs_the_setting(read, placeholder):
    content = text([(100 + n // 5 if n % 3 else placeholder, n % 7) for n in ROWS], "user,item")
    with pytest.raises(InputError, match=f"the user '{placeholder}' has 34% of the rows; set input.guests"):
        read(content)
    assert read(content, guests=placeholder)[0][0] == ""
    assert read(content, guests="NULL")[0][0] == placeholder


def test_a_session_stands_in_for_a_guest(read):
    content = "user_id,session_id,item_id\n7,8,a\n,7,b\n,,c\n"
    assert [row[0] for row in read(content)] == ["7", "", ""]
    assert [row[0] for row in read(content, session_column="session_id")] == ["7", "session:7", ""]
    with pytest.raises(InputError, match="the user may be in 'loyalty_id'"):
        read("loyalty_id,session_id,item_id\n1,s1,a\n")
    assert read("session_id,item_id\ns1,a\n")[0][0] == "s1"
