"""A casting gives the columns of one file their roles.

Names propose columns. The best name gets the role, unless its data contradicts that and a rival's does not.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from longtail.readers.infer import names
from longtail.readers.infer.doubts import Choice, Doubt, Doubts
from longtail.readers.infer.shapes import Sample, counts_within, paired
from longtail.readers.settings import InputSettings

Test = Callable[[int], bool]
Roles = dict[str, int | None]
"""Each role has a column's position, or None if the settings say `none` or several columns fit."""


@dataclass
class Casting:
    header: Sequence[str]
    sample: Sample
    settings: InputSettings
    roles: Roles = field(default_factory=dict)
    ignored: Collection[int] = ()
    """An earlier file of this layout showed that these columns have no role."""
    doubts: Doubts = field(default_factory=Doubts)

    def free(self) -> list[int]:
        taken = {*self.roles.values(), *self.ignored}
        return [column for column, name in enumerate(self.header) if column not in taken and name != "-"]

    def is_named(self, column: int, *patterns: str) -> bool:
        return names.is_named(self.header[column], *patterns)

    def proposed(self, patterns: Sequence[str], fits: Test = lambda column: True) -> list[list[int]]:
        """Return the free columns that have such names and fit, in ranks: the best names come first."""
        left, ranks = [c for c in self.free() if self.is_named(c, *patterns) and fits(c)], []
        while rank := names.candidates(self.header, patterns, left):
            ranks.append(rank)
            left = [column for column in left if column not in rank]
        return ranks

    def named(self, patterns: Sequence[str], fits: Test = lambda column: True) -> list[int]:
        return [column for rank in self.proposed(patterns, fits) for column in rank]

    def best_named(self, patterns: Sequence[str], fits: Test = lambda column: True) -> list[int]:
        return next(iter(self.proposed(patterns, fits)), [])

    def give(self, role: str, columns: Sequence[int]) -> None:
        """Give a role that is still open to the one column, or ask which of several is meant."""
        if role in self.roles or not columns:
            return
        self.roles[role] = columns[0] if len(columns) == 1 else None
        if len(columns) > 1:
            both = " and ".join(map(self.label, columns[:5]))
            self.ask(f"the columns {both} could each be meant", role, columns)

    def ask(self, cause: str, role: str, columns: Sequence[int | None], otherwise: str = "") -> None:
        """Note a doubt that is settled by giving the role to one of these columns. None stands for none."""
        self.doubts.append(Doubt(cause, [self.choice(role, column) for column in columns], otherwise))

    def choice(self, role: str, column: int | None) -> Choice:
        return {f"{role}_column": "none" if column is None else self.header[column]}

    def label(self, column: int) -> str:
        return repr(self.header[column]) if self.header[column] else f"column {column + 1}"

    def describes(self, column: int, *roles: str) -> bool:
        """Return whether each user, item or order has one value of a column, and not all have the same."""
        owners = (self.roles.get(role) for role in roles)
        return self.sample.distinct(column) > 1 and any(self.sample.determines(o, column) for o in owners)

    def varies_by_event(self, column: int) -> bool:
        """Return whether one user has several values of a column, and so has one item."""
        return all(self.sample.varies_within(column, self.roles.get(role)) for role in ("user", "item"))

    def counts_lines(self, column: int) -> bool:
        """Return whether a column numbers the rows of each order, or else of each user and time."""
        basket = self.roles.get("order", self.roles.get("time"))
        baskets = paired(self.sample.codes(basket), self.sample.codes(self.roles.get("user")))
        return basket is not None and counts_within(self.sample.numbers(column), baskets)

    def holds_names(self, column: int) -> bool:
        """Return whether a column holds what people read, such as titles, and not ids."""
        is_called_so = self.is_named(column, r"(?!user)\w*(?:name|title)")
        return is_called_so or self.sample.share(column, r".*\w \w.*") > 0.5

    def may_hold_ids(self, column: int) -> bool:
        """Return whether a column that no name proposes is free of dates, amounts, links and sentences."""
        return (
            self.sample.distinct(column) > 1
            and not self.is_named(column, names.MEASURE, names.ROW_NUMBER, *names.LIKELY_TIME)
            and self.sample.share(column, r"\S*\d\S*|\S+@\S+") > 0.9
            and self.sample.share(column, r".?-?\d+[.,]\d*[1-9]\d*|\d+([-/.])\d+\1\d+.*|\d+:\d\d.*|\w+://.*")
            < 0.1
        )


def best(ranks: Sequence[list[int]], is_sound: Test) -> list[int]:
    """Return the sound columns of the first rank that has any, or else the first rank."""
    return next(filter(None, (list(filter(is_sound, rank)) for rank in ranks)), ranks[0])
