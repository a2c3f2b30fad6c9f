"""How kernels are compiled, and the array types that they take."""

from collections.abc import Callable
from typing import cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Mask = NDArray[np.bool_]


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Serial and free of the GIL: numba's own thread layers break under concurrent calls."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def fast_kernel[Function: Callable[..., object]](function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they vectorise. NaN and infinity keep their meaning."""
    reordering = {"reassoc", "contract", "arcp", "nsz", "afn"}
    compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=reordering)
    return cast(Function, compiled(function))


def atomic_kernel[Function: Callable[..., object]](function: Function) -> Function:
    """A kernel that keeps the GIL, so that no other thread sees its work half done."""
    return cast(Function, numba.njit(cache=True, error_model="numpy")(function))
