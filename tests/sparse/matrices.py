"""Sparse matrices for tests."""

import numpy as np
from scipy import sparse


def zipf(rows, dim, per_row=12, seed=0, dtype=np.float32):
    """Signed values in common and rare columns. Row 3 is empty, and row 5 nearly repeats row 4."""
    rng = np.random.default_rng(seed)
    dense = np.zeros((rows, dim))
    columns = (dim ** rng.random((rows, per_row))).astype(int) - 1
    np.put_along_axis(dense, columns, rng.standard_normal(columns.shape) + 1, 1)
    dense[3], dense[5] = 0, dense[4] * (1 + 1e-5 * rng.standard_normal(dim))
    return sparse.csr_array(dense.astype(dtype))


def messy(matrix):
    """The same matrix with unsorted int64 columns, each entry as two halves, and stored zeros."""
    coo, rng = matrix.tocoo(), np.random.default_rng(0)
    rows = np.concatenate([coo.row, coo.row, np.arange(matrix.shape[0])])
    columns = np.concatenate([coo.col, coo.col, np.full(matrix.shape[0], matrix.shape[1] - 1)])
    values = np.concatenate([coo.data / 2, coo.data / 2, np.zeros(matrix.shape[0], coo.dtype)])
    order = np.lexsort([rng.random(len(rows)), rows])
    starts = np.searchsorted(rows[order], np.arange(matrix.shape[0] + 1))
    result = sparse.csr_matrix((values[order], columns[order], starts), matrix.shape)
    result.indices, result.indptr = result.indices.astype(np.int64), result.indptr.astype(np.int64)
    return result
