"""Sixteen link signals side by side in one register, and what kernels do with all of them at once."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

from app.algorithms.vectors import LINE

# A float array viewed as this is one that `vectors.load` and `vectors.store` accept.
LANES = np.dtype([("row", np.float32, (LINE,))])


def _lanewise(emit: Callable[[Any, Any, Any], Any], result: Any = None) -> Callable[..., Any]:
    def define(_typing: Any, left: Any, _right: Any) -> Any:
        return (result or left)(left, left), lambda _context, builder, _types, values: emit(builder, *values)

    return cast(Callable[..., Any], intrinsic(define))


def _greater(builder: Any, left: Any, right: Any) -> Any:
    return builder.fcmp_ordered(">", left, right)


def _any_greater(builder: Any, left: Any, right: Any) -> Any:
    bits = ir.IntType(left.type.count)
    return builder.icmp_unsigned("!=", builder.bitcast(_greater(builder, left, right), bits), bits(0))


times = _lanewise(lambda builder, left, right: builder.fmul(left, right))
larger = _lanewise(lambda builder, left, right: builder.select(_greater(builder, left, right), left, right))
# 1 in each lane where the first is greater, and 0 elsewhere.
above = _lanewise(lambda builder, left, right: builder.uitofp(_greater(builder, left, right), left.type))
above_anywhere = _lanewise(_any_greater, types.boolean)


def _prefetch(_typing: Any, array: Any, _cell: Any) -> Any:
    def emit(context: Any, builder: Any, _types: Any, values: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        cell = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        signature = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(cell, pointer), number(0), number(3), number(1)])

    return types.void(array, types.intp), emit


# Starts fetching a cell of a contiguous array into the cache. It is harmless past the array's end.
prefetch = cast(Callable[..., None], intrinsic(_prefetch))
