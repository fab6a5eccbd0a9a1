"""Seeded sources that change as real ones do, against an oracle that knows each event by its number.

After every delivery the history is the exact stream, or else the delivery is held and nothing has changed.
"""

import os
import random
from collections import Counter
from dataclasses import dataclass, replace

import pytest

from tests.history.nights import DAY, NEW_YEAR

NIGHTS, USERS = 6, 40
SEEDS = int(os.environ.get("LONGTAIL_STREAMS", "8"))


@dataclass(frozen=True)
class Event:
    user: str
    item: str
    time: int
    quantity: int
    recorded: int
    """The night on which the source got it."""


class Source:
    """A shop's database, and the job that exports it."""

    def __init__(self, name, draw):
        self.name, self.draw, self.events, self.count = name, draw, {}, 0
        self.window = draw.choice([1, 1, 3, NIGHTS])
        self.expires_by = draw.choice(["time", "record"])
        self.path = draw.choice(
            ["export.csv", f"{name}.csv", name + "/2024-01-0{}.csv", name + "-{}.parquet"]
        )
        self.step, self.zone = draw.choice([1, 1, 1000, DAY * 1000]), 0
        self.users = draw.choice(["u", name])

    def live_a_day(self, night):
        draw = self.draw
        for _ in range(draw.randint(120, 200)):
            days_off = draw.choices([0, -1, -2, 1], [96, 2, 1, 1])[0]
            time = (NEW_YEAR + (night - 1 + days_off) * DAY) * 1000 + draw.randrange(DAY * 1000)
            user, item = f"{self.users}{draw.randrange(USERS)}", f"i{draw.randrange(150)}"
            event = Event(user, item, time, draw.choice([1, 1, 2, 12]), night)
            for _ in range(draw.choice([1] * 20 + [2])):
                self.count += 1
                self.events[self.name, self.count] = event

    def exported(self, night):
        def is_kept(event):
            if self.expires_by == "record" or self.window in (1, NIGHTS) or event.recorded == night:
                return event.recorded > night - self.window
            return event.time >= (NEW_YEAR + (night - self.window) * DAY) * 1000

        return {number: event for number, event in self.events.items() if is_kept(event)}

    def change(self, night):
        """Change what was exported before and will be again. Return the numbers of the deleted events."""
        draw, again = self.draw, [n for n, event in self.exported(night).items() if event.recorded < night]
        change = draw.choice(["nothing", "amend", "delete", "precision", "zone"]) if again else "nothing"
        if change == "amend":
            for number in draw.sample(again, 10):
                self.events[number] = replace(self.events[number], quantity=draw.randint(20, 30))
        elif change == "precision":
            self.step = {1: 1000, 1000: draw.choice([1, 60_000])}.get(self.step, self.step)
        elif change == "zone" and self.step < DAY:
            self.zone += draw.choice([-3, 1, 2]) * 3_600_000
        elif change == "delete" and self.window == NIGHTS:
            user = self.events[draw.choice(again)].user
            deleted = [number for number, event in self.events.items() if event.user == user]
            self.events = {number: event for number, event in self.events.items() if event.user != user}
            return deleted
        return []

    def row(self, event):
        return event.user, event.item, (event.time + self.zone) // self.step * self.step, event.quantity


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_history_is_the_exact_stream_or_a_delivery_is_held(nights, seed):
    draw = random.Random(seed)
    sources, stream = [Source(name, draw) for name in ("north", "south", "web")[: draw.randint(1, 3)]], {}
    for night in range(1, NIGHTS + 1):
        for source in sources:
            source.live_a_day(night)
            deleted = source.change(night)
            rows = {number: source.row(event) for number, event in source.exported(night).items()}
            shuffled = draw.sample(list(rows.values()), len(rows))
            nights.deliver(source.path.format(night), shuffled, "user,item,timestamp,quantity")
            if not nights.held:
                stream = {number: row for number, row in stream.items() if number not in deleted} | rows
            found = Counter((r["user_id"], r["item_id"], r["timestamp"], r["value"]) for r in nights.rows())
            expected = Counter(stream.values())
            assert (found - expected, expected - found) == ({}, {}), (night, source.name)
            if nights.held:
                return
