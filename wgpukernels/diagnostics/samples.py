"""Seeded data, so that `demo` and `selftest` need no other library."""

import numpy as np

from ..runtime.host import Array

_LATENT_DIM = 12


def sample_vectors(rows: int, dim: int, seed: int) -> Array:
    """Draw unit vectors near a low-dimensional surface, which depends on `dim` alone."""
    lift = np.random.default_rng(dim).standard_normal((_LATENT_DIM, dim)) / _LATENT_DIM**0.5
    vectors = np.tanh(np.random.default_rng(seed).standard_normal((rows, _LATENT_DIM)) @ lift)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)


def recall(found: Array, distances: Array) -> float:
    """Give the share of each query's true nearest rows that are among those found."""
    k = found.shape[1]
    truth = np.argpartition(distances, k, axis=1)[:, :k]
    return float((found[:, :, None] == truth[:, None, :]).any(axis=2).mean())
