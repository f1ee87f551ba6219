"""Searching every shard, and merging their hits."""

from functools import partial
from typing import Any

import numpy as np

import wgpukernels as wk

from ...inputs.ids import filter_ids, per_query
from . import _replica
from ._arrays import Array, rows_in_piece
from ._cluster import Cluster
from ._contents import Contents


def search_shards(
    cluster: Cluster,
    contents: Contents,
    queries: Array,
    k: int,
    filters: dict[str, Any],
    options: dict[str, Any],
) -> wk.Neighbors:
    rows = np.atleast_2d(queries)
    filters = {name: _filter(name, value, len(rows), contents) for name, value in filters.items()}
    step, merged = rows_in_piece(rows), []
    for first in range(0, max(len(rows), 1), step):
        part = slice(first, first + step)
        own = {name: each[part] if isinstance(each, list) else each for name, each in filters.items()}
        asked = range(len(rows))[part]
        question = partial(_replica.hits, queries=rows[part], asked=asked, k=k, options=options | own)
        merged.append(_merged(cluster.ask(contents.shards, question), contents))
    distances, ids = (np.concatenate(parts) for parts in zip(*merged, strict=True))
    return wk.Neighbors(distances, ids) if queries.ndim == 2 else wk.Neighbors(distances[0], ids[0])


def _filter(name: str, value: Any, queries: int, contents: Contents) -> Array | list[Array | None] | None:
    """Read `allow` or `exclude` as an array of serials, or as a list with one such array for each query."""

    def serials(name: str, value: Any) -> Array | None:
        if isinstance(value, wk.Filter):
            raise TypeError(f"{name} is a Filter, which belongs to one index; pass the shards its ids")
        if value is None:
            return None
        return contents.serials_of(filter_ids(name, value, contents.table.mask_lengths).reshape(-1))

    if (entries := per_query(name, value, queries)) is None:
        return serials(name, value)
    return [serials(f"{name}[{query}]", entry) for query, entry in enumerate(entries)]


def _merged(parts: list[wk.Neighbors], contents: Contents) -> wk.Neighbors:
    """Keep the k nearest of the shards' hits, with ties in the order of insertion and padding last."""
    distances, serials = (np.hstack(arrays) for arrays in zip(*parts, strict=True))
    places = np.lexsort((serials.astype(np.uint64), distances))[:, : distances.shape[1] // len(parts)]
    ids = contents.ids_of(np.take_along_axis(serials, places, 1))
    return wk.Neighbors(np.take_along_axis(distances, places, 1), ids)
