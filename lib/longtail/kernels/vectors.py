"""A row of factors is handled as one SIMD value.

Numba's own loops over 64 floats spend most of their time on loop overhead. Here the width is part of the
type, so LLVM keeps a whole row in registers, on any processor. Kernels take the width as `lanes`, a tuple
whose length Numba specialises on. The value is made of parts of one cache line each, as LLVM handles a
single vector element by element unless its width is a power of two.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from longtail.kernels.compiled import helper
from longtail.kernels.sparse import Rows

LANE = 16
"""A cache line holds this many floats. Tables are padded with zeros to a multiple of it."""

# Past the first lines of a sparse row, the processor reads ahead by itself.
_ROWS_AHEAD, _LINES_AHEAD = 3, 10
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_PART = ir.VectorType(_FLOAT, LANE)
_FAST = ("reassoc", "contract", "nsz")
# An intrinsic is called without its first parameter, which a type checker cannot know.
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic
Lanes = tuple[int, ...]


def padded(rank: int) -> int:
    return max(1, -(-rank // LANE)) * LANE


def lanes_of(table: np.ndarray) -> Lanes:
    return (0,) * (table.shape[1] // LANE)


def aligned(rows: int, width: int) -> np.ndarray:
    """Return a table of zeros whose rows start on cache lines, as a load across two lines costs double."""
    memory = np.zeros(rows * width + LANE, np.float32)
    skip = -memory.ctypes.data % (4 * LANE) // 4
    return memory[skip : skip + rows * width].reshape(rows, width)


def zeros_like_rows(array: np.ndarray, rows: int) -> np.ndarray:
    """Return zeros with the type and row shape of `array`. A table of factors is `aligned`."""
    if array.ndim == 2 and array.dtype == np.float32:
        return aligned(rows, array.shape[1])
    return np.zeros((rows, *array.shape[1:]), array.dtype)


@helper
def leading_dot(left: np.ndarray, row: int, right: np.ndarray, other: int, size: int) -> float:
    """Return the dot product of the first `size` columns of two rows, for tables of any width."""
    total = np.float32(0)
    for column in range(np.uint64(size)):
        total += left[row, column] * right[other, column]
    return total  # type: ignore[return-value]


class Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector({width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.ArrayType(_PART, vector.width // LANE))


def _address(context: Any, builder: Any, table_type: Any, table: Any, row: Any, width: int) -> Any:
    data = context.make_array(table_type)(context, builder, table).data
    start = builder.gep(data, [builder.mul(row, row.type(width))])
    return builder.bitcast(start, ir.VectorType(_FLOAT, width).as_pointer())


def _call(builder: Any, name: str, result: Any, *arguments: Any, fast: bool = True) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, fastmath=_FAST if fast else ())


def _splat(builder: Any, scalar: Any, vector_type: Any) -> Any:
    first = builder.insert_element(vector_type(None), scalar, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, vector_type.count)(None))


def _parts(builder: Any, vector: Any) -> list[Any]:
    return [builder.extract_value(vector, number) for number in range(vector.type.count)]


def _lines(context: Any, builder: Any, table_type: Any, table: Any, row: Any, width: int) -> list[Any]:
    """Return the address of each part of a row."""
    start = builder.bitcast(_address(context, builder, table_type, table, row, width), _PART.as_pointer())
    return [builder.gep(start, [_INT(number)]) for number in range(width // LANE)]


@intrinsic
def zero(typing: Any, lanes: Any) -> Any:
    width = len(lanes) * LANE
    return Vector(width)(lanes), lambda *_: ir.ArrayType(_PART, len(lanes))(None)


@intrinsic
def load(typing: Any, table: Any, row: Any, lanes: Any) -> Any:
    """Return row `row` of a contiguous float32 array, read as rows of the vector's width."""
    width = len(lanes) * LANE

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lines = _lines(context, builder, table, values[0], values[1], width)
        return cgutils.pack_array(builder, [builder.load(line, align=4) for line in lines])

    return Vector(width)(table, types.intp, lanes), generate


@intrinsic
def store(typing: Any, table: Any, row: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lines = _lines(context, builder, table, values[0], values[1], vector.width)
        for part, line in zip(_parts(builder, values[2]), lines, strict=True):
            builder.store(part, line, align=4)

    return types.none(table, types.intp, vector), generate


@intrinsic
def prefetch(typing: Any, table: Any, row: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for address in _lines(context, builder, table, values[0], values[1], len(lanes) * LANE):
            line = builder.bitcast(address, ir.IntType(8).as_pointer())
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, _INT(0), _INT(3), _INT(1), fast=False)

    return types.none(table, types.intp, lanes), generate


@helper
def prefetch_coming_row(rows: Rows, visited: np.ndarray, place: int) -> None:
    """Start fetching a row that comes soon after `visited[place]`, as each lies somewhere new in memory."""
    last = len(visited) - 1
    prefetch(rows.indptr, visited[min(place + 4 * _ROWS_AHEAD, last)] // LANE, (0,))
    coming = visited[min(place + _ROWS_AHEAD, last)]
    first, stop = rows.indptr[coming] // LANE, rows.indptr[coming + 1] // LANE + 1
    for line in range(first, min(stop, first + _LINES_AHEAD)):
        prefetch(rows.indices, line, (0,))
        prefetch(rows.values, line, (0,))


@intrinsic
def dot(typing: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(*(_parts(builder, vector) for vector in values), strict=True)
        sums = reduce(
            partial(builder.fadd, flags=_FAST), [builder.fmul(*pair, flags=_FAST) for pair in pairs]
        )
        return _call(builder, f"llvm.vector.reduce.fadd.v{LANE}f32", _FLOAT, _FLOAT(-0.0), sums)

    return types.float32(left, right), generate


@intrinsic
def add_scaled(typing: Any, base: Any, scale: Any, other: Any) -> Any:
    """Return base + scale * other."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        factor = _splat(builder, values[1], _PART)
        pairs = zip(_parts(builder, values[0]), _parts(builder, values[2]), strict=True)
        sums = [
            builder.fadd(own, builder.fmul(factor, added, flags=_FAST), flags=_FAST) for own, added in pairs
        ]
        return cgutils.pack_array(builder, sums)

    return base(base, types.float32, other), generate


@intrinsic
def positive_part(typing: Any, vector: Any) -> Any:
    """Return the vector with 0 for each negative element."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zeros, parts = _PART(None), _parts(builder, values[0])
        kept = [builder.select(builder.fcmp_ordered("<", part, zeros), zeros, part) for part in parts]
        return cgutils.pack_array(builder, kept)

    return vector(vector), generate


@intrinsic
def reaching(typing: Any, vector: Any, threshold: Any) -> Any:
    """Return one bit for each element of a vector of one part that is at least `threshold`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (part,) = _parts(builder, values[0])
        reached = builder.fcmp_ordered(">=", part, _splat(builder, values[1], _PART))
        return builder.zext(builder.bitcast(reached, ir.IntType(LANE)), ir.IntType(64))

    return types.int64(vector, types.float32), generate


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(1))

    return types.int64(types.int64), generate


@intrinsic
def add_pair(typing: Any, table: Any, row: Any, first: Any, second: Any) -> Any:
    """Add to both columns of a row of a float32 table of width 2, with one load and one store."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, table, values[0], values[1], 2)
        pair = builder.insert_element(
            _splat(builder, values[2], ir.VectorType(_FLOAT, 2)), values[3], _INT(1)
        )
        builder.store(builder.fadd(builder.load(address, align=4), pair), address, align=4)

    return types.none(table, types.intp, types.float32, types.float32), generate
