"""LAPACK's Cholesky inversion, free of the GIL. SciPy's own wrappers keep it, so threads would take turns."""

import ctypes

from numba.extending import get_cython_function_address

from app.algorithms.kernel import Floats
from app.errors import TrainingError

_INTEGER = ctypes.POINTER(ctypes.c_int)
_ROUTINE = ctypes.CFUNCTYPE(None, ctypes.c_char_p, _INTEGER, ctypes.c_void_p, _INTEGER, _INTEGER)


def invert_upper(matrix: Floats) -> None:
    """In place, for the upper triangle of a contiguous, symmetric, positive definite matrix."""
    size, fault = ctypes.c_int(len(matrix)), ctypes.c_int()
    for name in ("spotrf", "spotri"):
        routine = _ROUTINE(get_cython_function_address("scipy.linalg.cython_lapack", name))
        # LAPACK reads by columns, so its lower triangle is this one.
        routine(b"L", size, matrix.ctypes.data, size, fault)
        if fault.value:
            raise TrainingError("Some items are too alike to be told apart. Regularize more.")
