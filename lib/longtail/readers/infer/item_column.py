"""Which columns hold the item and its title."""

from functools import cache

from longtail.readers.infer import names
from longtail.readers.infer.casting import Casting, best
from longtail.readers.infer.shapes import ENOUGH_ROWS, HANDFUL, Codes, agreement, distinct, recurrence
from longtail.readers.infer.times import looks_like_times
from longtail.readers.infer.values import are_events

FEW, COUNTER, EMPTY = "has only a handful of values", "counts the lines of each order", "is empty"
_STARS = r"[0-5]([.,][05])?|10|[6-9]"
_PLAINLY_RECURS = 0.15


def choose_item(cast: Casting) -> None:
    if "item" in cast.roles:
        return

    def may_be_items(column: int) -> bool:
        """An id of an unknown kind is the item only if it cannot be the user."""
        is_constant = cast.sample.rows >= ENOUGH_ROWS and cast.sample.distinct(column) == 1
        return "user" in cast.roles and not is_constant and not cast.is_named(column, *names.USER)

    unknown_ids = cast.proposed(names.OTHER_ID, may_be_items)
    # A description stands in for an id only if no column may be one.
    ranks = cast.proposed((*names.ITEM, *names.ITEM_NAME)) or unknown_ids
    if not (ranks := ranks or cast.proposed((names.DESCRIPTION,), lambda column: not likely_items(cast))):
        return
    sample, plainly_item = cast.sample, cache(lambda column: _is_plainly_item(cast, column))
    # A word such as `title`, `app` or `stock` may mean something else, so it displaces no better name.
    rivals = [c for rank in ranks for c in rank if rank is ranks[0] or cast.is_named(c, *names.SURE_ITEM)]

    def is_sound(column: int) -> bool:
        others = [rival for rival in rivals if rival != column and plainly_item(rival)]
        if column not in rivals or (column not in ranks[0] and not plainly_item(column)):
            return False
        if cast.holds_names(column) and any(sample.is_finer(rival, column) for rival in others):
            return False
        return not others or not item_fault(cast, column)

    chosen = best(ranks, is_sound)
    # If none of the named columns can hold items, the question is about the one that can.
    are_all_faulty = all(item_fault(cast, column) not in ("", FEW) for column in chosen)
    has_rival = are_all_faulty and any(_holds_codes(cast, c) for c in likely_items(cast) if c not in chosen)
    cast.give("item", chosen[:1] if has_rival else chosen)
    if (item := cast.roles["item"]) is not None:
        _doubt_item(cast, item)


def _holds_codes(cast: Casting, column: int) -> bool:
    """Small numbers under an unknown name may as well be votes or sizes."""
    return cast.is_named(column, names.ANY_ID) or cast.sample.share(column, r"\d{1,3}") < 0.5


def item_fault(cast: Casting, column: int) -> str:
    """Return what speaks against a column of items: they recur across users and are more than a handful."""
    sample = cast.sample
    if sample.rows >= HANDFUL and are_events(sample.cells(column), cast.settings):
        return "holds the names of events"
    if sample.rows < ENOUGH_ROWS:
        return ""
    if not sample.filled(column):
        return EMPTY
    if not recurrence(sample.codes(column), _owners(cast)):
        return "has another item on every row" if distinct(_owners(cast)) != 1 else ""
    titles = [c for c in range(len(cast.header)) if c != column and cast.is_named(c, *names.ITEM_NAME)]
    if any(sample.determines(column, title) and sample.distinct(title) > 1 for title in titles):
        return ""
    if any(_disagree(cast, column, title) for title in titles):
        return "does not agree with the items' titles"
    if sample.distinct(column) > 1 and sample.share(column, r"\d{1,3}") == 1 and cast.counts_lines(column):
        return COUNTER
    return FEW if sample.distinct(column) <= HANDFUL else ""


def _owners(cast: Casting) -> Codes:
    user = cast.roles.get("user")
    return cast.sample.codes(user if cast.sample.filled(user) else cast.roles.get("order"))


def _disagree(cast: Casting, item: int, title: int) -> bool:
    """A product may have a title for each variant, and variants may share one, but not both."""
    usual = agreement(cast.sample.codes(item), cast.sample.codes(title))
    return usual is not None and usual < 0.8 and not cast.sample.determines(title, item)


def _is_plainly_item(cast: Casting, column: int) -> bool:
    recurs = recurrence(cast.sample.codes(column), _owners(cast)) >= _PLAINLY_RECURS
    return recurs and cast.sample.distinct(column) > HANDFUL and not item_fault(cast, column)


def _doubt_item(cast: Casting, item: int) -> None:
    """Ask about a column that no name proposes, if its shape is that of items and the chosen one's is not."""
    sample, label, fault = cast.sample, cast.label(item), item_fault(cast, item)
    is_guess = not cast.is_named(item, *names.ITEM, *names.ITEM_NAME)
    if is_guess and looks_like_stars(cast, item):
        fault = "looks like stars"
    others = likely_items(cast) if fault or cast.holds_names(item) else []
    others = [column for column in others if not cast.describes(column, "user")]
    ids = [c for c in others if _holds_codes(cast, c)]
    if fault == FEW and sample.distinct(item) > 1 and cast.is_named(item, *names.SURE_ITEM):
        # A file that is sorted by item starts with a handful of them, and a small shop has no more.
        ids = []
    if fault == EMPTY or (is_guess and fault not in ("", FEW, COUNTER)):
        cast.ask(f"the item column, {label}, {fault}", "item", ids, "input.item_column")
    elif fault and ids:
        cast.ask(f"the item column, {label}, {fault}", "item", [*ids, item])
    elif cast.holds_names(item) and (finer := [c for c in others if sample.is_finer(c, item)]):
        # An id that is as fine as the name may be the product's, where the finer one is that of a copy.
        equal = [c for c in ids if sample.determines(c, item) and sample.determines(item, c)]
        cause = f"one name in {label} goes with several ids in {cast.label(finer[0])}"
        cast.ask(cause, "item", list(dict.fromkeys([*equal, *finer, item])))


def looks_like_stars(cast: Casting, column: int) -> bool:
    """Ids up to 10 are believed if the ratings have a column of their own."""
    value, sample = cast.roles.get("value"), cast.sample
    has_stars = value is not None and sample.share(value, _STARS) > 0.5
    return sample.rows >= ENOUGH_ROWS and sample.share(column, _STARS) > 0.95 and not has_stars


def likely_items(cast: Casting) -> list[int]:
    return [column for column in cast.free() if cast.may_hold_ids(column) and _is_plainly_item(cast, column)]


def likely_titles(cast: Casting) -> list[int]:
    columns = [c for c in cast.free() if cast.holds_names(c) and _is_plainly_item(cast, c)]
    return [column for column in columns if not looks_like_times(cast.sample.cells(column))]


def choose_title(cast: Casting) -> None:
    """A title goes with its item. One that does not is a review's or a page's."""
    item = cast.roles.get("item")

    def fits(column: int) -> bool:
        usual = agreement(cast.sample.codes(item), cast.sample.codes(column))
        if cast.sample.distinct(column) == 1 < cast.sample.distinct(item):
            return False
        return usual is None or usual >= 0.5 or cast.sample.determines(column, item)

    cast.give("title", cast.named(names.EVENT_TITLE, fits)[:1])
