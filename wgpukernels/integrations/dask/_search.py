"""Searching every shard, and merging their hits."""

from functools import partial
from typing import Any

import numpy as np

import wgpukernels as wk

from ...index.ids.table import IdTable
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
    rows, table = np.atleast_2d(queries), contents.table
    filters = {name: _filter(name, value, len(rows), table) for name, value in filters.items()}
    step, merged = rows_in_piece(rows), []
    for first in range(0, max(len(rows), 1), step):
        part = slice(first, first + step)
        own = {name: each[part] if isinstance(each, list) else each for name, each in filters.items()}
        asked = range(len(rows))[part]
        question = partial(_replica.hits, queries=rows[part], asked=asked, k=k, options=options | own)
        merged.append(_merged(cluster.ask(contents.shards, question), table))
    distances, ids = (np.concatenate(parts) for parts in zip(*merged, strict=True))
    return wk.Neighbors(distances, ids) if queries.ndim == 2 else wk.Neighbors(distances[0], ids[0])


def _filter(name: str, value: Any, queries: int, table: IdTable) -> Array | list[Array | None] | None:
    """Read `allow` or `exclude` as an array of ids, or as a list with one such array for each query.

    Repeats are dropped, so that no shard can mistake a run of 0s and 1s for a mask.
    """

    def ids(name: str, value: Any) -> Array | None:
        if isinstance(value, wk.Filter):
            raise TypeError(f"{name} is a Filter, which belongs to one index; pass the shards its ids")
        return None if value is None else np.unique(filter_ids(name, value, table.mask_lengths))

    if (entries := per_query(name, value, queries)) is None:
        return ids(name, value)
    return [ids(f"{name}[{query}]", entry) for query, entry in enumerate(entries)]


def _merged(parts: list[wk.Neighbors], table: IdTable) -> wk.Neighbors:
    """Keep the k nearest of the shards' hits, with ties in the order of insertion and padding last."""
    distances, ids = (np.hstack(arrays) for arrays in zip(*parts, strict=True))
    k = distances.shape[1] // len(parts)
    contends = (distances <= np.partition(distances, k - 1)[:, k - 1 : k]) & (ids >= 0)
    inserted = np.full(ids.shape, table.count)
    inserted[contends] = table.find(ids[contends])
    places = np.lexsort((inserted, distances))[:, :k]
    return wk.Neighbors(np.take_along_axis(distances, places, 1), np.take_along_axis(ids, places, 1))
