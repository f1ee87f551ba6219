"""Guarding the index files that `load_index(mmap=True)` keeps mapped.

Reading a map past the end of its file ends the process, and writing into the file changes the index's rows.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakSet

_in_use: WeakSet["MappedFile"] = WeakSet()


class MappedFile:
    """A file with a mapped array, whose checksum `is_whole` tests."""

    def __init__(self, path: str, descriptor: int, is_whole: Callable[[], bool]) -> None:
        self.path, self.status, self._is_whole = os.path.realpath(path), os.fstat(descriptor), is_whole
        _in_use.add(self)

    def check(self) -> None:
        """Raise `ValueError` if the file was written to. One that was removed or renamed over is safe."""
        try:
            now, then = os.stat(self.path), self.status
        except OSError:
            return
        is_touched = (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns)
        if is_touched and os.path.samestat(now, then):
            if now.st_size < then.st_size or not self._is_whole():
                raise ValueError(
                    f"the index has {self.path} mapped, and writing over that file has spoiled its rows"
                )
            self.status = now


def refuse_if_mapped(find_status: Callable[[], os.stat_result]) -> None:
    """Refuse to write into a file, if it has a status, that an index of this process has mapped."""
    target = None
    with suppress(OSError, AttributeError):
        target = find_status()
    for each in list(_in_use):
        if target and os.path.samestat(target, each.status):
            raise ValueError(
                f"an index has {each.path} mapped, so it cannot be written into; "
                "pass the path to `save`, which replaces the file safely"
            )
