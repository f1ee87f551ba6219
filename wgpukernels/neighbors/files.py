"""Index files and pickles, which hold the same snapshot. `docs/files.md` describes the format."""

import json
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from tokenize import TokenError
from typing import Any, BinaryIO, ClassVar, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ..runtime.host import Array

FORMAT_VERSION = 2

# Named arrays. "settings" holds one JSON text.
Snapshot = dict[str, Array]
Path = str | os.PathLike[str]

_Setting = TypeVar("_Setting", int, str)
# What zipfile and NumPy raise for bytes that are not what they should be.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, TokenError, ValueError)


class Saveable:
    """An index that pickles as a `Snapshot`."""

    _KIND: ClassVar[str]
    _VERSION: ClassVar[int]  # the earliest format that holds it

    def __getstate__(self) -> Snapshot:
        raise NotImplementedError

    def _snapshot(self, settings: dict[str, Any], arrays: Snapshot) -> Snapshot:
        text = json.dumps({"format_version": self._VERSION, "kind": self._KIND, **settings})
        return {"settings": np.array(text), **arrays}

    def save(self, path: Path) -> None:
        """Write the index to one `.npz` file, exactly at `path`. A failure leaves an older file whole."""
        write_whole(path, lambda file: np.savez(file, **self.__getstate__()))  # type: ignore[arg-type]


def write_whole(path: Path, write: Callable[[BinaryIO], object]) -> None:
    """Write beside the target, and rename, so that a failure leaves an older file whole."""
    name = os.fsdecode(path)
    if not os.path.basename(name):
        raise ValueError(f"path must name a file, got {name!r}")
    target = os.path.realpath(name)
    temporary = os.path.join(os.path.dirname(target), f".{secrets.token_hex(8)}.tmp")
    try:
        with open(temporary, "xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, temporary)
            write(file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise OSError(error.errno, f"cannot save the index: {error.strerror}", name) from None
    finally:
        with suppress(OSError):
            os.remove(temporary)


def read_snapshot(path: Path) -> Snapshot:
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                # NumPy believes a header before the checksum has been seen.
                if damaged := archive.testzip():
                    raise ValueError(f"{damaged} fails its checksum")
                return {
                    name.removesuffix(".npy"): np.lib.format.read_array(
                        archive.open(name), allow_pickle=False
                    )
                    for name in archive.namelist()
                }
        except _DAMAGE as error:
            raise ValueError(f"it is damaged, or is not an index file ({error})") from None


class Saved:
    """Reads a snapshot, and raises `ValueError` for anything missing or malformed."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._arrays = snapshot
        self._settings = json.loads(str(snapshot.get("settings", "null")))
        if not isinstance(self._settings, dict):
            raise ValueError("it has no settings, so it is not an index that `save` wrote")
        self.version = version = self.setting("format_version", int)
        if not 1 <= version <= FORMAT_VERSION:
            raise ValueError(
                f"it has format version {version}, and this release reads up to {FORMAT_VERSION}; "
                "upgrade wgpukernels"
            )

    def assume(self, settings: dict[str, Any], arrays: Snapshot) -> None:
        """Supply what an earlier version did not record."""
        self._settings, self._arrays = self._settings | settings, self._arrays | arrays

    def setting(self, name: str, kind: type[_Setting]) -> _Setting:
        value = self._settings.get(name)
        if not isinstance(value, kind):
            raise ValueError(f"its setting {name!r} is {value!r}, and must be of type {kind.__name__}")
        return value

    def array(self, name: str, dtype: DTypeLike, shape: tuple[int | None, ...]) -> Array:
        """`dtype` may be abstract, such as `np.number`, and None in `shape` is any length."""
        if name not in self._arrays:
            raise ValueError(f"it lacks the array {name!r}")
        array = self._arrays[name]
        fits = array.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
        if not fits or not np.issubdtype(array.dtype, dtype):
            raise ValueError(
                f"its array {name!r}, {array.dtype} of shape {array.shape}, does not fit the rest"
            )
        return array.astype(array.dtype.newbyteorder("="), copy=False)
