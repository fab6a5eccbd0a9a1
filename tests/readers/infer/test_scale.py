import pytest

from longtail.errors import InputError
from longtail.feedback import Feedback
from tests.readers.reading import many, text

HEADER = "user,item,rating"
STARS = [1, 2, 3, 4, 5, 4, 3, 5]
PLAYS = [1, 2, 3, 5, 8, 40, 130, 900, 13_883, 352_698]


@pytest.mark.parametrize("header", [HEADER, None])
@pytest.mark.parametrize(
    ("values", "low", "high"),
    [
        (STARS, 1, 5),
        ([n / 2 for n in range(1, 11)], 0.5, 5),
        (range(6), 0, 5),
        (range(1, 11), 1, 10),
        (range(0, 101, 5), 0, 100),
        (range(-10, 11), -10, 10),
        ([-9.95, -3.2, 0, 0.44, 7.82, 9.37], -10, 10),
    ],
)
def test_scales_are_found_and_zero_is_a_rating(read, reader, header, values, low, high):
    rows = many(values)
    assert [row[2] for row in read(text(rows, header))] == pytest.approx([row[2] for row in rows])
    assert reader.feedback == ("explicit", low, high)


@pytest.mark.parametrize("header", ["user,artist,plays", "user,item,weight", "user,item,value", HEADER, None])
def test_play_counts_are_never_stars(read, reader, header):
    assert [row[2] for row in read(text(many(PLAYS), header))] == PLAYS * 20
    assert reader.feedback == ("implicit", 1, 352_698)


def test_a_few_huge_counts_among_small_ones_are_no_strays(read, reader):
    counts = [1] * 700 + [2] * 200 + [3] * 60 + [4] * 25 + [5] * 12 + [900, 120_000, 352_698]
    with pytest.raises(InputError, match=r"input\.feedback"):
        read(text(many(counts, 1000), HEADER))
    assert len(read(text(many(counts, 1000), None))) == 1000
    assert reader.feedback == ("implicit", 1, 352_698)


@pytest.mark.parametrize("cell", ["-1", "(1)", "1-", "\u22121"])
def test_a_negative_count_is_a_return(read, reader, cell):
    assert read(text([*many([2], 30), ("c", "d", cell)], "user,item,quantity"))[-1] == ("c", "d", -1, None)
    assert (reader.rejects, reader.feedback) == ([], ("implicit", 2, 2))


@pytest.mark.parametrize("header", [HEADER, None])
@pytest.mark.parametrize("stray", [99, 10, -1, 9999])
def test_a_stray_among_stars_stays_outside_the_scale(read, reader, header, stray):
    read(text([*many(STARS, 80), ("x", "y", stray)], header))
    assert reader.decided == Feedback("explicit", 1, 5)


@pytest.mark.parametrize("header", [HEADER, None])
def test_many_different_strays_do_not_turn_stars_into_counts(read, reader, header):
    read(text(many(STARS * 25 + [35, 45, 88, 99, 999], 205), header))
    assert reader.decided == Feedback("explicit", 1, 5)


def test_a_stray_in_a_tiny_file_stays_outside_the_scale(read, reader):
    read(text(many([*STARS, 99], 9), HEADER))
    assert reader.decided == Feedback("explicit", 1, 5)


@pytest.mark.parametrize("header", [HEADER, None])
@pytest.mark.parametrize("codes", [[-1], [9], [99], [-99], [999], [-9999], [-9], [98, 99], [-1, 99], [0]])
def test_frequent_codes_are_seen_but_not_rated(read, reader, header, codes):
    rows = read(text(many(STARS + codes * 8, 240), header))
    assert reader.feedback == ("explicit", 1, 5)
    assert [row[2] for row in rows[:16]] == STARS + [None] * 8


@pytest.mark.parametrize(
    ("far", "advice", "setting"),
    [(10, "input.unrated=10", {"unrated": 10}), (50, "input.unrated=50", {"unrated": "50"})],
)
def test_a_frequent_far_value_never_joins_the_scale_in_silence(read, reader, far, advice, setting):
    content = text(many([*STARS, *[far] * 4], 240), HEADER)
    with pytest.raises(InputError, match=advice):
        read(content)
    assert read(content, **setting)[8][2] is None
    assert reader.feedback == ("explicit", 1, 5)


def test_zeros_that_may_be_the_worst_rating_need_the_setting(read, reader):
    content = text(many([0, 0, 0, 0, 1, *[5, 6, 7, 8, 9, 10] * 3], 230), HEADER)
    with pytest.raises(InputError, match=r"17% of the ratings are 0; set input\.zero_unrated"):
        read(content)
    assert read(content, zero_unrated=False)[0][2] == 0
    assert read(content, zero_unrated=True)[0][2] is None
    assert read(content, scale="1,10")[0][2] is None


def test_small_counts_that_thin_out_are_no_stars(read, reader):
    read(text(many([1] * 140 + [2] * 40 + [3] * 13 + [4] * 5 + [5] * 2), None))
    assert reader.feedback == ("implicit", 1, 5)


def test_stated_feedback_and_scale_win(read, reader):
    read(text(many(STARS), HEADER), scale="0,10")
    assert reader.feedback == ("explicit", 0, 10)
    read(text(many(STARS), HEADER), feedback="implicit")
    assert reader.feedback == ("implicit", 1, 5)


def test_values_that_may_be_either_need_the_setting(read):
    with pytest.raises(InputError, match=r"ratings or counts; set input\.feedback"):
        read(text(many([12, 40, 77, 35], 8), None))


def test_files_on_different_scales_are_refused(reader, write):
    files = write(text(many(STARS), HEADER), "a.csv"), write(text(many(range(1, 11)), HEADER), "b.csv")
    with pytest.raises(InputError, match=r"a\.csv: its ratings end at 5, but others reach 10"):
        reader.ingest(*files)


def test_a_file_that_lost_its_ratings_column_is_refused(reader, write):
    rated = write(text(many(STARS), HEADER), "a.csv")
    with pytest.raises(InputError, match=r"b\.csv: has no values, but .*a\.csv has ratings"):
        reader.ingest(rated, write("user,item\n1,2\n", "b.csv"))


@pytest.mark.parametrize(
    "rows",
    [
        [("1", "1", 4)],
        [("1", f"{item}", 1 + item % 5) for item in range(30)],
        [(f"{user}", "1", 1 + user % 5) for user in range(30)],
        [(f"{n}", f"{n}", 1 + n % 5) for n in range(30)],
        many([3]),
        [("all", f"i{item}", 5) for item in range(10)] + many(STARS, 15),
    ],
    ids=["one rating", "one user", "one item", "one rating each", "all equal", "a user rated everything"],
)
def test_degenerate_ratings_are_read_whole(read, reader, rows):
    assert [row[:3] for row in read(text(rows, HEADER))] == rows
    assert reader.decided.explicit
