"""What a file leaves unsettled goes into one refusal, whose advice has been tried on the sample."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from longtail.errors import InputError

Choice = Mapping[str, str]
"""These `input.` settings, written as on the command line, would settle a doubt together."""

_MOST_DOUBTS = 8
_MOST_CHOICES = 5


class Doubt(InputError):
    """A question about a file, with the choices that answer it. `otherwise` is advice that has no value."""

    def __init__(self, cause: str, choices: Sequence[Choice] = (), otherwise: str = "") -> None:
        self.cause, self.choices, self.otherwise = cause, choices[:_MOST_CHOICES], otherwise
        advice = [" and ".join(map(_written, choice.items())) for choice in self.choices]
        advice += filter(None, [otherwise])
        super().__init__(f"{cause}; set {', or '.join(advice)}" if advice else cause)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Doubt, (self.cause, self.choices, self.otherwise)


class Doubts(list[Doubt]):
    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.append(error if isinstance(error, Doubt) else Doubt(str(error)))

    def refuse(self) -> None:
        if self:
            raise InputError(". Also, ".join(dict.fromkeys(map(str, self))))


def refuse_with_tried_advice(doubts: Doubts, doubts_after: Callable[[Choice], Doubts | None]) -> None:
    """Refuse, advising only choices that work. `doubts_after` gives None for one that misreads the sample.

    The first choice that works is then taken, so that the doubts which it would bring up are listed too.
    """
    taken, listed = dict[str, str](), Doubts()
    while doubts and len(listed) < _MOST_DOUBTS:
        doubt = next((doubt for doubt in doubts if doubt.choices), None)
        if doubt is None:
            break
        trials = [(choice, doubts_after(taken | dict(choice))) for choice in doubt.choices]
        working = [
            (choice, left)
            for choice, left in trials
            if left is not None and doubt.cause not in (other.cause for other in left)
        ]
        if not working:
            untried = Doubt(doubt.cause, (), doubt.otherwise or f"input.{next(iter(doubt.choices[0]))}")
            doubts = Doubts(untried if other is doubt else other for other in doubts)
            continue
        listed.append(Doubt(doubt.cause, [choice for choice, _ in working], doubt.otherwise))
        taken, doubts = taken | dict(working[0][0]), working[0][1]
    Doubts([*listed, *doubts]).refuse()


def _written(setting: tuple[str, str]) -> str:
    name, value = setting
    is_users_text = name.endswith(("_column", "guests")) and value not in ("none", "NULL")
    is_bare = re.fullmatch(r"[\w,-]+", value) and not is_users_text
    return f"input.{name}={value if is_bare else repr(value)}"
