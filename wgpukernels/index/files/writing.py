"""Writing a file so that a failure leaves the older one whole.

A save writes `.wgpukernels-HOST-TOKEN.tmp` beside its target, and renames that. Throughout, it holds a
`.lock` file of the same stem, which the system lets go if the process is killed. That tells a later save
which temporary files are abandoned.
"""

import errno
import io
import os
import platform
import re
import secrets
import stat
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO, cast

from .mapped_files import refuse_if_mapped
from .permissions import copy_permissions
from .sharing import when_free

if sys.platform != "win32":
    import fcntl

Writer = Callable[[BinaryIO], object]

_PREFIX = ".wgpukernels-"
_TEMPORARY = re.compile(rf"({re.escape(_PREFIX)}[0-9a-f]{{8}}-[0-9a-f]{{16}})\.(?:tmp|lock)")
# Some network file systems do not show one host's locks to another.
_OTHER_HOSTS_SECONDS = 3600


def write_whole(path: str | os.PathLike[str] | BinaryIO, write: Writer) -> None:
    """Replace the file that `path` leads to, keeping its permissions. Anything else is written to."""
    if not isinstance(path, str | bytes | os.PathLike):
        stream = binary_file(path, "write")
        refuse_if_mapped(lambda: os.fstat(stream.fileno()))
        _write_stream(stream, write)
        return
    name = os.fsdecode(path)
    if not os.path.basename(name):
        raise ValueError(f"path must name a file, got {name!r}")
    try:
        target = os.path.realpath(name)
        if _is_replaceable(name, target):
            _replace(target, write)
        else:
            refuse_if_mapped(partial(os.stat, name))
            with open(name, "wb", buffering=0) as file:
                _write_stream(file, write)
    except OSError as error:
        raise OSError(error.errno, f"cannot save the index: {error.strerror}", name) from None


def _is_replaceable(name: str, target: str) -> bool:
    try:
        mode = os.stat(name).st_mode
    except FileNotFoundError:
        return True
    # /dev/fd/N can stand for an open file that has no name, or whose name the system does not tell.
    return stat.S_ISREG(mode) and os.path.exists(target) and os.path.dirname(target) != "/dev/fd"


def binary_file(file: Any, method: str) -> BinaryIO:
    if not hasattr(file, method) or isinstance(file, io.TextIOBase):
        kind = "a file in text mode" if isinstance(file, io.TextIOBase) else type(file).__name__
        raise TypeError(f"path must be a path, or a binary file object to {method}, got {kind}")
    return cast(BinaryIO, file)


class _Stream(io.RawIOBase):
    """Hides a file's position from zipfile, which would be misled if it were not 0, or never moved."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def writable(self) -> bool:
        return True

    def write(self, data: Any, /) -> int:
        written = self._file.write(bytes(data))  # the view is of memory that its caller will reuse
        return len(data) if written is None else written


def _write_stream(file: BinaryIO, write: Writer) -> None:
    with io.BufferedWriter(_Stream(file)) as stream:
        write(stream)
    getattr(file, "flush", lambda: None)()


def _replace(target: str, write: Writer) -> None:
    folder = os.path.dirname(target)
    _remove_abandoned(folder)  # first, since they may be what fills the disk
    with _temporary_name(folder) as temporary:
        # Private until it has the older file's permissions: whoever opened it before could go on reading.
        mode = 0o600 if os.path.exists(target) else 0o666
        with open(temporary, "xb", opener=partial(os.open, mode=mode)) as file:
            with suppress(FileNotFoundError):
                copy_permissions(target, file)
            write(file)
            _flush_to_disk(file)
        when_free(partial(os.replace, temporary, target))


def _flush_to_disk(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())
    # On macOS that leaves the data in the drive's cache, so a power cut could keep only the rename.
    if sys.platform != "win32" and hasattr(fcntl, "F_FULLFSYNC"):
        try:
            fcntl.fcntl(file.fileno(), fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):  # as on a network drive
                raise


def _host_prefix() -> str:
    return f"{_PREFIX}{zlib.crc32(os.fsencode(platform.node())):08x}-"


@contextmanager
def _temporary_name(folder: str) -> Iterator[str]:
    """Give a name that other saves leave alone, and remove its file afterwards."""
    while True:
        stem = os.path.join(folder, _host_prefix() + secrets.token_hex(8))
        try:
            # On Windows, holding a file open is the lock: it cannot be removed.
            with open(f"{stem}.lock", "xb") as lock:
                if sys.platform != "win32":
                    with suppress(OSError):  # where there are no locks, nothing counts as abandoned
                        fcntl.flock(lock, fcntl.LOCK_EX)
                if os.path.exists(lock.name):  # another save may have removed it before it was locked
                    yield f"{stem}.tmp"
                    return
        finally:
            for suffix in (".tmp", ".lock"):
                with suppress(OSError):
                    os.remove(stem + suffix)


def _remove_abandoned(folder: str) -> None:
    try:
        names = [name for name in os.listdir(folder) if name.startswith(_PREFIX)]
    except OSError:  # a folder can be writable and not readable
        return
    for stem in {match[1] for match in map(_TEMPORARY.fullmatch, names) if match}:
        path = os.path.join(folder, stem)
        if stem.startswith(_host_prefix()) or _idle_seconds(path) > _OTHER_HOSTS_SECONDS:
            with suppress(OSError):
                with suppress(FileNotFoundError):
                    _remove_lock(f"{path}.lock")
                os.remove(f"{path}.tmp")


def _idle_seconds(stem: str) -> float:
    for suffix in (".tmp", ".lock"):
        with suppress(OSError):
            return time.time() - os.lstat(stem + suffix).st_mtime
    return 0


def _remove_lock(path: str) -> None:
    """Raise `OSError` if a save holds it."""
    if sys.platform == "win32":
        os.remove(path)
    else:
        lock = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            os.remove(path)
        finally:
            os.close(lock)
