"""Seeded data of any size, written a chunk of users at a time: the logs of `shops.py`, and star ratings.

For stars, popularity follows a power law and user activity a log-normal one. Users choose mostly from three
favourite genres, and rate by biases plus a dot product of hidden factors plus noise.
"""

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks import shops
from benchmarks.cache import OUT
from benchmarks.shops import Shop

GENRES = 40
FACTORS = 8
TAIL_EXPONENT = 1.3
YEAR = 365 * 86_400
FIRST_TIMESTAMP = 1_420_070_400
CHUNK = 500_000
SCHEMA = pa.schema({"user": pa.int32(), "item": pa.int32(), "rating": pa.float32(), "timestamp": pa.int64()})


@dataclass(frozen=True)
class Shape:
    users: int
    items: int
    ratings: int
    skewed: bool = False
    """Adds a bot that rated everything and an item that everyone rated."""


SHAPES: dict[str, Shape | Shop] = {
    "100k": Shape(2_000, 1_000, 100_000),
    "1m": Shape(7_000, 4_000, 1_000_000),
    "square": Shape(20_000, 20_000, 2_000_000),
    "10m": Shape(70_000, 10_000, 10_000_000),
    "100m": Shape(1_000_000, 100_000, 100_000_000),
    "wide": Shape(5_000_000, 1_000_000, 30_000_000),
    "skewed": Shape(70_000, 10_000, 10_000_000, skewed=True),
    "grocery": Shop(2_500, 68_000, 1_500_000, days=700, basket=10, repeats=0.55, item_days=200),
    "visitors": Shop(2_000_000, 50_000, 4_000_000, days=180, basket=1, repeats=0.1, item_days=20),
    "corner-shop": Shop(3_000, 2_000, 100_000, days=365, basket=4, repeats=0.3, item_days=90),
}


class Catalogue:
    """Items by popularity rank, whose remainder by GENRES is the genre. Ids give neither away."""

    def __init__(self, shape: Shape, rng: np.random.Generator) -> None:
        self.size = shape.items
        count = shape.items + shape.skewed
        self.ids = np.append(rng.permutation(shape.items), shape.items) + 1
        self.bias = rng.normal(0.3 - 0.7 * np.sqrt(np.arange(count) / count), 0.35)
        self.genre_factors = rng.normal(0, 0.3, (GENRES, FACTORS))
        own = rng.normal(0, 0.3, (count, FACTORS))
        self.factors = (self.genre_factors[np.arange(count) % GENRES] + own).astype(np.float32)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        offset, power = np.sqrt(self.size), 1 - TAIL_EXPONENT
        quantiles = rng.uniform((offset + self.size) ** power, offset**power, count)
        return (quantiles ** (1 / power) - offset).astype(np.int64)


def _activity(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    least = max(1, shape.ratings // shape.users // 7)
    most = shape.items // 2
    spare = shape.ratings - least * shape.users
    appetite = rng.lognormal(0, 1.2, shape.users)
    appetite = np.minimum(appetite, 0.8 * most * appetite.sum() / spare)
    return np.minimum(least + rng.multinomial(spare, appetite / appetite.sum()), most)


def _choose(
    catalogue: Catalogue, counts: np.ndarray, favourites: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Distinct (user, item) pairs. Repeats are drawn again, ever further from the user's favourites."""
    parts: list[np.ndarray] = []
    missing, loyalty = counts.copy(), 0.7
    while missing.any():
        users = np.repeat(np.arange(len(counts)), missing)
        items = catalogue.draw(len(users), rng)
        # Squaring gives the first favourite the largest share.
        genres = favourites[users, (favourites.shape[1] * rng.random(len(users)) ** 2).astype(np.int64)]
        items = np.where(rng.random(len(users)) < loyalty, items - items % GENRES + genres, items)
        keys = np.sort(users * catalogue.size + items % catalogue.size)
        keys = keys[np.diff(keys, prepend=-1) > 0]
        for part in parts:
            keys = keys[part.take(np.searchsorted(part, keys), mode="clip") != keys]
        if len(keys):
            parts.append(keys)
        missing -= np.bincount(keys // catalogue.size, minlength=len(counts))
        loyalty *= 0.85
    return np.divmod(np.sort(np.concatenate(parts)), catalogue.size)


def _ratings(catalogue: Catalogue, shape: Shape, first: int, counts: np.ndarray, seed: int) -> pa.Table:
    rng = np.random.default_rng([seed, 1, first])
    size = len(counts)
    favourites = rng.integers(GENRES, size=(size, 3))
    users, items = _choose(catalogue, counts, favourites, rng)
    if shape.skewed:
        users, items = np.append(users, np.arange(size)), np.append(items, np.full(size, shape.items))
    taste = 0.4 * catalogue.genre_factors[favourites[:, 0]] + rng.normal(0, 0.4, (size, FACTORS))
    affinity = np.einsum("ij,ij->i", taste.astype(np.float32)[users], catalogue.factors.take(items, axis=0))
    stars = rng.normal(rng.normal(3.5, 0.4, size)[users] + catalogue.bias[items] + affinity, 0.65)
    joined = FIRST_TIMESTAMP + rng.integers(8 * YEAR, size=size)
    times = joined[users] + rng.integers(2 * YEAR, size=len(users))
    return pa.table([first + users + 1, catalogue.ids[items], stars.round().clip(1, 5), times], schema=SCHEMA)


def _bot(shape: Shape, rng: np.random.Generator) -> pa.Table:
    items = np.arange(shape.items + 1) + 1
    columns = [np.full_like(items, shape.users + 1), items, rng.integers(1, 6, len(items))]
    return pa.table([*columns, FIRST_TIMESTAMP + 5 * YEAR + items], schema=SCHEMA)


def chunks(shape: Shape | Shop, seed: int = 0) -> Iterator[pa.Table]:
    if isinstance(shape, Shop):
        yield from shops.chunks(shape, seed)
        return
    rng = np.random.default_rng(seed)
    catalogue, counts = Catalogue(shape, rng), _activity(shape, rng)
    step = max(1, CHUNK * shape.users // shape.ratings)
    for first in range(0, shape.users, step):
        yield _ratings(catalogue, shape, first, counts[first : first + step], seed)
    if shape.skewed:
        yield _bot(shape, rng)


def part_of(tables: Iterable[pa.Table], part: str, seed: int = 0) -> Iterator[pa.Table]:
    """`test` is a random tenth of the rows, `train` the others, and `all` both."""
    rng = np.random.default_rng([seed, 2])
    for table in tables:
        yield table if part == "all" else table.filter((rng.random(len(table)) < 0.1) == (part == "test"))


def write(tables: Iterable[pa.Table], path: Path) -> None:
    """CSV or Parquet, by the suffix. The file appears only when it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    tables, writer_class = iter(tables), csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter
    first = next(tables)
    with writer_class(str(partial), first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
    partial.replace(path)


def generated(shape: str, part: str = "all", file_format: str = "parquet", seed: int = 0) -> Path:
    """The file of a named shape, written if it is not there yet."""
    path = OUT / "generated" / f"{shape}-seed{seed}-{part}.{file_format}"
    if not path.exists():
        write(part_of(chunks(SHAPES[shape], seed), part, seed), path)
    return path


def run_flags(shape: str, seed: int = 0) -> list[str]:
    """The flags that a business of this shape gives `longtail run`: its items file and rule on repeats."""
    shop, path = SHAPES[shape], OUT / "generated" / f"{shape}-seed{seed}-items.csv"
    if not isinstance(shop, Shop):
        return []
    if not path.exists():
        write([shops.shelves_of(shop, seed).items_file()], path)
    return [f"--items={path}", *["--set=rules.repeats=true"] * (shop.basket > 1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="+", choices=SHAPES)
    parser.add_argument("--parts", nargs="+", choices=["all", "train", "test"], default=["all"])
    parser.add_argument("--formats", nargs="+", choices=["parquet", "csv"], default=["parquet"])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for shape in arguments.shapes:
        for part in arguments.parts:
            for file_format in arguments.formats:
                print(generated(shape, part, file_format, arguments.seed))


if __name__ == "__main__":
    main()
