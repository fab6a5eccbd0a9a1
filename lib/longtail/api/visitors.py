"""Turning a few events into a user whom the models have never seen."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from longtail.api.ids import id_column, text_ids
from longtail.api.types import Id
from longtail.dataset.events import Events
from longtail.dataset.ratings import Ratings
from longtail.dataset.users import Users
from longtail.errors import InputError
from longtail.kernels.sparse import Rows
from longtail.outputs.cut import item_numbers
from longtail.readers.infer.values import weight_of, word
from longtail.readers.settings import InputSettings


def visitor(
    ratings: Ratings, given: pd.DataFrame | Iterable[Id], settings: InputSettings, now: int
) -> tuple[Users, Rows]:
    """Return the visitor, and the items that they dislike.

    Items that the model does not know are left out.
    """
    frame = (
        given
        if isinstance(given, pd.DataFrame)
        else pd.DataFrame({"item_id": pd.Series(list(given), dtype=object)})
    )
    column = (
        id_column(frame, settings, "item") if "item_id" not in frame else frame.columns.get_loc("item_id")
    )
    items, feedback = item_numbers(ratings, text_ids(frame.iloc[:, column])), ratings.feedback
    values = (
        frame["rating"].to_numpy(np.float32)
        if "rating" in frame
        else np.full(len(frame), feedback.high if feedback.explicit else 1, np.float32)
    )
    names = [word(str(name)) for name in frame["event"]] if "event" in frame else [""] * len(frame)
    if not np.isfinite(values).all():
        raise InputError("the column `rating` must hold a number in every row")
    known = ratings.event_names or ("",)
    all_names = [*known, *sorted(set(names) - set(known))]
    codes, times = (
        np.array(list(map(all_names.index, names)), np.int16),
        now - len(items) + 1 + np.arange(len(items)),
    )
    order = np.lexsort((times, items))[np.count_nonzero(items < 0) :]
    events = Events(
        np.array([0, len(order)]),
        items[order],
        values[order],
        times[order],
        codes[order],
        np.zeros(len(order), np.uint64),
    )
    if feedback.explicit:
        events, disliked = events.where(np.diff(events.items, append=-1) != 0), Rows.empty(1)
    else:
        events, disliked = events.netted(
            np.array([weight_of(name, settings) for name in all_names], np.float32)
        )
    events = events._replace(names=np.where(events.names < len(known), events.names, 0).astype(np.int16))
    return Users(ratings, 0, np.array([-1]), *events.added_up(), events), disliked
