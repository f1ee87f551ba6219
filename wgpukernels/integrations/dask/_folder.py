"""A sharded index's folder. `docs/dask.md` describes the format.

Everything is in one zip file, so that a single rename replaces the whole index, and nothing is ever deleted.
"""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ...index.files.sharing import open_to_read
from ...index.files.writing import write_whole
from ...inputs.ids import MAX_ID, check_distinct
from ...inputs.scalars import one_of, positive_int, whole_number
from ...metrics.resolution import index_metric
from . import _arrays, _replica
from ._arrays import Array
from ._cluster import Cluster
from ._contents import Contents
from ._settings import KINDS, Settings
from ._shard import Shard

FILE_NAME, FORMAT, FORMAT_VERSION = "wgpukernels-shards.zip", "wgpukernels-shards", 1
_LISTS = ("ids.int64", "serials.int64")

Folder = str | os.PathLike[str]

# What zipfile and json raise for bytes that are not what they should be. A missing part is a `KeyError`.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    json.JSONDecodeError,
    EOFError,
    KeyError,
    OSError,
    OverflowError,
    RuntimeError,
    TypeError,
    UnicodeError,
)


def write_folder(folder: Folder, cluster: Cluster, settings: Settings, contents: Contents) -> None:
    table = contents.table
    counts = {"next_id": table.next_id, "shards": len(contents.shards)}
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, **settings._asdict(), **counts}

    def write(file: BinaryIO) -> None:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("settings.json", json.dumps(header, default=_plain))
            for name, numbers in zip(_LISTS, (table.ids, contents.serials[: table.count]), strict=True):
                archive.writestr(name, numbers[table.live].astype("<i8").tobytes())
            for number in range(len(contents.shards)):
                try:
                    pieces = cluster.file_pieces(contents.shards, number)
                except OSError as error:  # which `write_whole` would take for a fault of the file
                    raise RuntimeError(f"cannot fetch shard {number} from its worker: {error}") from error
                with archive.open(f"shard-{number}.npz", "w", force_zip64=True) as member:
                    member.writelines(pieces)

    Path(folder).mkdir(parents=True, exist_ok=True)
    write_whole(Path(folder, FILE_NAME), write)


def _plain(option: Any) -> Any:
    """Give an option that is a NumPy number, or a type, in a form that JSON has."""
    return option.item() if isinstance(option, np.generic | np.ndarray) else np.dtype(option).name


def read_folder(folder: Folder, cluster: Cluster) -> tuple[Settings, Contents]:
    """Copy the folder's shards to the journal, and open them on the workers."""
    path = Path(folder, FILE_NAME)
    try:
        with open_to_read(path) as file:
            with _damage_explained():
                archive = zipfile.ZipFile(file)
                settings, next_id, count = _parsed(json.loads(archive.read("settings.json")))
                ids, serials = (np.frombuffer(archive.read(name), "<i8").astype(np.int64) for name in _LISTS)
                sizes = [archive.getinfo(f"shard-{number}.npz").file_size for number in range(count)]
            shards = [Shard.of_file(cluster.journal, _pieces(archive, number)) for number in range(count)]
        # Shards are placed by their rows, and until they are open, their files' sizes stand in for those.
        held = cluster.ask(_counted(shards, sizes), partial(_replica.checked_serials, settings=settings))
        return settings, _joined(shards, held, ids, serials, next_id)
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)!r}: {error}") from None


@contextmanager
def _damage_explained() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(f"it is damaged, or `ShardedIndex.save` did not write it ({error!s:.200})") from None


def _parsed(header: Any) -> tuple[Settings, int, int]:
    """Give the settings, the next default id and the number of shards."""
    if header["format"] != FORMAT:
        raise ValueError(f"its format is {header['format']!r:.80}, not {FORMAT!r}")
    if (version := positive_int("format_version", header["format_version"])) > FORMAT_VERSION:
        raise ValueError(
            f"it has format version {version}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade wgpukernels"
        )
    kind, dim = one_of("kind", header["kind"], tuple(KINDS)), positive_int("dim", header["dim"])
    settings = Settings(kind, dim, index_metric(header["metric"]).name, dict(header["options"]))
    next_id = whole_number("next_id", header["next_id"], 0, MAX_ID + 1)
    return settings, next_id, positive_int("shards", header["shards"])


def _pieces(archive: zipfile.ZipFile, number: int) -> Iterator[bytes]:
    with _damage_explained(), archive.open(f"shard-{number}.npz") as member:
        yield from iter(partial(member.read, _arrays.PIECE_BYTES), b"")


def _counted(shards: list[Shard], counts: list[int]) -> list[Shard]:
    return [replace(shard, rows=rows) for shard, rows in zip(shards, counts, strict=True)]


def _joined(shards: list[Shard], held: list[Array], ids: Array, serials: Array, next_id: int) -> Contents:
    """Give the contents of loaded shards, from the serials that each has `held`, and the file's lists."""
    check_distinct(ids)
    found, counts = np.concatenate(held), [len(each) for each in held]
    order = np.argsort(found)
    if len(ids) != len(serials) or not np.array_equal(serials, found[order]) or not np.diff(serials).all():
        raise ValueError("its shards do not hold the ids that it lists")
    owners = np.repeat(np.arange(len(shards)), counts)[order]
    return Contents.of(_counted(shards, counts), ids, owners, serials, next_id)
