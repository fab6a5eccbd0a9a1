"""What a store is given to serve."""

from dataclasses import dataclass

from longtail.lake.location import Location


@dataclass(frozen=True)
class Publication:
    """The Parquet files of one run. The rows of a list are contiguous, in rank order, within one file."""

    run: str
    recommendations: tuple[Location, ...]
    """user_id, rank, item_id, score, source, because"""
    similar_items: tuple[Location, ...]
    """item_id, rank, neighbor_id, similarity, support"""
    unknown_user: Location
    """rank, item_id, score, source"""
    titles: Location
    """item_id, title"""
