"""Rows of factors as single values inside kernels, which the compiler keeps in vector registers.

A loop over an array's columns goes through memory at every step. A `Vector` has its width in its type, so
`total += dot(a, b) * b` is a few instructions. A kernel is compiled once for each width that it meets.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

from app.algorithms.kernel import Floats

Vectors = NDArray[np.void]

# The floats in a cache line, and in the widest register.
LINE = 16
_REORDERING = ("reassoc", "contract", "nsz")


def row_type(width: int, cell: type[np.float32 | np.int8] = np.float32) -> np.dtype[np.void]:
    """Cells viewed as this type are rows for `load` and `store`, or bytes for `load_bytes`, also in a kernel."""
    return np.dtype([("row", cell, (width,))])


LANES = row_type(LINE)


def padded_width(columns: int) -> int:
    return -(-columns // LINE) * LINE


def aligned_rows(count: int, width: int) -> Floats:
    """An unfilled matrix whose rows start on cache lines: a load that straddles two takes twice as long."""
    room = np.empty(count * width + LINE, np.float32)
    start = -room.ctypes.data // room.itemsize % LINE
    return room[start : start + count * width].reshape(count, width)


def as_vectors(matrix: Floats) -> Vectors:
    """A view of a contiguous matrix that `load` and `store` accept."""
    return matrix.reshape(-1).view(row_type(matrix.shape[1]))


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.machine_type = ir.VectorType(ir.FloatType(), width)
        super().__init__(f"Vector({width})")


def _primitive(define: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(define))


def _address(context: Any, builder: Any, signature: Any, values: Any, row: Any) -> Any:
    first = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(first, [values[1]]), row.as_pointer())


@_primitive
def load(_typing: Any, vectors: Any, _row: Any) -> Any:
    vector = Vector(vectors.dtype.size // 4)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, vector.machine_type), align=4)

    return vector(vectors, types.intp), emit


@_primitive
def lines_in(_typing: Any, vectors: Any) -> Any:
    """How many of LANES make a row. It is a constant, so a loop over them unrolls."""
    count = vectors.dtype.size // LANES.itemsize
    return types.intp(vectors), lambda context, *_: context.get_constant(types.intp, count)


@_primitive
def load_bytes(_typing: Any, vectors: Any, _row: Any) -> Any:
    vector, row = Vector(vectors.dtype.size), ir.VectorType(ir.IntType(8), vectors.dtype.size)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cells = builder.load(_address(context, builder, signature, values, row), align=1)
        return builder.sitofp(cells, vector.machine_type)

    return vector(vectors, types.intp), emit


@_primitive
def store(_typing: Any, vectors: Any, _row: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, vector.machine_type), align=4)

    return types.void(vectors, types.intp, vector), emit


@_primitive
def prefetch(_typing: Any, vectors: Any, _row: Any) -> Any:
    """Starts bringing a row into the cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        fetch = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        first = _address(context, builder, signature, values, ir.IntType(8))
        for offset in range(0, vectors.dtype.size, 4 * LINE):
            # For reading, into every level of the cache, as data.
            builder.call(fetch, [builder.gep(first, [word(offset)]), word(0), word(3), word(1)])

    return types.void(vectors, types.intp), emit


@_primitive
def dot(_typing: Any, left: Any, _right: Any) -> Any:
    assert left.machine_type.count % LINE == 0

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        single, line = ir.FloatType(), ir.VectorType(ir.FloatType(), LINE)
        products = []
        for first in range(0, left.machine_type.count, LINE):
            lanes = ir.VectorType(ir.IntType(32), LINE)(list(range(first, first + LINE)))
            parts = (builder.shuffle_vector(vector, vector, lanes) for vector in values)
            products.append(builder.fmul(*parts, flags=("contract",)))
        # Two chains, not to be reordered: LLVM would make one, in which each product waits for the last.
        add = partial(builder.fadd, flags=("contract",))
        sums = reduce(add, [reduce(add, chain) for chain in (products[::2], products[1::2]) if chain])
        name = f"llvm.vector.reduce.fadd.v{LINE}f32"
        total = get_or_insert_function(builder.module, ir.FunctionType(single, [single, line]), name)
        return builder.call(total, [single(-0.0), sums], fastmath=_REORDERING)

    return types.float32(left, left), emit


@_primitive
def count_bits(_typing: Any, _word: Any) -> Any:
    return types.int32(types.uint64), lambda _context, builder, _signature, values: builder.trunc(
        builder.ctpop(values[0]), ir.IntType(32)
    )


@_primitive
def _scale(_typing: Any, _factor: Any, vector: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        row, lane = vector.machine_type, ir.IntType(32)
        first = builder.insert_element(row(None), values[0], lane(0))
        everywhere = builder.shuffle_vector(first, first, ir.VectorType(lane, row.count)(None))
        return builder.fmul(everywhere, values[1], flags=_REORDERING)

    return vector(types.float32, vector), emit


def _lanewise(emit: Callable[[Any, Any, Any], Any], result: Any = None) -> Callable[..., Any]:
    def define(_typing: Any, left: Any, _right: Any) -> Any:
        return (result or left)(left, left), lambda _context, builder, _types, values: emit(builder, *values)

    return _primitive(define)


def _greater(builder: Any, left: Any, right: Any) -> Any:
    return builder.fcmp_ordered(">", left, right)


def _any_greater(builder: Any, left: Any, right: Any) -> Any:
    bits = ir.IntType(left.type.count)
    return builder.icmp_unsigned("!=", builder.bitcast(_greater(builder, left, right), bits), bits(0))


_add = _lanewise(lambda builder, left, right: builder.fadd(left, right, flags=_REORDERING))
times = _lanewise(lambda builder, left, right: builder.fmul(left, right))
larger = _lanewise(lambda builder, left, right: builder.select(_greater(builder, left, right), left, right))
# 1 in each lane where the first is greater, and 0 elsewhere.
above = _lanewise(lambda builder, left, right: builder.uitofp(_greater(builder, left, right), left.type))
above_anywhere = _lanewise(_any_greater, types.boolean)


def _sum(left: Any, right: Any) -> Any:
    return (lambda left, right: _add(left, right)) if isinstance(left, Vector) else None


def _multiple(factor: Any, vector: Any) -> Any:
    return (lambda factor, vector: _scale(factor, vector)) if isinstance(vector, Vector) else None


register_model(Vector)(lambda registry, vector: models.PrimitiveModel(registry, vector, vector.machine_type))
overload(operator.add, strict=False)(_sum)
overload(operator.iadd, strict=False)(_sum)
overload(operator.mul, strict=False)(_multiple)
