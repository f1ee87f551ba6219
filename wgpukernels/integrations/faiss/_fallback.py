"""Leaving a call to Faiss when the GPU refuses its input, or fails."""

import warnings
from collections.abc import Callable
from typing import TypeVar

import wgpukernels as wk

from .. import routing

Result = TypeVar("Result")


def failures() -> tuple[type[Exception], ...]:
    """Give the errors after which Faiss does the work. This imports the whole library, so ask late."""
    return ValueError, MemoryError, OSError, wk.DeviceError


def attempt(name: str, work: float, lacking: str | None, call: Callable[[], Result]) -> Result | None:
    """Make a call if it belongs on the GPU. None means that Faiss must do the work."""
    if not routing.runs_on_gpu(name, work, lacking):
        return None
    try:
        return call()
    except failures() as error:
        if not isinstance(error, ValueError):
            warnings.warn(f"{name} runs in Faiss, on the CPU: {error}", RuntimeWarning, stacklevel=4)
        routing.runs_on_gpu(name, work, f"support for this call ({error})")  # so that `accel -v` tells of it
        return None
