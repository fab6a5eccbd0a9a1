"""A fit by turns solves users against fixed items, then items against fixed users. A turn is one stage."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from longtail.algorithms import routing
from longtail.compute.cluster import Cluster, Sums
from longtail.compute.exchange import Exchange
from longtail.dataset.ratings import OTHER_SIDE, Block, Ratings, Side
from longtail.dataset.shards import Shards
from longtail.lake.arrays import Arrays
from longtail.lake.location import Location


@dataclass(frozen=True)
class Turn:
    """This is what one task knows."""

    block: Block
    sweep: int
    own: Arrays | None
    """These are the block's arrays from its last turn, or None in the users' first."""
    partners: Arrays
    """These are the other side's shared arrays, with the rows that the block's indices refer to."""
    sums: dict[Side, Sums]
    """This is what each side's last turn returned, added up over its blocks."""


def alternate(
    cluster: Cluster,
    label: str,
    ratings: Ratings,
    folder: Location,
    sweeps: int,
    start: Callable[[Block], tuple[Arrays, Sums]],
    update: Callable[[Turn], tuple[Arrays, Sums]],
    shared: Sequence[str] | None = None,
    has_narrow_rows: bool = False,
    samples: bool = False,
) -> list[Sums]:
    """Start the items, make `sweeps` sweeps, and end with a turn of the users.

    The other side sees the arrays in `shared`, or else all. Leaves the shards `user` and `item` in `folder`,
    and returns the sums of the items' turns. A turn reads only what earlier turns wrote, so any task can be
    run again. Narrow rows, such as biases, are sent through relays. A piece of factors is worth a request
    of its own: at 10 billion ratings it still has about a megabyte. With `samples`, items take their turn on
    `Block.sample`, which bounds their work and what is sent to them.
    """
    scratch = (folder / "sweeps").as_scratch()

    def scratch_of(side: Side, sweep: int) -> Location:
        return scratch / f"{side}{sweep}"

    def shards(side: Side, sweep: int) -> Shards:
        last = sweep == (sweeps if side == "user" else sweeps - 1)
        return ratings.shards(side, folder / side if last else scratch_of(side, sweep))

    def exchange(side: Side, sweep: int) -> Exchange:
        blocks = len(ratings.blocks)
        return Exchange(scratch_of(side, sweep) / "sent", blocks, blocks if has_narrow_rows else None)

    def store(block: Block, sweep: int, arrays: Arrays) -> None:
        shards(block.side, sweep).write(block.number, **arrays)
        if routing.is_sent(ratings, block.side) and sweep < sweeps:
            sent = {name: arrays[name] for name in shared or arrays}
            routing.send(
                block.sample() if samples and block.side == "user" else block,
                sent,
                exchange(block.side, sweep),
            )

    def begin(number: int) -> Sums:
        block = ratings.block("item", number)
        arrays, sums = start(block)
        store(block, -1, arrays)
        return sums

    def take_turn(side: Side, sweep: int, sums: dict[Side, Sums], whole: list[Arrays], number: int) -> Sums:
        """`whole` keeps the other side's arrays for the further blocks of the same task."""
        block, theirs = ratings.block(side, number), (OTHER_SIDE[side], sweep - (side == "user"))
        is_sent, is_first = routing.is_sent(ratings, OTHER_SIDE[side]), (side, sweep) == ("user", 0)
        # On an object store the readings wait for answers, so they overlap.
        with ThreadPoolExecutor(2) as ahead:
            own = None if is_first else ahead.submit(shards(side, sweep - 1).read, number)
            partners = ahead.submit(lambda: block.partners)
            if not (is_sent or whole):
                whole.extend(shards(*theirs).read_all(shared))
        if is_sent:
            others = routing.receive(block, exchange(*theirs))
        else:
            others = shards(*theirs).picked(whole, partners.result())
        fitted = block.sample() if samples and side == "item" else block
        arrays, new_sums = update(Turn(fitted, sweep, own.result() if own else None, others, sums))
        store(block, sweep, arrays)
        return new_sums

    sums: dict[Side, Sums] = {"item": cluster.total(label, begin, ratings.blocks)}
    history = []
    # On an object store a deletion takes several requests, so it overlaps the next stage.
    with ThreadPoolExecutor(1) as background:
        for turn in range(2 * sweeps + 1):
            side: Side = "item" if turn % 2 else "user"
            sweep = turn // 2
            stage = f"{label}, {side}s of sweep {sweep + 1}"
            if routing.is_sent(ratings, OTHER_SIDE[side]):
                exchange(OTHER_SIDE[side], sweep - (side == "user")).relay(cluster, stage)
            sums[side] = cluster.total(stage, partial(take_turn, side, sweep, dict(sums), []), ratings.blocks)
            background.submit(scratch_of(side, sweep - 1).delete)
            if side == "item":
                history.append(sums[side])
    scratch.delete_folder()
    return history
