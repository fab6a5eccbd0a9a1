"""These kernels find each user's best items, without ever holding all users' scores."""

import numpy as np

from longtail.kernels.best import (
    decode,
    entry_score,
    key_of,
    new_heaps,
    offer,
    ranked,
    score_of,
)
from longtail.kernels.compiled import helper, kernel
from longtail.kernels.selection import bring_forward
from longtail.kernels.sparse import Rows
from longtail.kernels.vectors import LANE, add_scaled, load, lowest_bit, prefetch_coming_row, reaching

# One tile of scores stays in the second-level cache between the product and the scan.
TILE_USERS, TILE_ITEMS = 256, 512
# A rounded dot product may exceed the product of the two lengths by this factor.
_ROUNDING = 1.001
_LEAST_POSITIVE = np.finfo(np.float32).smallest_subnormal
# Looking at this many sums in a row costs as much as noting one that was touched.
_SUMS_PER_NOTE = 16
# Dropping a link ahead costs as much as following it this many times.
_STEPS_PER_DROP = 4
Ranked = tuple[np.ndarray, np.ndarray]
"""These are items and scores of shape (users, n), best first. A short row ends in item -1."""


@helper
def is_banned(banned: Rows, user: int, item: int) -> bool:
    low, high = banned.indptr[user], banned.indptr[user + 1]
    if low == high:
        return False
    length = high - low
    while length > 1:
        half = length >> 1
        low += half * (banned.indices[low + half] <= item)
        length -= half
    return bool(banned.indices[low] == item)


@kernel(writes=("heaps",))
def scan_scores(
    scores: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
    banned: Rows,
    users: np.ndarray,
    heaps: np.ndarray,
) -> None:
    """Offer `scores + offsets` to the heaps of `users`, a row each. The width is a multiple of LANE.

    Only finite sums count, so an offset of -inf hides an item. Banned rows are sorted.
    """
    lane, chunks = (0,), scores.shape[1] // LANE
    for row in range(len(scores)):
        user = users[row]
        bar = entry_score(heaps, user)
        for chunk in range(chunks):
            sums = add_scaled(load(scores, row * chunks + chunk, lane), 1, load(offsets, chunk, lane))
            contenders = reaching(sums, bar)
            while contenders:
                column = chunk * LANE + lowest_bit(contenders)
                contenders &= contenders - 1
                score = scores[row, column] + offsets[column]
                if score >= bar and abs(score) < np.inf and not is_banned(banned, user, items[column]):
                    offer(heaps, user, key_of(score, items[column]))
                    bar = entry_score(heaps, user)


def pad_columns(items: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return items and offsets, filled up to a multiple of LANE with hidden columns."""
    spare = (0, -len(items) % LANE)
    return (
        np.pad(items.astype(np.int32), spare),
        np.pad(offsets.astype(np.float32), spare, constant_values=-np.inf),
    )


def top_products(
    users: np.ndarray, table: np.ndarray, items: np.ndarray, offsets: np.ndarray, banned: Rows, n: int
) -> Ranked:
    """Return the top n of `users @ table.T + offsets`. Row c of `table` is item `items[c]`, as padded.

    The longest rows go first. A user is done once the rest are too short to reach their n-th best score.
    """
    lengths = np.linalg.norm(table, axis=1)
    order = np.argsort(-lengths, kind="stable")
    highest_offsets = np.fmax.accumulate(offsets[order][::-1])[::-1]
    reaches, searching = _ROUNDING * np.linalg.norm(users, axis=1), np.arange(len(users))
    heaps, memory = new_heaps(len(users), n), np.empty(TILE_USERS * TILE_ITEMS, np.float32)
    for start in range(0, len(items), TILE_ITEMS):
        bounds = reaches[searching] * lengths[order[start]] + highest_offsets[start]
        searching = searching[~(bounds < decode(heaps[searching, 0])[1])]
        if not len(searching):
            break
        tile = order[start : start + TILE_ITEMS]
        columns, tile_offsets, tile_items = table[tile].T, offsets[tile], items[tile]
        for first in range(0, len(searching), TILE_USERS):
            batch = searching[first : first + TILE_USERS]
            scores = memory[: len(batch) * len(tile)].reshape(len(batch), -1)
            np.matmul(users[batch], columns, out=scores)
            scan_scores(scores, tile_offsets, tile_items, banned, batch, heaps)
    return ranked(heaps)


def top_sums(history: Rows, weights: Rows, allowed: np.ndarray, banned: Rows, n: int) -> Ranked:
    """Return the top n of the sparse product `history @ weights`, among the items where it is not 0."""
    if (hidden := np.count_nonzero(~allowed)) and history.height > 1:
        wasted = links_followed(history, weights) * hidden / len(allowed)
        if wasted > _STEPS_PER_DROP * len(weights.indices):
            weights = weights.where(allowed[weights.indices])
    heaps = new_heaps(history.height, n)
    _scan_sums(history, weights, allowed, banned, heaps)
    return ranked(heaps)


def links_followed(history: Rows, weights: Rows) -> int:
    """Return the number of terms in `history @ weights`."""
    sources = history.indices[history.values != 0]
    return int((weights.indptr[1:][sources] - weights.indptr[sources]).sum())


@kernel(writes=("heaps",))
def _scan_sums(history: Rows, weights: Rows, allowed: np.ndarray, banned: Rows, heaps: np.ndarray) -> None:
    lane, chunks = (0,), -(-len(allowed) // LANE)
    sums = np.zeros(chunks * LANE, np.float32)
    met_by = np.full(len(allowed), -1, np.int32)
    touched = np.empty(len(allowed) + 1, np.int32)
    n, keys = heaps.shape[1], np.empty(3 * heaps.shape[1], np.int64)
    for user in range(len(heaps)):
        count = work = kept = 0
        for entry in range(history.indptr[user], history.indptr[user + 1]):
            source, strength = history.indices[entry], history.values[entry]
            if strength == 0:
                continue
            prefetch_coming_row(weights, history.indices, entry)
            start, stop = np.uint64(weights.indptr[source]), np.uint64(weights.indptr[source + 1])
            # A light user notes what they touch. Once that costs more than looking at all, they stop.
            work += _SUMS_PER_NOTE * (weights.indptr[source + 1] - weights.indptr[source])
            if work < len(allowed):
                for link in range(start, stop):
                    touched[count] = weights.indices[link]
                    count += met_by[np.uint32(weights.indices[link])] != user
                    met_by[np.uint32(weights.indices[link])] = user
            for link in range(start, stop):
                sums[np.uint32(weights.indices[link])] += strength * weights.values[link]
        for entry in range(banned.indptr[user], banned.indptr[user + 1]):
            sums[banned.indices[entry]] = 0
        bar = np.float32(-np.inf)
        if work < len(allowed):
            for item in touched[:count]:
                kept, bar = _keep_sum(keys, kept, n, bar, item, sums[item], allowed)
                sums[item] = 0
        else:
            for chunk in range(chunks):
                some = load(sums, chunk, lane)
                is_nonzero = reaching(some, _LEAST_POSITIVE) | ~reaching(some, np.float32(0))
                contenders = reaching(some, bar) & is_nonzero
                while contenders:
                    found = chunk * LANE + lowest_bit(contenders)
                    contenders &= contenders - 1
                    kept, bar = _keep_sum(keys, kept, n, bar, found, sums[found], allowed)
            sums[:] = 0
        if kept > n:
            bring_forward(keys, None, kept, n)
        for place in range(min(kept, n)):
            heaps[user, place] = keys[place]


@helper
def _keep_sum(
    keys: np.ndarray, kept: int, n: int, bar: float, item: int, total: float, allowed: np.ndarray
) -> tuple[int, float]:
    """Add a sum to the keys, which are cut to the best n when full. Return their number and the new bar."""
    keys[kept] = key_of(total, item)
    kept += (total >= bar) & (total != 0) & allowed[item] & (abs(total) < np.inf)
    if kept < len(keys):
        return kept, bar
    bring_forward(keys, None, kept, n)
    return n, score_of(keys[n - 1])


@kernel
def first_unbanned(order: np.ndarray, banned: Rows, n: int) -> np.ndarray:
    """Return the first n items of `order` that are not banned, for each user."""
    lists = np.full((len(banned.indptr) - 1, n), -1, np.int32)
    for user in range(len(lists)):
        filled = 0
        for item in order:
            if filled == n:
                break
            if not is_banned(banned, user, item):
                lists[user, filled] = item
                filled += 1
    return lists
