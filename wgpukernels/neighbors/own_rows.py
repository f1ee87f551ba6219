"""Leaving each query's own row out of its hits: the host side of `wgsl/neighbors/drop_own.wgsl`."""

from ..runtime.host import Array
from ..runtime.limits import ceil_div
from ..runtime.memory.transfer import upload_numbers
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import Batch
from ..selection.lists import Lists, Wanted, select_entries


def without_own(batch: Batch, lists: Lists, own_rows: Array, k: int) -> Lists:
    """Give the `k` first entries of each list, other than the one for its own row. This spoils `lists`.

    That row need not be first, or there at all: it may have copies, and under "dot" others are nearer.
    """
    threads = batch.tuning.elementwise_threads
    batch.launch(
        kernel("neighbors/drop_own", threads=threads),
        {"own_rows": upload_numbers(batch, own_rows), "entries": lists.buffer},
        groups=ceil_div(lists.lists * lists.length, threads),
        params={"lists": lists.lists, "length": lists.length},
    )
    return select_entries(batch, lists, Wanted(k))
