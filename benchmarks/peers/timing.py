import time
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

Arguments = ParamSpec("Arguments")


def timed(work: Callable[Arguments, None]) -> Callable[Arguments, float]:
    """Makes `work` return the seconds that it took."""

    @wraps(work)
    def seconds(*args: Arguments.args, **kwargs: Arguments.kwargs) -> float:
        start = time.perf_counter()
        work(*args, **kwargs)
        return time.perf_counter() - start

    return seconds
