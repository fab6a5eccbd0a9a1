"""These functions decide whether the values are ratings or counts, and find the scale and its codes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from longtail.errors import InputError
from longtail.feedback import Feedback
from longtail.readers.infer.values import Meaning
from longtail.readers.settings import InputSettings
from longtail.readers.tally import Tally

_TOPS = (5, 10, 20, 100)
_SHORT_TOPS = (2, 3, 4, 6, 7)
_RARE = 0.005
_ENOUGH = 200
_NINES = {9: 5, 98: 20, 99: 20, 999: 100, 9999: 100}
"""Each usual code for no rating is listed with the highest scale that it is far from."""


@dataclass(frozen=True)
class Evidence:
    name: str
    meaning: Meaning
    tallies: Sequence[Tally]


def find_codes(values: np.ndarray, counts: np.ndarray) -> tuple[float, ...]:
    """Return the frequent values, such as -1 and 99, that lie outside the scale of the sorted `values`."""
    frequent, codes = (counts >= 3) & (counts > _RARE * counts.sum()), []
    for code, top in _NINES.items():
        rest = ~np.isin(np.abs(values), [n for n in _NINES if n >= min(code, 98)])
        if counts[rest & (np.abs(values) > top)].sum() <= _RARE * counts.sum() and (
            rest.sum() > 2 + (code == 9)
        ):
            codes += values[frequent & (np.abs(values) == code)].tolist()
    rest = values[~np.isin(values, codes)]
    if (
        (rest > 0).sum() > 2
        and (rest < 0).sum() <= 2
        and values[frequent & (values < 0) & (values > -9)].tolist() == [-1]
    ):
        codes.append(-1.0)
    return tuple(sorted(codes))


class _Values:
    """This is the histogram of some files' values, without the `codes`."""

    def __init__(self, files: Sequence[Evidence], codes: Sequence[float] = ()) -> None:
        self.tallies = [part for file in files for part in file.tallies]
        total = Counter[float]()
        for part in self.tallies:
            # Large values are rounded in a tally, but its ends are exact.
            ends = {max(part.values): part.high, min(part.values): part.low} if part.values else {}
            total.update({ends.get(value, value): count for value, count in part.values.items()})
        pairs = sorted(pair for pair in total.items() if pair[0] not in codes) or [(1.0, 1)]
        self.values, self.counts = (np.array(column) for column in zip(*pairs, strict=True))
        self.rows, self.low, self.high = int(self.counts.sum()), float(pairs[0][0]), float(pairs[-1][0])

    def share(self, chosen: np.ndarray) -> float:
        return float(self.counts[chosen].sum() / self.rows)

    def top(self) -> int | None:
        """Return the lowest usual top of a scale that leaves only outliers outside."""
        size = np.abs(self.values)
        for top in _TOPS:
            near, far = (size > top) & (size <= 2 * top), size > 2 * top
            # A few codes such as 99, with nothing between them and the scale, may be common in a small file.
            codes = far.sum() <= min(3, (~far).sum()) and self.share(far) <= 0.25
            codes |= self.share(far) <= 0.05 and not self.skewed(top)
            lone = self.rows >= _ENOUGH / 4 and self.counts[near].sum() == 1
            if (lone or self.share(near) <= _RARE) and (codes or self.share(far) <= _RARE):
                return top
        return None

    def skewed(self, top: float = np.inf) -> bool:
        """Counts crowd at the low end and trail off. Values past `top` have no say."""
        running = (self.counts * (self.values <= top)).cumsum()
        median, upper = self.values[np.searchsorted(running, np.array([0.5, 0.99]) * running[-1])]
        return bool(self.low >= 0 and upper > 1 and (median <= 1 or median <= upper / 6))


def decide_feedback(files: Sequence[Evidence], settings: InputSettings) -> Feedback:
    files = [file for file in files if any(part.rows for part in file.tallies)]
    every = _Values(files)
    codes = (
        *(settings.unrated or find_codes(every.values, every.counts)),
        *[0.0] * bool(settings.zero_unrated),
    )
    seen = _Values(files, codes)
    if (settings.feedback or ("explicit" if settings.scale else _kind(files, seen))) == "implicit":
        least = min((part.least_positive for part in seen.tallies if part.least_positive), default=1.0)
        return Feedback("implicit", least, max(every.high, least))
    for file in files:
        if file.meaning == "presence":
            raise InputError(
                f"{file.name}: has no ratings column; set input.value_column or input.feedback=implicit"
            )
    if settings.scale:
        low, high = settings.scale
        codes = (*codes, *[0.0] * (seen.share(seen.values == 0) > 0.05 and settings.zero_unrated is None))
        return Feedback(
            "explicit", low, high, tuple(c for c in codes if c in settings.unrated or not low <= c <= high)
        )
    if all(file.meaning == "likes" for file in files):
        return Feedback("explicit", 0.0, 1.0)
    if settings.zero_unrated is None and _zero_is_a_code(files[0].name, seen):
        seen = _Values(files, codes := (*codes, 0.0))
    _refuse_far_value(files[0].name, seen)
    low, high = _scale(seen)
    for file in files if len(files) > 1 else ():
        own = _Values([file], codes)
        shorter = own.rows >= _ENOUGH / 2 and len(own.values) > 2 and _scale(own)[1] <= high / 2
        if shorter or (file.meaning == "likes" and high > 1):
            raise InputError(
                f"{file.name}: its ratings end at {_scale(own)[1]:g}, but others reach {high:g}; "
                "convert them to one scale, or state it in input.scale"
            )
    return Feedback("explicit", low, high, codes)


def _zero_is_a_code(name: str, seen: _Values) -> bool:
    """People give the lowest ratings least often, so a crowd of zeros below them may be no rating at all."""
    zeros, lowest = (
        seen.share(seen.values == 0),
        seen.share((seen.values > 0) & (seen.values <= seen.high / 5)),
    )
    if (
        seen.low < 0
        or seen.high < 5
        or len(seen.values) < 4
        or zeros * seen.rows < 10
        or zeros < max(3 * lowest, 0.1)
    ):
        return False
    if zeros < 1 / 3:
        raise InputError(
            f"{name}: {zeros:.0%} of the ratings are 0; set input.zero_unrated=true if 0 means not rated, "
            "or false if it is the worst rating"
        )
    return True


def _refuse_far_value(name: str, seen: _Values) -> None:
    frequent = seen.values[(seen.counts >= 3) & (seen.counts > 0.02 * seen.rows)]
    for value in frequent if len(seen.values) > 4 else ():
        others = seen.values != value
        if seen.share(others & (np.abs(seen.values) > 0.6 * abs(value))) <= _RARE / 10:
            raise InputError(
                f"{name}: the frequent value {value:g} is far from the other ratings; "
                f"set input.unrated={value:g} if it means not rated, or else input.scale"
            )


def _kind(files: Sequence[Evidence], seen: _Values) -> str:
    counted = [file for file in files if file.meaning in ("counts", "events", "presence")]
    rated = [
        file
        for file in files
        if file.meaning == "ratings"
        or (file.meaning == "likes" and (not counted or _Values([file]).low == 0))
    ]
    if counted and rated:
        other = "no values" if counted[-1].meaning == "presence" else counted[-1].meaning
        raise InputError(
            f"{counted[-1].name}: has {other}, but {rated[-1].name} has {rated[-1].meaning}; "
            "set input.value_column, or input.feedback=implicit to count them all as interactions"
        )
    if counted:
        return "implicit"
    top, enough = seen.top(), seen.rows >= _ENOUGH / 4
    if top is None:
        if seen.low >= 0 and (seen.skewed() or seen.high > 1000):
            return "implicit"
    elif seen.high > 1000 and set(f"{seen.high:.0f}") != {"9"}:
        # Such a value is no code like 9999: it is a play count, or a field that slipped.
        if seen.skewed(top) and (not rated or (seen.values > top).sum() > 3):
            return "implicit"
        if rated and enough and not seen.skewed(top):
            return "explicit"
    elif rated or (
        seen.high == top <= 10 and seen.counts[-1] >= max(3, 0.02 * seen.rows, 0.4 * seen.counts[-2:][0])
    ):
        # Counts thin out. Values that pile up at 5 or 10, and never pass it, are on a scale.
        return "explicit"
    elif seen.low == seen.high == 1 or (enough and seen.skewed(top) and seen.share(seen.values > 1) > _RARE):
        return "implicit"
    elif (top <= 10 and seen.high <= 100) or seen.low < 0 or (enough and not seen.skewed(top)):
        return "explicit"
    raise InputError(
        f"{files[0].name}: values from {seen.low:g} to {seen.high:g} may be ratings or counts; "
        "set input.feedback=explicit or implicit"
    )


def _scale(seen: _Values) -> tuple[float, float]:
    top = seen.top()
    if top is None or seen.low == seen.high:
        return seen.low, seen.high
    inside = np.abs(seen.values) <= top
    values, reach = seen.values[inside], float(np.ceil(np.abs(seen.values[inside]).max()))
    high = float(top)
    if reach <= 1 or (seen.rows >= _ENOUGH and reach in _SHORT_TOPS and len(values) >= reach):
        high = max(reach, 1.0)
    negative = inside & (seen.values < 0)
    # A lone -1 beside ratings up to 5 or 10 is a code for "not rated".
    if seen.share(negative) > _RARE and (negative.sum() > 1 or -values[0] >= values[-1] / 2):
        return -high, high
    if high == 1 or high > 10:
        return 0.0, high
    for low, above in ((0.0, 0.5), (0.5, 1.0)):
        share = seen.share((seen.values >= low) & (seen.values < above))
        if share > min(_RARE, seen.share((seen.values >= above) & (seen.values <= above + 0.5)) / 10):
            return low, high
    return 1.0, high
