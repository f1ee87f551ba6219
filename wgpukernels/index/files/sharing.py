"""Waiting for a file that Windows refuses for a moment.

It refuses to rename over a file that is open, as in a load, another save or a virus scan. It also refuses to
open one while it is being renamed.
"""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO, TypeVar

_Result = TypeVar("_Result")

# Among busy saves half of all attempts fail, however far apart, so there must be many.
_NAPS = (0.01,) * 200 if sys.platform == "win32" else ()


def when_free(action: Callable[[], _Result]) -> _Result:
    for nap in _NAPS:
        with suppress(PermissionError):
            return action()
        time.sleep(nap)
    return action()


def open_to_read(path: str | os.PathLike[str]) -> BinaryIO:
    return when_free(lambda: open(path, "rb"))
