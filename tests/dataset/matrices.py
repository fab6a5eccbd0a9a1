"""Small ratings, from dense matrices where NaN means unknown. Ids sort as rows and columns do."""

import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from longtail.compute.cluster import Cluster
from longtail.config import config_from
from longtail.dataset.build_blocks import Catalog, EngineSettings, build_ratings
from longtail.dataset.item_features import ItemFeatures
from longtail.dataset.scatter import RowSource
from longtail.dataset.splits import HELD
from longtail.feedback import Feedback
from longtail.lake.location import Location
from longtail.models.base import fit_models
from longtail.times import NO_TIME
from tests.kernels.dense import dense_of

STARS, COUNTS = Feedback("explicit", 1.0, 5.0), Feedback("implicit", 1.0, 5.0)
HERE = Cluster()
# One vector width, so one compile, and few sweeps.
QUICK = {
    **{f"models.{name}.rank": 4 for name in ("als", "ials", "svd", "cofi", "bmf")},
    **{f"models.{name}.iterations": 3 for name in ("als", "ials", "cofi")},
    "models.svd.epochs": 2,
    "models.bmf.samples": 2,
    "models.bmf.burn_in": 2,
}


def ids(prefix, count):
    return [f"{prefix}{number:04}" for number in range(count)]


def planted(users=60, items=40, density=0.4, seed=0):
    """Ratings from 1 to 5, seldom equal, with two factors and biases."""
    random = np.random.default_rng(seed)
    tastes = random.normal(size=(users, 2)) @ random.normal(size=(2, items)) / 2
    tastes += random.normal(0, 0.3, (users, 1)) + random.normal(0, 0.3, items)
    values = 3 + 2 * np.tanh(0.6 * tastes + random.normal(0, 0.08, tastes.shape))
    return np.where(random.random(values.shape) < density, values.astype(np.float32), np.nan).astype(float)


def frame_of(matrix, timed=False):
    users, items = np.nonzero(~np.isnan(matrix))
    frame = pd.DataFrame(
        {
            "user_id": np.array(ids("u", len(matrix)))[users],
            "item_id": np.array(ids("i", matrix.shape[1]))[items],
            "rating": matrix[users, items],
        }
    )
    times = 1_600_000_000 + np.random.default_rng(1).integers(0, 50, len(frame))
    return frame.assign(timestamp=times) if timed else frame


def source_of(frame, **more):
    table = pa.table(
        {
            "user_id": pa.array(frame.user_id, pa.string()).dictionary_encode(),
            "item_id": pa.array(frame.item_id, pa.string()).dictionary_encode(),
            "value": frame.rating.to_numpy(np.float32),
            "timestamp": frame.timestamp.to_numpy() if "timestamp" in frame else np.full(len(frame), NO_TIME),
        }
    )
    for name in {"event", "order_id", "title"} & set(frame):
        table = table.append_column(name, pa.array(frame[name], pa.string()).dictionary_encode())
    return RowSource(lambda: table, len(table), **more)


def build(folder, frame, blocks=1, feedback=STARS, features=None, test=None, cluster=HERE, weights=None):
    """`features` has a row per item, and `test` is a frame of held-out ratings."""
    place, catalog = Location.parse(folder / uuid.uuid4().hex), None
    if features is not None:
        items, names = ids("i", len(features)), ids("f", features.shape[1])
        described = ItemFeatures(sparse.csr_matrix(features, dtype=np.float32), names)
        catalog = Catalog(pa.table({"item_id": items, "title": items}), described)
    sources = [source_of(frame), *([] if test is None else [source_of(test, layer=HELD)])]
    engine, timed = EngineSettings(blocks=blocks), "timestamp" in frame
    return build_ratings(
        cluster,
        sources,
        catalog,
        feedback,
        timed,
        engine,
        place / "state",
        place / "work",
        lambda name: (weights or {}).get(name, 1.0),
    )


def plan_of(settings=None):
    config = config_from(QUICK | (settings or {}))
    return config.plan(config.asked_split)


def fitted(ratings, name, cluster=HERE, **settings):
    model = plan_of({f"models.{name}.{key}": value for key, value in settings.items()}).model(name, ratings)
    model.folder.delete()
    fit_models(cluster, [model])
    return model


def by_user(ratings, of_users):
    """What a function of `Users` gives, with the rows in the order of the users' ids."""
    rows = np.concatenate([of_users(ratings.users(block)) for block in ratings.blocks])
    names = [name for block in ratings.blocks for name in ratings.user_ids.read(block)["ids"].to_pylist()]
    return rows[np.argsort(names)]


def matrix_of(ratings, layer=None):
    def rows(users):
        return dense_of(ratings.layer(layer).rows(users.block) if layer else users.rows, ratings.item_count)

    return by_user(ratings, rows)


def predictions(model):
    width = model.ratings.item_count

    def of_users(users):
        rows, items = np.divmod(np.arange(len(users) * width, dtype=np.int32), width)
        return model.predict(users, rows, items).reshape(-1, width)

    return by_user(model.ratings, of_users)


def scores(model):
    """Those that lists are ordered by."""
    items = np.arange(model.ratings.item_count, dtype=np.int32)
    return by_user(model.ratings, lambda users: model.score(users, np.tile(items, (len(users), 1))))


def tops(model, n):
    """Items and scores."""
    return [
        by_user(model.ratings, lambda u, part=part: model.top(u, model.ratings.catalogue, u.rows, n)[part])
        for part in (0, 1)
    ]


def stored(model, side, name):
    """An array of a fitted model, in the order of ids."""
    shards = model.ratings.shards(side, model.folder / side)
    if side == "item":
        return shards.gather(name).astype(float)
    return by_user(model.ratings, lambda users: shards.read(users.block)[name]).astype(float)
