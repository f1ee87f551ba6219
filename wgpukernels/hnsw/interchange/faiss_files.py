"""Running Faiss's reader on a file, with its memory bounded by the file's size."""

import os
import re
import struct
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ...index.files.sharing import open_to_read
from ...runtime.limits import MIB

HEAD_BYTES = 512

# Four letters name the type. The width follows, and no real one fills its four bytes.
_SIGNATURE = re.compile(rb"I[0-9A-Za-z]{3}...\0", re.DOTALL)
_SPARE_BYTES = 16 * MIB
# Faiss makes every inverted list before it reads one, at about this cost each.
_LIST_BYTES = 128
_LATTICE_RADIUS = 16  # the tables of a type that is refused anyway grow steeply with it
# Build no tables for types that are then refused, and open no file of inverted lists for writing.
_FLAGS = ("IO_FLAG_READ_ONLY", "IO_FLAG_SKIP_PRECOMPUTE_TABLE", "IO_FLAG_PQ_SKIP_SDC_TABLE")

_limits_lock = threading.Lock()


def is_faiss_file(head: bytes) -> bool:
    return bool(_SIGNATURE.match(head))


def faiss_module() -> Any:
    """Give Faiss itself, also where `import faiss` gives the stand-in that wraps it."""
    try:
        import faiss
    except ModuleNotFoundError as error:
        message = "reading or making a Faiss index needs Faiss: pip install faiss-cpu"
        raise ModuleNotFoundError(message, name=error.name) from error
    return getattr(faiss, "__wrapped__", faiss)


def read_faiss_file(path: str) -> Any:
    faiss = faiss_module()
    # On Windows, Faiss itself cannot open a path that is not ASCII.
    with open_to_read(path) as file:
        head, budget = file.read(HEAD_BYTES), os.fstat(file.fileno()).st_size + _SPARE_BYTES
        file.seek(0)
        read = faiss.read_index_binary if head.startswith(b"IB") else faiss.read_index
        most_bytes, most_lists = max(budget, _normalization_bytes(head)), budget // _LIST_BYTES
        reader = faiss.PyCallbackIOReader(file.read)
        try:
            with _limits(faiss, vector_byte=most_bytes, loop=most_lists, lattice_r2=_LATTICE_RADIUS):
                return read(reader, sum(getattr(faiss, flag, 0) for flag in _FLAGS))
        except (RuntimeError, MemoryError, UnicodeError) as error:
            cause = re.sub(r"^Error in .*? at \S+:\d+: ", "", str(error), flags=re.DOTALL)
            raise ValueError(
                f"Faiss cannot read it, so it is damaged, of a later Faiss, or not an index ({cause:.300})"
            ) from error


def _normalization_bytes(head: bytes) -> int:
    """Give the byte limit that L2norm needs. Faiss counts it as a matrix, though it stores nothing."""
    width = head[4:8]
    # The width must be there three times, so that one damaged copy cannot raise the limit.
    if re.search(b"VNrm...." + re.escape(2 * width), head, re.DOTALL):
        return 4 * int(struct.unpack("<i", width)[0]) ** 2
    return 0


@contextmanager
def _limits(faiss: Any, **limits: int) -> Iterator[None]:
    """Lower the process's limits on what a file may claim, for a while. Older releases of Faiss have none."""
    with _limits_lock, ExitStack() as restore:
        for name, limit in limits.items():
            if set_limit := getattr(faiss, f"set_deserialization_{name}_limit", None):
                before = getattr(faiss, f"get_deserialization_{name}_limit")()
                restore.callback(set_limit, before)
                set_limit(min(before or limit, limit))  # 0 is no limit
        yield
