"""Index files and pickles, which hold the same snapshot. `docs/files.md` describes the format."""

import json
import math
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, BinaryIO, ClassVar, NamedTuple, TypeVar

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike

from ...runtime.host import Array, empty_on_host
from ...runtime.limits import MIB
from ..storage.slabs import SavedArray, mapped
from ..tracebacks import frees_on_error
from .checksums import crc32
from .mapped_files import MappedFile
from .sharing import open_to_read
from .writing import write_whole

FORMAT_VERSION = 4

# Named arrays. "settings" holds one JSON text.
Snapshot = dict[str, Array]
Path = str | os.PathLike[str]

_Setting = TypeVar("_Setting", int, str)
# What zipfile and NumPy raise for bytes that are not what they should be.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    TypeError,
    ValueError,
)
_HEADER_READERS = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}
# `save` does not compress, but a user may. Indexes shrink a few times, and a zip bomb a thousand.
_MOST_EXPANSION = 100
# A zip member's own header: the lengths of its name and its extra fields come last.
_MEMBER_HEADER = struct.Struct("<26xHH")
_ZIP64_FIELD_BYTES = 20
_PADDING_FIELD = 0xD935  # as zip tools that align members write it
_ALIGNMENT = 64
_MAPPED = ("finer.npy", "vectors.npy", "base_links.npy")


class Pieces(NamedTuple):
    """An array that may be larger than memory, as runs of its rows."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    runs: Iterator[tuple[slice, Array]]

    def whole(self) -> Array:
        array = empty_on_host(self.shape, self.dtype, "use `save`, which writes a piece at a time")
        for places, rows in self.runs:
            array[places] = rows
        return array


class State(NamedTuple):
    settings: dict[str, Any]
    arrays: Mapping[str, Array | Pieces]


class Saveable:
    """An index that pickles as a `Snapshot`."""

    _KIND: ClassVar[str]
    _VERSION: ClassVar[int]  # the earliest format that holds one, unless its settings name a later one

    def _state(self) -> State:
        raise NotImplementedError

    def _arrays(self) -> Mapping[str, Array | Pieces]:
        settings, arrays = self._state()
        text = json.dumps({"format_version": self._VERSION, "kind": self._KIND, **settings})
        return {"settings": np.array(text), **arrays}

    @frees_on_error
    def __getstate__(self) -> Snapshot:
        return {
            name: each.whole() if isinstance(each, Pieces) else each for name, each in self._arrays().items()
        }

    @frees_on_error
    def save(self, path: Path | BinaryIO) -> None:
        """Write the index as one `.npz` file, which `load_index` opens.

        Parameters
        ----------
        path : path or binary file object
            No suffix is added. If the save fails, an older file at this path stays whole.

        Examples
        --------
        >>> import wgpukernels as wk
        >>> index = wk.FlatIndex(2)
        >>> ids = index.add([[0, 0], [3, 4], [9, 9]])
        >>> index.save("index.npz")
        >>> len(wk.load_index("index.npz"))
        3
        """
        write_whole(path, lambda file: _write_arrays(file, self._arrays()))


def _write_arrays(file: BinaryIO, arrays: Mapping[str, Array | Pieces]) -> None:
    """As `np.savez`, but a piece at a time, and with each array aligned so that it can be mapped."""
    with zipfile.ZipFile(file, "w") as archive:
        assert archive.fp
        for name, array in arrays.items():
            member = zipfile.ZipInfo(f"{name}.npy")
            used = archive.fp.tell() + _MEMBER_HEADER.size + len(member.filename) + _ZIP64_FIELD_BYTES + 6
            padding = -used % _ALIGNMENT
            member.extra = struct.pack(f"<HHH{padding}x", _PADDING_FIELD, 2 + padding, _ALIGNMENT)
            with archive.open(member, "w", force_zip64=True) as stream:
                if isinstance(array, Pieces):
                    header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
                    npy.write_array_header_1_0(stream, header)
                    for _, rows in array.runs:
                        stream.write(np.ascontiguousarray(rows).data)
                else:
                    npy.write_array(stream, array, allow_pickle=False)


def read_snapshot(path: Path, *, mmap: bool = False) -> Snapshot:
    """Read and check an index file, in memory that is bounded by its size whatever its headers claim.

    Large arrays are mapped, as they may not fit memory. With `mmap` they are `SavedArray`s, to be kept.
    """
    with open_to_read(path) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = [archive.getinfo(name) for name in archive.namelist()]
                _check_expansion(members, os.fstat(file.fileno()).st_size)
                for member in members:
                    _check_contents(file, archive, member)
                return {
                    each.filename.removesuffix(".npy"): _read_array(file, archive, each, mmap=mmap)
                    for each in members
                }
        except _DAMAGE as error:
            raise ValueError(f"it is damaged, or is not an index file ({error!s:.200})") from None


def _check_expansion(members: list[zipfile.ZipInfo], file_size: int) -> None:
    # zipfile expands the other methods without regard to the size that a member declares.
    if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in members):
        raise ValueError("it is compressed by a method other than deflate")
    expanded = sum(each.file_size for each in members)
    if expanded > _MOST_EXPANSION * file_size + MIB:
        raise ValueError(f"its {file_size:,} bytes would expand to {expanded:,}; store it uncompressed")


def _check_contents(whole: BinaryIO, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
    with archive.open(member) as file:  # checks its header, and at its end the checksum
        if member.compress_type != zipfile.ZIP_STORED:
            while file.read(MIB):
                pass
        elif member.compress_size != member.file_size or crc32(_member_bytes(whole, member)) != member.CRC:
            raise ValueError(f"{member.filename} fails its checksum")


def _read_array(whole: BinaryIO, archive: zipfile.ZipFile, member: zipfile.ZipInfo, *, mmap: bool) -> Array:
    with archive.open(member) as file:
        try:
            shape, by_columns, dtype = _HEADER_READERS[npy.read_magic(file)](file)
        except Exception:  # a header is parsed as Python, which can raise almost anything
            raise ValueError(f"{member.filename} has no valid .npy header") from None
        if dtype.hasobject:
            raise ValueError(f"{member.filename} holds a pickle")
        # NumPy allocates what the header claims before it reads.
        if not dtype.itemsize or math.prod(shape) * dtype.itemsize != member.file_size - file.tell():
            raise ValueError(f"{member.filename} is not the size that its header claims")
        is_plain = member.compress_type == zipfile.ZIP_STORED and not by_columns
        if is_plain and member.filename in _MAPPED:
            data = _member_bytes(whole, member)
            array = data[file.tell() :].view(dtype).reshape(shape)
            # NumPy would copy all of an unaligned array to take a few of its rows.
            if mmap and array.flags.aligned:
                kept: SavedArray = array.view(SavedArray)
                kept.file = MappedFile(whole.name, whole.fileno(), lambda: crc32(data) == member.CRC)
                return kept
            return array
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def _member_bytes(file: BinaryIO, member: zipfile.ZipInfo) -> Array:
    data, start = mapped(file.fileno(), os.fstat(file.fileno()).st_size), member.header_offset
    start += _MEMBER_HEADER.size + sum(_MEMBER_HEADER.unpack_from(data.data, start))
    return data[start : start + member.file_size]


def _parse_settings(array: Array | None) -> dict[str, Any]:
    if array is not None and array.dtype.kind == "U" and not array.ndim:
        # Decoded by hand, because NumPy does not check code points.
        text = array.astype(array.dtype.newbyteorder("<")).tobytes().decode("utf-32-le").rstrip("\0")
        with suppress(json.JSONDecodeError, RecursionError):
            if isinstance(settings := json.loads(text), dict):
                return settings
    raise ValueError("it has no readable settings, so it is not an index that `save` wrote")


class Saved:
    """Reads a snapshot, and raises `ValueError` for anything missing or malformed."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._arrays = snapshot
        self._settings = _parse_settings(snapshot.get("settings"))
        self.version = version = self.setting("format_version", int)
        if not 1 <= version <= FORMAT_VERSION:
            raise ValueError(
                f"it has format version {version}, and this release reads up to {FORMAT_VERSION}; "
                "upgrade wgpukernels"
            )

    def assume(self, settings: dict[str, Any], arrays: Snapshot) -> None:
        """Supply what an earlier version did not record."""
        self._settings, self._arrays = self._settings | settings, self._arrays | arrays

    def has(self, setting: str) -> bool:
        return self._settings.get(setting) is not None

    def has_array(self, name: str) -> bool:
        return name in self._arrays

    def setting(self, name: str, kind: type[_Setting]) -> _Setting:
        value = self._settings.get(name)
        if not isinstance(value, kind) or isinstance(value, bool):
            raise ValueError(f"its setting {name!r} is {value!r:.80}, and must be of type {kind.__name__}")
        return value

    def array(self, name: str, dtype: DTypeLike, shape: tuple[int | None, ...]) -> Array:
        """Give a checked array. `dtype` may be a kind, like `np.number`. None in `shape` is any length."""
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
