"""How kernels are compiled: once per machine, then loaded from Numba's cache."""

from collections.abc import Callable
from typing import Any

from numba import njit

# Reordering sums lets loops vectorise. NaN and infinity keep their meaning: divergence checks need them.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    return njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
