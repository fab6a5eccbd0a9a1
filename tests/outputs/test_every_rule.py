"""Lists with settings drawn at random, checked row by row against the shop's own files, in every store."""

import json
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from pyarrow import csv

from longtail.lake.runs import Lake
from longtail.outputs.output import outputs_of
from tests.outputs.example_shop import night, open_shop
from tests.outputs.test_shaping import latest_times
from tests.pipeline.conftest import postgres, postgres_url, redis, redis_url, stores  # noqa: F401
from tests.pipeline.shop import write_csv

EVENTS = ("view", "cart", "purchase")
ON_ITEMS = {
    "true": lambda item: True,
    "item.on_sale": lambda item: item["on_sale"],
    "item.price < 12": lambda item: item["price"] < 12,
    "item.category IN ('Kitchen', 'Garden')": lambda item: item["category"] in ("Kitchen", "Garden"),
    "item.recent_users > 5": lambda item: item["users"] > 5,
}
ON_USERS = {
    "true": lambda item, user: True,
    "coalesce(item.country, user.country) = user.country": lambda item, user: (
        item["country"] in (None, user["country"])
    ),
    "(user.newsletter OR item.price > 10)": lambda item, user: user["newsletter"] or item["price"] > 10,
    "user.days_since_event >= 1": lambda item, user: user["away"] >= 1,
}
BY_USER = ("for_user", "buy_again")
BOOSTS = ("item.price", "CASE WHEN item.design = 'Rose' THEN 1000 END", "item.price - 10")
KINDS = ("trending", "buy_again", *["for_user"] * 9, "audience", "bought_together", "similar", "similar")


def drawn_lists(random, item_ids):
    """Return each list's settings by name, with the two parts of its `where`."""

    def some(choices, chance=0.5):
        return [choice for choice in choices if random.random() < chance]

    lists = {}
    for kind in KINDS:
        by_user = kind in BY_USER
        has_users = by_user or kind == "audience"
        parts = random.choice(list(ON_ITEMS)), random.choice(list(ON_USERS)) if has_users else "true"
        fitting = [name for name, (other, _) in lists.items() if other["kind"] == "trending"]
        fitting += [
            name
            for name, (other, _) in lists.items()
            if other["kind"] in (BY_USER if by_user else KINDS[-3:])
        ]
        options = {}
        if kind != "audience":
            options |= {
                "boost": str(random.choice(BOOSTS)),
                "distinct_from": some(fitting + ["recommendations"] * by_user),
            }
            options["max_per"] = {
                column: int(random.integers(1, 3)) for column in some(("category", "design"), 0.7)
            }
        if has_users and kind != "buy_again":
            options |= {"exclude": some(EVENTS), "exclude_days": 6, "model": "popular"}
        if by_user:
            options |= {"pin": some(item_ids, 0.04)}
        if kind == "for_user":
            options |= {"control_share": 0.3}
        settings = {key: options[key] for key in some(options, 0.6)}
        if kind == "for_user" and random.random() < 0.3:
            settings |= {"only": some(EVENTS) or ["cart"], "only_days": int(random.integers(3, 20))}
        lists[f"l{len(lists)}"] = {"kind": kind, "n": 4, "where": " AND ".join(parts), **settings}, parts
    return lists


def as_toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {as_toml(inner)}" for key, inner in value.items()) + " }"
    return json.dumps(value)


@pytest.mark.parametrize(("seed", "model"), [(0, "ials"), (1, "blend"), (2, "item_knn")])
def test_no_row_in_any_store_breaks_its_rule(shop, stores, seed, model):  # noqa: F811
    random = np.random.default_rng(seed)
    items, users, events = open_shop("", seed=seed)
    lists = drawn_lists(random, list(items))
    rules = {"available_column": "stock", "blocked": "blocked.txt", "exclusions": "excluded.csv"}
    rules |= {"category_column": "category", "max_per_category": 3}
    conf = {"rules": rules, "lists": {name: settings for name, (settings, _) in lists.items()}}
    Path("lists.toml").write_text("\n".join(f"{key} = {as_toml(table)}" for key, table in conf.items()))
    blocked, unlisted = set(random.choice(list(items), 15)), set(random.choice(list(items), 5))
    excluded = {(user, item) for user in users for item in random.choice(list(items), 20)}
    Path("blocked.txt").write_text("\n".join(blocked))
    write_csv("excluded.csv", excluded, "user,item")
    csv.write_csv(
        (table := csv.read_csv("items.csv")).filter([i not in unlisted for i in items]), "items.csv"
    )
    assert len(table) == len(items)
    night(shop, flags=f"--conf stores.toml --set engine.blocks={1 + seed} --set serve.model={model}")

    ages = cache(lambda *names: latest_times(events, *names))
    for user_id, user in users.items():
        user["away"] = min(ages(*EVENTS)[user_id].values(), default=-1)
    for item_id, item in items.items():
        item["users"] = sum(item_id in own for own in ages(*EVENTS).values())
    outputs, held = {output.name: output for output in outputs_of(Lake.at("lake").live())}, {}
    for name, output in outputs.items():
        held[name] = defaultdict(list)
        for row in shop.lake.rows(output.path):
            held[name][tuple(row[column] for column in output.key)].append(row)
            assert not set(row.get("because", ())) & (blocked | unlisted)

    def shown(name, key):
        """What a list holds for a user or an item. An unknown user has no key."""
        if not key and outputs[name].key:
            name = next((other for other, output in outputs.items() if output.stands_in_for == name), None)
            if not name:
                return []
        return [row[outputs[name].entry] for row in held[name].get(key if outputs[name].key else (), ())]

    def may_serve(name, item_id, user_id):
        (settings, (on_item, on_user)), item = lists[name], items[item_id]
        if item_id in blocked | unlisted or not (item["stock"] and ON_ITEMS[on_item](item)):
            return False
        if settings["kind"] == "buy_again":
            settings = settings | {"only": ["purchase"], "only_days": 99}
        if user_id is None:
            return "only" not in settings
        ruling = settings.get(
            "exclude", EVENTS if "exclude_days" in settings or "only" not in settings else ()
        )
        return (
            ON_USERS[on_user](item, users[user_id])
            and (user_id, item_id) not in excluded
            and ages(*ruling)[user_id].get(item_id, 999) >= settings.get("exclude_days", 99)
            and (
                "only" not in settings
                or ages(*settings["only"])[user_id].get(item_id, 99) < settings["only_days"]
            )
        )

    def fits_caps(name, listed, owner=()):
        def most(column, some):
            return max(Counter(items[item][column] for item in some).values(), default=0)

        caps, owner = lists[name][0].get("max_per", {}), set(owner) - unlisted
        return most("category", listed) <= 3 and all(
            most(c, [*listed, *owner]) <= cap for c, cap in caps.items()
        )

    for name, (settings, _) in lists.items():
        by_user, pins = settings["kind"] in BY_USER, settings.get("pin", [])
        for key in [(), *((user,) for user in users)] if by_user else list(held[name]):
            listed, user = shown(name, key), key[0] if by_user and key else None
            assert len(set(listed)) == len(listed) <= 4
            if settings["kind"] == "audience":
                assert all(may_serve(name, key[0], user) for user in listed)
                continue
            taken = {item for other in settings.get("distinct_from", ()) for item in shown(other, key)}
            is_open = {item for item in items if item not in taken and may_serve(name, item, user)}
            assert set(listed) <= is_open and fits_caps(name, listed, () if by_user else key), (name, key)
            if user:
                left_out = [item for item in is_open - set(listed) if fits_caps(name, [*listed, item])]
                assert len(listed) == 4 or not left_out, "a list is full while anything fits"
                first_pin = next((item for item in pins if item in is_open), None)
                assert first_pin is None or listed[0] == first_pin
                assert all(
                    row["source"] != "pin" or row["item_id"] in pins for row in held[name].get(key, ())
                )
    assert sum(bool(held[name]) for name in lists) >= len(lists) - 2

    for reader in stores:
        if hasattr(reader, "rows"):
            reader.rows = cache(reader.rows)
        for name, output in outputs.items():
            if name.startswith("l"):
                owners = users if output.key == ("user_id",) else items
                for key in [(owner,) for owner in owners] if output.key else [()]:
                    assert [row[0] for row in reader.named(output, *key)] == shown(name, key), (name, key)
