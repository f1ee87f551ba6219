"""Seeded data and a small graph, so that `demo` and `selftest` need no other library."""

import numpy as np

from ..distance.pairwise import cdist
from ..hnsw.graph import DEFAULT_EF, NO_LINK, Graph, Imported, upper_rows
from ..hnsw.index import HNSWIndex
from ..runtime.host import Array

_LATENT_DIM = 12
_M = 16


def sample_vectors(rows: int, dim: int, seed: int) -> Array:
    """Draw unit vectors near a low-dimensional surface, which depends on `dim` alone."""
    lift = np.random.default_rng(dim).standard_normal((_LATENT_DIM, dim)) / _LATENT_DIM**0.5
    vectors = np.tanh(np.random.default_rng(seed).standard_normal((rows, _LATENT_DIM)) @ lift)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)


def sample_index(vectors: Array, metric: str) -> HNSWIndex:
    """Link each node to its exact neighbours on every layer. That is quadratic, so for samples only."""
    nodes = len(vectors)
    levels = np.random.default_rng(0).geometric(1 - 1 / _M, nodes) - 1
    owners, layers = upper_rows(levels)
    upper_links = np.empty((len(owners), _M), np.uint32)
    for layer in range(1, levels.max() + 1):
        upper_links[layers == layer] = _nearest(vectors, owners[layers == layer], _M)
    base_links = _nearest(vectors, np.arange(nodes), 2 * _M)
    graph = Graph(
        vectors, np.arange(nodes), np.ones(nodes, bool), levels, base_links, upper_links, int(levels.argmax())
    )
    return HNSWIndex._import(lambda _: Imported(graph, metric, 2 * _M, DEFAULT_EF), None, metric)


def _nearest(vectors: Array, members: Array, width: int) -> Array:
    distances = np.asarray(cdist(vectors[members], vectors[members], "cosine"))
    np.fill_diagonal(distances, np.inf)
    count = min(width, len(members) - 1)
    links = np.full((len(members), width), NO_LINK, np.uint32)
    links[:, :count] = members[np.argpartition(distances, count, axis=1)[:, :count]]
    return links


def recall(found: Array, distances: Array) -> float:
    """Give the share of each query's true nearest rows that are among those found."""
    k = found.shape[1]
    truth = np.argpartition(distances, k, axis=1)[:, :k]
    return float((found[:, :, None] == truth[:, None, :]).any(axis=2).mean())
