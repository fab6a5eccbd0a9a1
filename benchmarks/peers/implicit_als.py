"""The ALS of the `implicit` library: one process, all cores, no Spark."""

from pathlib import Path

import numpy as np
import pandas as pd
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.peers.timing import timed


@timed
def fit_als(
    ratings: Path,
    out: Path,
    rank: int = 64,
    iterations: int = 10,
    regularization: float = 50,
    alpha: float = 1,
) -> None:
    """Reads Parquet, and leaves `out`/userFactors and itemFactors as MLlib does."""
    rows = pd.read_parquet(ratings, columns=["user", "item", "rating"])
    (user_rows, users), (item_rows, items) = pd.factorize(rows["user"]), pd.factorize(rows["item"])
    confidence = sparse.csr_matrix((1 + alpha * rows["rating"].to_numpy(np.float32), (user_rows, item_rows)))
    # The library runs its own threads and asks for a single-threaded BLAS.
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(rank, regularization, iterations=iterations, random_state=0)
        model.fit(confidence, show_progress=False)
    out.mkdir(parents=True, exist_ok=True)
    pd.DataFrame({"id": users, "features": list(model.user_factors)}).to_parquet(out / "userFactors")
    pd.DataFrame({"id": items, "features": list(model.item_factors)}).to_parquet(out / "itemFactors")
