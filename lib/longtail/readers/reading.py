"""A reading is what was settled about a layout. A lake keeps it, so that one odd night cannot change it."""

from collections.abc import Iterable, Sequence

from pydantic import BaseModel

from longtail.readers.infer import names
from longtail.readers.infer.values import Meaning

_MOST_KEPT = 100


class Reading(BaseModel, frozen=True):
    layout: tuple[str, ...]
    """These are the columns whose names propose a role. Others may come and go, as JSON keys do."""
    roles: dict[str, str]
    """This names the column of each role that was worked out. What the settings state is not kept."""
    ignored: tuple[str, ...]
    """These columns had values, and no role."""
    meaning: Meaning | None = None
    time_patterns: tuple[str, ...] = ()
    clock_digits: int = 0
    reuses_order_ids: bool | None = None
    item_separator: str | None = None
    is_guess: bool = False
    """Whether no file of this layout has had rows enough to show the shapes of its columns."""

    def fits(self, header: Sequence[str], omits_blanks: bool = False) -> bool:
        """JSON `omits_blanks`: on a night of guests alone, no row may have the user's key."""
        columns = {*header, *filter(None, [self.roles.get("user")] * omits_blanks)}
        return layout_of(columns) == self.layout and columns >= set(self.roles.values())


class Surveyed(BaseModel, frozen=True):
    """What a lake keeps of a file with rows, so that it need not open the file while it is unchanged."""

    version: str
    """What its storage reported."""
    terms: str
    """A hash of all else that its layout depends on."""
    key: str
    meaning: str
    timed: bool


def layout_of(header: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(name for name in header if names.is_named(name, *names.ANY_ROLE)))


def with_reading(kept: Sequence[Reading], reading: Reading | None) -> list[Reading]:
    """Return the readings with this one first, in place of an earlier one of its layout."""
    if reading is None:
        return list(kept)
    return [reading, *(other for other in kept if other.layout != reading.layout)][:_MOST_KEPT]
