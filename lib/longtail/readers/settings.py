"""These settings say how the ratings, the items file and the users file are read."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from longtail.settings import Names, Section

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


def _separator(text: str) -> str:
    text = _SEPARATOR_NAMES.get(text.lower(), text)
    if not text or set(text) & set('"\r\n'):
        raise ValueError("a separator cannot be empty or hold a quote or a line break")
    return text


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("expected an encoding such as utf-8, utf-16, latin-1 or cp1252") from None
    return name


def _numbers(value: Any) -> Any:
    return str(value).replace("..", ",").split(",") if isinstance(value, str | int | float) else value


def _rising(scale: tuple[float, float]) -> tuple[float, float]:
    if scale[0] >= scale[1]:
        raise ValueError("expected the lowest rating and then the highest, such as 1,5")
    return scale


def _pairs(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return {
        name: weight for name, _, weight in (p.replace("=", ":").rpartition(":") for p in value.split(","))
    }


class FileSettings(Section):
    """Every text file may need these settings."""

    separator: Annotated[str, AfterValidator(_separator)] | None = None
    """Between fields, such as `;`, `::` or `tab`. Unset: worked out from each file."""
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"
    """Of text files, such as `latin-1` or `utf-16`."""
    header: bool | None = None
    """Whether a row of column names comes first. Unset: worked out from each file."""
    member: str | None = None
    """The files of a zip archive or the sheets of a workbook to read, such as `ratings.csv`. Unset: all
    that have a known header, if they are alike."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark. Needed only for numbers such as `1,234`, which can be read both ways."""
    float_ids: Literal["keep", "integer"] | None = None
    """Whether the id `7.0` stays or means `7`. Unset: it stays, but a whole column of such ids is refused."""


class InputSettings(FileSettings):
    """These settings describe the ratings."""

    columns: Names = ()
    """Each column's name, for files that do not name them: `user,item,rating,timestamp`. `-` skips one."""
    user_column: str | None = None
    """The column of user ids, or `none` if all are guests. Unset: found by its name."""
    item_column: str | None = None
    """The column of item ids. Unset: found by its name."""
    value_column: str | None = None
    """The column of ratings, likes, counts or event names, or `none`. Unset: found by its name."""
    time_column: str | None = None
    """The column of timestamps, or `none`. Unset: found by its name."""
    clock_column: str | None = None
    """The column of times of day beside a column of dates, or `none`. Unset: found by its name."""
    clock_digits: Annotated[Literal[2, 4, 6], BeforeValidator(int)] | None = None
    """For times of day without colons: 2 for `HH`, 4 for `HHMM`, 6 for `HHMMSS`. Unset: worked out."""
    quantity_column: str | None = None
    """The column of quantities beside event names, or `none`. Unset: found by its name."""
    order_column: str | None = None
    """The column of order ids, or `none`. Unset: found by its name."""
    order_ids: Literal["unique", "reused"] | None = None
    """`reused` if order numbers start again for each customer or day. Unset: worked out from the data."""
    price_column: str | None = None
    """The column of unit prices, or `none`. Unset: found by its name."""
    total_column: str | None = None
    """The column of price times quantity, in place of unit prices. Unset: found by its name."""
    item_separator: Annotated[str, AfterValidator(_separator)] | None = None
    """Between the items of one cell, such as `space` or `|`, or `none`. Unset: worked out from the data."""
    event_id_column: str | None = None
    """The column of event ids, or `none`. Unset: found by its name."""
    title_column: str | None = None
    """The column of item titles, or `none`. Unset: found by its name."""
    session_column: str | None = None
    """The column that stands in for the user id of guests. Unset: guests get no lists."""
    guests: Annotated[
        Names | None, BeforeValidator(lambda ids: str(ids) if isinstance(ids, int) else ids)
    ] = None
    """More user ids that mean a guest, such as `0,anonymous`. Blank, `NULL` and `\\N` always do."""
    time_format: str | None = None
    """A strptime pattern such as `%d/%m/%Y %H:%M`, or `day numbers`. ISO and counts from 1970 need none."""
    feedback: Literal["explicit", "implicit"] | None = None
    """`explicit` for ratings and likes, `implicit` for counts and events. Unset: worked out from the data."""
    scale: Annotated[tuple[float, float], BeforeValidator(_numbers), AfterValidator(_rising)] | None = None
    """The lowest and highest rating, such as `1,5`; others are rejected. Unset: worked out from the data."""
    events: Annotated[dict[str, Annotated[float, Field(ge=-1e9, le=1e9)]], BeforeValidator(_pairs)] = Field(
        default_factory=dict
    )
    """Event weights, such as `view:1,purchase:5,hide:-1,*:0`. Below 0 is a dislike, and `*` is any other."""
    layout: Literal["long", "baskets", "user_lists", "users_by_items", "items_by_users"] | None = None
    """`long` has a row per event. `baskets` has an order's items on each line, and `user_lists` a user and
    their items. The others are matrices, rows by columns. Unset: worked out from each file."""
    row_labels: bool | None = None
    """Whether a matrix's first column holds ids. Unset: worked out from each file."""
    zero_unrated: bool | None = None
    """Whether 0 means "not rated". Unset: worked out from the data."""
    unrated: Annotated[tuple[float, ...], BeforeValidator(_numbers)] = ()
    """The codes for "seen but not rated", such as `-1,99`. Unset: worked out from the data."""
    worded_ratings: bool = False
    """Whether `4 - good` and `4 out of 5` are read as 4. Words without a number then mean "not rated"."""
    max_bad_share: float = Field(0.05, ge=0, le=1)
    """The share of rejected rows in the new files above which a run stops."""
    history: Literal["keep", "append", "merge", "replace"] = "keep"
    """`keep`: new files join the history. `replace`: only those named now count. For rows without times,
    `append` says that each file holds only new events, and `merge` that equal rows count once.
    These two also settle every doubt about a new delivery, with or without times."""

    def with_choice(self, choice: Mapping[str, str]) -> "InputSettings":
        """Return these settings with some more, which are written as on the command line."""
        return self.model_validate(self.model_dump() | dict(choice))


class AttributesSettings(FileSettings):
    """The items file and the users file share these settings."""

    section: ClassVar[str]

    columns: Names = ()
    """Each column's name, for a file that does not name them: `item,title,genres`. `-` skips one."""
    id_column: str | None = None
    """The column of ids. Unset: found by its name."""
    features: Names = ()
    """The columns that become features. Unset: those listed by kind below, or else every useful column."""
    boolean: Names = ()
    """Feature columns of true/false, yes/no or 1/0."""
    lists: Names = ()
    """Feature columns of one or more labels, such as `Action|Comedy`."""
    numeric: Names = ()
    """Feature columns of numbers."""
    text: Names = ()
    """Feature columns of free text."""
    vectors: Names = ()
    """Feature columns with a list of numbers in each cell, such as a text's embedding."""
    max_terms: int = Field(5000, ge=1, le=1_000_000)
    """The most labels or words kept from one column; the commonest stay."""
    max_rows: int = Field(5_000_000, ge=1)
    """The most rows that the file may have. It is held in the driver's memory."""
    max_megabytes: int = Field(500, ge=1, le=2000)
    """The most text that the file may hold, once unpacked."""


class ItemsSettings(AttributesSettings):
    """These settings describe the items file."""

    section = "items"

    title_column: str | None = None
    """The column of titles. Unset: found by its name."""
    price_column: str | None = None
    """The column of prices, or `none`. Unset: found by its name."""


class UsersSettings(AttributesSettings):
    """These settings describe the users file."""

    section = "users"
