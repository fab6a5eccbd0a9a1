"""Why an item is on a user's list, or is not."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from longtail.dataset.ratings import EXCLUDED, SEEN
from longtail.dataset.users import Users
from longtail.errors import InputError
from longtail.kernels.sparse import Rows, union
from longtail.outputs.choice import Choice
from longtail.outputs.for_user import UserLists
from longtail.outputs.kinds.by_user import UserListKind
from longtail.outputs.kinds.context import ListContext
from longtail.outputs.lookup import Lookup, Row
from longtail.outputs.rerankers.new_items import UnratedItems
from longtail.outputs.rules import item_obstacles
from longtail.outputs.user_lists import ListMaker, Shape

_DEEPEST_RANK = 1000
_SOURCES = {
    "pin": "{setting}pin puts it first.",
    "new": "It is a new item, and has one of the places that serve.new_items keeps for those.",
    "popular": "It is popular lately, and the model had too few items for this user.",
    "control": "The user is in the control group, which {setting}control_model serves.",
}


@dataclass(frozen=True)
class Explanation:
    """The stored rows say whether the item is listed. The run's rules and models say why."""

    context: ListContext
    named: UserListKind
    user_id: str
    item: int

    def lines(self) -> list[str]:
        """Return the verdict, and then a sentence for each cause."""
        item_id, name = self._lookup.item_id(self.item), self.named.name
        title = self._lookup.title(item_id)
        subject = item_id if title == item_id else f"{item_id} ({title})"
        whose = f"user {self.user_id}" if self._is_known else f"unknown users, such as {self.user_id}"
        row = next((row for row in self._rows if row["item_id"] == item_id), None)
        if kept_from := self.context.run.decision.kept_lists.get(name):
            causes = [f"The list failed, and keeps the rows of run {kept_from}."]
        elif row:
            causes = list(self._what_put_it_there(row))
        else:
            causes = list(self._rules_against()) or self._why_cut()
        place = f"number {row['rank']} of" if row else "not in"
        return [f"{subject} is {place} {name} for {whose}.", *causes]

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.context.run)

    @cached_property
    def _user(self) -> Users:
        return self._lookup.user(self.user_id)

    @property
    def _is_known(self) -> bool:
        return bool(self._user.places[0] >= 0)

    @cached_property
    def _lists(self) -> UserLists:
        lists = (self.named.user_lists if self._is_known else self.named.for_unknown_user)(self.context)
        if lists is None:
            raise InputError(f"{self.named.name} has no rows for an unknown user, such as {self.user_id!r}")
        return lists

    @cached_property
    def _group(self) -> tuple[ListMaker, Shape]:
        return next(self._lists.groups(self._lists.segments(self._user)))[1:]

    @cached_property
    def _rows(self) -> list[Row]:
        return self._lookup.shown_to(self.user_id, self._lists.output)

    @property
    def _setting(self) -> str:
        return f"lists.{self.named.name}."

    def _items_in(self, rows: list[Row]) -> np.ndarray:
        return np.array([self._lookup.item_number(row["item_id"]) for row in rows], np.int32)

    def _holds(self, rows: Rows) -> bool:
        return self.item in rows.indices

    def _what_put_it_there(self, row: Row) -> Iterator[str]:
        if row["source"] == "popular" and self._group[0].is_fallback:
            yield "It is popular lately."
        elif row["source"] == "new" and UnratedItems.are_needed(self._choice)[0]:
            yield "It has no events yet, but resembles the user's likes, and few other items are left."
        elif row["source"] in _SOURCES:
            yield _SOURCES[row["source"]].format(setting=self._setting)
        else:
            yield self._rank_by_model()
        if row["source"] != "pin":
            yield from self._boost()
        if row.get("because"):
            yield f"Because of: {'; '.join(map(self._lookup.title, row['because']))}"

    def _rules_against(self) -> Iterator[str]:
        lists, user, ratings = self._lists, self._user, self.context.ratings
        yield from item_obstacles(ratings, self.context.config.rules, self.item)
        if lists.scope and not (allowed := lists.scope.allowed(lists.scope.segments(user)[0]))[self.item]:
            who = "It does not meet" if allowed.any() else "For this user, no item meets"
            yield f"{who} {self._setting}where: {' '.join(str(self.named.settings.where).split())}"
        yield from self._own_events_against()
        if lists.only and not self._holds(lists.only(user)):
            yield self.named.why_not_among()
        for other, shown in self._shown_elsewhere.items():
            if self._holds(shown):
                yield f"It is in {other}, which {self._setting}distinct_from names."
        if lists.rotation and self._holds(lists.rotation.rested(user)):
            yield f"It is resting, as the user ignored it for the nights of {self._setting}rotate_after."

    def _own_events_against(self) -> Iterator[str]:
        lists, user = self._lists, self._user

        def is_in_layer(name: str) -> bool:
            layer = user.ratings.layer(name)
            return layer.folder.exists() and self._holds(user.rows_in(layer))

        if is_in_layer(EXCLUDED):
            yield "The file of rules.exclusions has this user and item."
        if is_in_layer(SEEN) or self._holds(user.rows.where(user.strengths == 0)):
            yield "The user disliked it, sent it back, or saw it without rating it."
        elif lists.exclude and self._holds(lists.exclude.items(user, lists.now)):
            setting = "exclude_days" if lists.exclude.names is None else "exclude"
            yield f"The user has an event on it that {self._setting}{setting} covers."
        elif not (lists.exclude or self.context.config.rules.repeats) and self._holds(user.rows):
            yield "The user has it already, and rules.repeats is off."

    @cached_property
    def _shown_elsewhere(self) -> dict[str, Rows]:
        def shown(name: str) -> Rows:
            items = self._items_in(self._lookup.shown_to(self.user_id, self.context.output(name)))[None]
            return Rows.from_lists(items, np.ones(items.shape))

        return {name: shown(name) for name in self.named.distinct_from}

    def _why_cut(self) -> list[str]:
        """No rule is against the item, so a cap or the list's length kept it out."""
        listed, lines = self._items_in(self._rows), [self._rank_by_model(), *self._boost()]
        for cap in self._lists.caps.parts:
            held = cap.labels.take(listed).indices
            for label in cap.labels.take(np.array([self.item])).indices.tolist():
                if np.count_nonzero(held == label) >= cap.limit:
                    name = cap.names[label].as_py()
                    lines.append(
                        f"The list already has the {cap.limit} of {name!r} that {cap.setting} allows."
                    )
        n, sources = self._lists.maker.serve.n, [row["source"] for row in self._rows]
        taken = [
            f"{sources.count(s)} went to {what}"
            for s, what in (("pin", "pins"), ("new", "new items"))
            if s in sources
        ]
        if len(listed) == n:
            lines.append(
                f"The list has {n} places" + (f", of which {' and '.join(taken)}." if taken else ".")
            )
        if self._lists.maker.serve.long_tail:
            lines.append("serve.long_tail gives some of the last places to items that few lists hold.")
        return lines

    @cached_property
    def _choice(self) -> Choice:
        """Return what the list was chosen from, in an order without its boost."""
        lists, user, (maker, shape) = self._lists, self._user, self._group
        resting = [lists.rotation.rested(user)] if lists.rotation else []
        banned = union(
            user.ratings.item_count, lists.ruled_out(user), *self._shown_elsewhere.values(), *resting
        )
        return maker.choice(user, banned, replace(shape, boosts=None), lists.only and lists.only(user))

    def _rank_by_model(self) -> str:
        maker, choice = self._group[0], self._choice
        among = "among the items that this list may hold"
        # The blend ranks more candidates when it is asked for more, so the usual depth goes first.
        for depth in (maker.depth, _DEEPEST_RANK):
            ranked = maker.best(choice, depth).items[0]
            if self.item in ranked:
                return f"{maker.model.name} ranks it {int(np.argmax(ranked == self.item)) + 1} {among}."
        if ranked[-1] >= 0:
            return f"{maker.model.name} does not rank it in its first {_DEEPEST_RANK:,}."
        popular = choice.fill[choice.permits(choice.fill[None])[0]]
        by_popularity = f"By recent popularity it ranks {int(np.argmax(popular == self.item)) + 1:,} {among}."
        return (
            by_popularity if maker.is_fallback else f"{maker.model.name} has no score for it. {by_popularity}"
        )

    def _boost(self) -> Iterator[str]:
        if (boosts := self._group[1].boosts) is None:
            return
        others = boosts[self._items_in(self._rows)]
        span = (
            " to ".join(dict.fromkeys(f"{f:.3g}" for f in (others.min(), others.max())))
            if len(others)
            else ""
        )
        listed = f", and those of the listed items by {span}" * bool(span)
        yield f"{self._setting}boost multiplies its odds by {boosts[self.item]:.3g}{listed}."
