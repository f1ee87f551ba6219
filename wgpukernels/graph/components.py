"""Grouping rows that pairs link: `connected_components`, and the host side of `wgsl/graph/`."""

import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray
from ..inputs.ids import whole_numbers
from ..inputs.scalars import whole_number
from ..runtime.array import DeviceArray, copy_on_device, device_for
from ..runtime.host import Array, empty_on_host
from ..runtime.limits import ceil_div, split
from ..runtime.memory.buffers import Span
from ..runtime.memory.storage import Pages, Storage
from ..runtime.memory.transfer import download, upload
from ..runtime.shaders.bindings import named_pages
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch
from ..selection.lists import MAX_ITEMS

_HOPS = 64
_OTHER_BINDINGS = 2  # of a kernel, beside the pages of the forest


def connected_components(n: int, i: ArrayLike, j: ArrayLike) -> AnyArray:
    """Label the groups of rows that some pairs link, directly or through other rows.

    Parameters
    ----------
    n : int
        The number of rows.
    i, j : array_like of int, (pairs,)
        The two rows of each pair, as from `pairs_within`. Pairs may repeat, and come in any order.

    Returns
    -------
    int64 array, (n,)
        Each row's component. They are numbered from 0 in the order of their first rows, and a row that is in
        no pair is one by itself. It is on the device if `i` or `j` is.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.connected_components(5, [0, 4], [3, 3]).tolist()
    [0, 1, 2, 0, 0]
    """
    n, batch = whole_number("n", n, 0), Batch(device := device_for(i, j))
    if n > (
        most := min(device.limits.page_words * (device.limits.storage_bindings - _OTHER_BINDINGS), MAX_ITEMS)
    ):
        raise ValueError(f"n must be at most {most:,} on this device, got {n:,}")
    first, second = _rows("i", i, n), _rows("j", j, n)
    if len(first) != len(second):
        raise ValueError(f"i and j must have the same length, got {len(first):,} and {len(second):,}")
    labels, components = empty_on_host((n,), np.int64, "use fewer rows"), Components(batch, n)
    for part in split(range(len(first)), device.limits.chunk_words // 2):
        edges = batch.upload_target(2 * len(part))
        upload(batch, partial(_edges, first, second), part, 2, edges)
        components.join(edges)
    components.number(labels)
    return (
        copy_on_device(device, labels) if isinstance(i, DeviceArray) or isinstance(j, DeviceArray) else labels
    )


def _rows(name: str, value: ArrayLike, n: int) -> Array:
    rows = whole_numbers(name, value)
    if rows.max(initial=-1) >= n:
        raise ValueError(f"{name}[{rows.argmax()}] is {rows.max():,}, and must be below n, which is {n:,}")
    return rows


def _edges(first: Array, second: Array, some: slice) -> Array:
    return np.stack([first[some], second[some]], axis=1, dtype=np.uint32, casting="unsafe")


class Components:
    """The components of so many nodes on the device, as edges come in any order."""

    def __init__(self, batch: Batch, nodes: int) -> None:
        self._batch, self._nodes, self._forest = batch, nodes, Storage(batch.device, nodes, 1)
        for _, span in self._forest.spans(range(nodes)):
            batch.clear(span)

    def join(self, edges: Span) -> None:
        """Take in pairs of node numbers, which start their buffer. The rounds grow as log(nodes)."""
        batch, threads, changed = self._batch, self._batch.tuning.elementwise_threads, self._batch.scratch(1)
        inputs = {"pages": Pages.of(self._forest, 1), "threads": threads}
        pages = named_pages("steps_back", self._forest.pages)
        while True:
            batch.clear(changed)
            batch.launch(
                kernel("graph/hook", **inputs),
                {**pages, "edges": edges.buffer, "changed": changed.buffer},
                groups=ceil_div(edges.words // 2, threads),
                group_terms=4 * threads * VALUE_TERMS,
                params={"edges": edges.words // 2},
            )
            if not download(batch, changed)[0]:
                return
            for _ in range(math.ceil(math.log(self._nodes, _HOPS))):
                batch.launch(
                    kernel("graph/flatten", hops=_HOPS, **inputs),
                    pages,
                    groups=ceil_div(self._nodes, threads),
                    group_terms=8 * threads * VALUE_TERMS,
                    params={"nodes": self._nodes},
                )

    def number(self, labels: Array) -> None:
        """Write each node's component, counting them in the order of their first nodes."""
        self._batch.submit()
        self._forest.read(0, steps_back := np.empty(self._nodes, np.uint32))
        np.take(np.cumsum(steps_back == 0) - 1, np.arange(self._nodes) - steps_back, out=labels)
