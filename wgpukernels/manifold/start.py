"""Where the rows of a map start. Each function gives float places of any scale, on the host."""

from typing import Any

import numpy as np

from ..distance.cdist_reduce import cdist_reduce
from ..distance.pairwise import cdist
from ..graph.weighted import WeightedGraph
from ..inputs.sparse import SparseMatrix
from ..runtime.host import Array
from .spectral import spectral_places

Matrix = Any  # a checked array or `SparseMatrix`, both of which the public functions take

_SIDE, _JITTER = 10, 1e-4
_LANDMARKS, _SPARE_AXES, _AXIS_TURNS = 4096, 10, 12
_PIECE_LANDMARKS, _PIECE_SAMPLES = 256, 1024
# A piece of the graph gets a spectral start of its own if it has this share of the rows, and this many.
_LARGE_SHARE, _LARGE_ROWS = 1 / 32, 8
_SMALL_RADIUS = 0.002


def framed(places: Array, rng: np.random.Generator) -> Array:
    """Stretch each axis from 0 to 10, as umap-learn does, and move equal rows slightly apart."""
    columns = np.array(places.T, np.float64, order="C")
    columns -= columns.min(axis=1, keepdims=True)
    sides = columns.max(axis=1, keepdims=True)
    columns /= np.where(sides > 0, sides, 1)
    columns *= _SIDE
    return np.asarray(columns.T + _JITTER * rng.random(places.shape, np.float32))


def principal_places(
    x: Matrix, dim: int, packed: bool | int, rng: np.random.Generator, most_landmarks: int = _LANDMARKS
) -> Array:
    """Project the rows on the principal axes of a sample of them.

    It needs only distances to those landmarks, as in classical scaling, so any kind of rows will do.
    """
    count = x.shape[0]
    landmarks = _only(x, np.sort(rng.choice(count, min(count, most_landmarks), replace=False)))
    # Between rows of bits, the Hamming distance is in proportion to the squared Euclidean one.
    metric, term = ("hamming", "d * unit * v") if packed else ("euclidean", "(d * unit) * (d * unit) * v")
    distances = np.nan_to_num(np.asarray(cdist(landmarks, landmarks, metric, packed=packed, progress=False)))
    unit = 1 / max(float(distances.max()), 1e-37)
    squares = (distances.astype(np.float64) * unit) ** (1 if packed else 2)
    squares -= squares.mean(axis=0)
    variances, vectors = _largest_eigenpairs(squares.mean(axis=1, keepdims=True) - squares, dim, rng)
    places = np.zeros((count, dim), np.float32)
    for axis in range(min(dim, int(np.count_nonzero(variances > 1e-5 * variances[-1])))):
        weights = (vectors[:, -1 - axis] / -np.sqrt(variances[-1 - axis])).astype(np.float32)
        places[:, axis] = cdist_reduce(
            x,
            landmarks,
            metric,
            apply=term,
            values=weights,
            params={"unit": unit},
            packed=packed,
            progress=False,
        )
    return np.nan_to_num(places, posinf=0, neginf=0)


def _largest_eigenpairs(matrix: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Give at least `count` of a symmetric matrix's, if it has so many, with the largest last."""
    basis = rng.standard_normal((len(matrix), count + _SPARE_AXES))
    for _ in range(_AXIS_TURNS):
        basis = np.linalg.qr(matrix @ basis)[0]
    values, vectors = np.linalg.eigh(basis.T @ matrix @ basis)
    return values, basis @ vectors


def spectral_start(
    graph: WeightedGraph,
    x: Matrix,
    dim: int,
    least_weight: float,
    packed: bool | int,
    rng: np.random.Generator,
) -> Array:
    """Give each large piece of the graph its spectral places, around a centre that its rows decide."""
    pieces, seed = graph.components(least_weight), int(rng.integers(2**32))
    sizes = np.bincount(pieces)
    if len(sizes) == 1:
        return spectral_places(graph, pieces == 0, dim, least_weight, seed)
    centres = _centres(x, pieces, dim, packed, rng)
    places = centres[pieces] + _SMALL_RADIUS * rng.random((len(pieces), dim), np.float32)
    large = np.flatnonzero(sizes >= max(_LARGE_SHARE * len(pieces), _LARGE_ROWS))
    for piece in large:
        is_member, others = pieces == piece, centres[large[large != piece]]
        own = spectral_places(graph, is_member, dim, least_weight, seed)
        radius = np.linalg.norm(others - centres[piece], axis=1).min(initial=4) / 2
        places[is_member] = centres[piece] + own * (max(radius, _SMALL_RADIUS) / np.abs(own).max())
    return np.asarray(places)


def _centres(x: Matrix, pieces: Array, dim: int, packed: bool | int, rng: np.random.Generator) -> Array:
    """Give the mean principal place of each piece, between -1 and 1, from its first row and a sample."""
    is_sampled = np.diff(np.maximum.accumulate(pieces), prepend=-1) > 0
    is_sampled[rng.integers(len(pieces), size=_PIECE_SAMPLES)] = True
    rows = np.flatnonzero(is_sampled)
    places = principal_places(_only(x, rows), dim, packed, rng, _PIECE_LANDMARKS)
    sums = np.stack([np.bincount(pieces[rows], column) for column in places.T], axis=1)
    centres = sums / np.bincount(pieces[rows])[:, None]
    centres -= centres.mean(axis=0)
    return np.asarray(centres / (np.abs(centres).max() or 1), np.float32)


def _only(x: Matrix, rows: Array) -> Matrix:
    return x.only(rows) if isinstance(x, SparseMatrix) else x[rows]
