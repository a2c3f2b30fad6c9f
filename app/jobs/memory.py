"""Giving a finished job's memory back to the system."""

import ctypes


def give_back() -> None:
    """glibc keeps freed blocks in the arena of the thread that made them. Each job has a new thread, so a
    worker would grow by a training's whole peak for every arena."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(ctypes.c_size_t(0))
