"""A shop that changes every night, with faults and commands mixed in. Each seed is another month of its life.

Set LONGTAIL_SHOP_SEEDS to try more seeds than the one that always runs.
"""

import json
import os
from collections import defaultdict
from datetime import date, timedelta
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest

from tests.pipeline.shop import DAY, NEW_YEAR, read_rows, write_csv
from tests.stores.readers import FilesReader

CONF = """
train.models = ["ials"]
models.ials.rank = 4
rules = { blocked = "blocked.txt", available_column = "in_stock" }
lists.sale = { where = "item.on_sale", n = 3 }
lists.alike = { kind = "similar", n = 3 }
stores.export = { kind = "files", path = "export" }
"""
FLAGS = "daily --items items.csv --conf shop.toml"
TABLES = ("recommendations", "unknown_user", "similar_items", "lists/sale", "lists/alike")
TASTES = 4


class World:
    """The shop itself, and what a sound recommender must know of it."""

    def __init__(self, shop, seed):
        self.shop, self.random = shop, np.random.default_rng(seed)
        self.items, self.users = [f"i{n}" for n in range(80)], [f"u{n}" for n in range(150)]
        self.sold_out, self.blocked, self.on_sale = set(), {"i70", "i71", "i72"}, set(self.items[::3])
        self.night, self.forgotten = 0, set()
        self.sound = {}
        """The pairs of each file that counts."""
        self.forbidden, self.sale = set(), set()
        """What the last sound files said."""
        self.held = set()
        Path("shop.toml").write_text(CONF)

    @property
    def day(self):
        return date(2024, 1, 1) + timedelta(self.night)

    def some(self, population, count):
        return self.random.choice(sorted(population), min(count, len(population)), False).tolist()

    def events(self, users, each=3):
        rows, numbers = [], np.arange(len(self.items))
        for user in users:
            weights = np.where(numbers % TASTES == int(user[1:]) % TASTES, 12, 1) / (numbers % 80 + 8)
            for item in self.random.choice(numbers, each, False, weights / weights.sum()):
                rows.append((user, self.items[item], NEW_YEAR + self.night * DAY + self.random.integers(DAY)))
        return rows

    def write_events(self, rows, suffix="", is_sound=True):
        name = f"{self.day}{suffix}.csv"
        write_csv(f"daily/{name}", rows, "user,item,timestamp")
        if is_sound:
            self.sound[name] = {row[:2] for row in rows if row[0]}
        else:
            self.held.add(name)

    def write_rules(self):
        rows = [(item, item not in self.sold_out, item in self.on_sale) for item in self.items]
        write_csv("items.csv", rows, "item,in_stock,on_sale")
        Path("blocked.txt").write_text("\n".join(sorted(self.blocked)))

    def served(self):
        return {row["item_id"] for row in self.shop.lake.rows("recommendations")}

    def move_stock(self):
        """The items that sell out or are blocked are being served, so that a stale list would show."""
        served = self.served() if self.night else self.items
        self.sold_out = {*self.some(self.sold_out, 2), *self.some(served, 2)}
        self.blocked = {*self.some(self.blocked, 4), *self.some(served, 1)}
        self.write_rules()

    def run(self, flags="", code=0):
        return self.shop(f"run {FLAGS} --date {self.day} {flags}", code)

    def run_again(self, arguments):
        """Another run on the date of a held file repeats its alert."""
        return self.shop(f"run {arguments}", 3 if any(str(self.day) in name for name in self.held) else 0)

    def check_what_is_served(self):
        lake, store = self.shop.lake, FilesReader(self.shop.folder / "export", "csv")
        for table in TABLES:
            rows = lake.rows(table)
            entries = {row.get("neighbor_id") or row["item_id"] for row in rows}
            assert entries and not entries & self.forbidden, table
            assert not {row.get("user_id") for row in rows} & self.forgotten, table
        assert {row["item_id"] for row in lake.rows("lists/sale")} <= self.sale
        assert json.loads(Path("export/current.json").read_text())["run"] == lake.live.name
        lists = lake.lists()
        for user in self.some(lists, 2):
            assert [row[0] for row in store.user(user)] == lists[user]

    def check_history(self):
        pairs = {(row["user_id"], row["item_id"]) for row in read_rows(self.shop.lake.path / "ratings")}
        assert pairs == {
            pair for file in self.sound.values() for pair in file if pair[0] not in self.forgotten
        }
        states = defaultdict(str)
        for line in self.shop("history").out.splitlines():
            states.update({name: line.split()[1] for name in self.held if f"/{name}" in line})
        assert [states[name] for name in self.held] == ["held"] * len(self.held)


def quiet_day(world):
    return world.events(world.some(world.users, 100))


def launch(world):
    world.items.append(f"i{len(world.items)}")
    rows = quiet_day(world)
    return rows + [(user, world.items[-1], time) for user, _, time in rows[::6]]


def campaign(world):
    newcomers = [f"u{n}" for n in range(len(world.users), len(world.users) + 200)]
    world.users += newcomers
    return quiet_day(world) + world.events(newcomers, 2)


def off_season(world):
    return world.events(world.some(world.users, 15))


def new_sale(world):
    world.on_sale = set(world.some(set(world.items) - world.on_sale, 25))
    return quiet_day(world)


def unblocking(world):
    world.blocked = set(world.some(world.blocked, 1))
    return quiet_day(world)


def guests_alone(world):
    world.write_events([("", *row[1:]) for row in quiet_day(world)], "-guests")
    return quiet_day(world)


CHANGES = (quiet_day, launch, campaign, off_season, new_sale, unblocking, guests_alone)


def nothing(world):
    pass


def repeated_rows(world):
    world.write_events(quiet_day(world) * 10, "-again", is_sound=False)
    return "again.csv"


def swapped_columns(world):
    world.write_events([(item, user, time) for user, item, time in quiet_day(world)], "-app", is_sound=False)
    return "app.csv"


def cut_items_file(world):
    Path("items.csv").write_text("".join(Path("items.csv").read_text().splitlines(True)[:9]))
    return "items.csv"


def missing_items_file(world):
    Path("items.csv").unlink()
    return "items.csv"


def emptied_block_list(world):
    Path("blocked.txt").write_text("")
    return "blocked.txt"


def forgotten_conf(world):
    live = world.shop.lake.live
    assert "--conf" in world.shop(f"run daily --items items.csv --date {world.day}", 2).err
    assert world.shop.lake.live == live


def damaged_run(world):
    (file,) = world.some([str(file) for file in world.shop.lake.live.rglob("*") if file.is_file()], 1)
    print("emptied", file)
    Path(file).write_text("")


def lost_files(world):
    for name in ("lake.json", "forgotten.arrow"):
        Path("lake", name).unlink(missing_ok=True)


FAULTS = (
    nothing,
    repeated_rows,
    swapped_columns,
    cut_items_file,
    missing_items_file,
    emptied_block_list,
    forgotten_conf,
    damaged_run,
    lost_files,
)
"""Each returns what the alert must name, if the night must raise one."""


def restock(world):
    world.move_stock()
    world.forbidden, world.sale = world.sold_out | world.blocked, set(world.on_sale)


def roll_back(world):
    """The files of the run that is left are held, and are then accepted again."""
    if len(world.shop.lake.runs) > 2 and world.shop.lake.json("manifest.json")["gate"]["compared_with"]:
        left = world.shop.lake.live
        restock(world)
        world.shop("rollback")
        assert world.shop.lake.live != left
        for line in world.shop("history").out.splitlines():
            if "rolled back" in line:
                world.shop(f"history accept {line.split()[0]}")


def rules_alone(world):
    restock(world)
    world.run_again("")


def forget_a_user(world):
    (user,) = world.some(world.shop.lake.lists(), 1)
    world.forgotten.add(user)
    world.shop(f"forget {user}")


def preview(world):
    live = world.shop.lake.live
    write_csv("trial.csv", world.events([f"t{n}" for n in range(20)]), "user,item,timestamp")
    world.write_rules()
    world.run_again(f"trial.csv --items items.csv --conf shop.toml --date {world.day} --preview")
    assert world.shop.lake.live == live


def preview_and_promote(world):
    world.write_rules()
    name = world.run_again("--set serve.n=7 --preview").out.split()[1]
    restock(world)
    world.shop(f"promote {name}")
    assert world.shop.lake.live.name == name and max(map(len, world.shop.lake.lists().values())) == 7


def force_a_night(world):
    """It finds nothing to override, and leaves alone what earlier nights held."""
    world.night += 1
    restock(world)
    world.run("--force")


COMMANDS = (nothing, roll_back, rules_alone, forget_a_user, preview, preview_and_promote, force_a_night)


@pytest.mark.parametrize("seed", range(int(os.environ.get("LONGTAIL_SHOP_SEEDS", "1"))))
def test_every_night_goes_live_and_serves_nothing_forbidden(shop, seed):
    world = World(shop, seed)
    changes, faults, commands = (cycle(world.random.permutation(k)) for k in (CHANGES, FAULTS, COMMANDS))
    for number in range(3 + len(FAULTS)):
        change, fault, command = (
            (quiet_day, nothing, nothing) if number < 3 else map(next, (changes, faults, commands))
        )
        print(world.day, change.__name__, fault.__name__, command.__name__)
        world.write_events(change(world) if number else world.events(world.users, 8))
        last_stock, last_blocks = world.sold_out, world.forbidden & world.blocked
        world.move_stock()
        cause = fault(world)

        printed = world.run(code=3 if cause else 0)
        assert shop.lake.live.name.startswith(str(world.day))
        assert not cause or cause in printed.err.splitlines()[-1]
        if cause != "items.csv":
            last_stock, world.sale = world.sold_out, set(world.on_sale)
        world.forbidden = last_stock | (last_blocks if cause == "blocked.txt" else world.blocked)
        world.check_what_is_served()
        world.check_history()

        command(world)
        world.check_what_is_served()
        world.night += 1
