"""The smoothest vectors on one component of a graph: the host side of `wgsl/manifold/spectral.wgsl`.

They are the eigenvectors of its Laplacian with the least eigenvalues. A block of random vectors is multiplied
by a Chebyshev polynomial of the Laplacian, which damps all the eigenvalues past the block's own. The host
then solves the small eigenproblem within the block, and that is repeated until the eigenvalues settle.
"""

import math

import numpy as np

from ..graph.weighted import WeightedGraph, launch_items
from ..runtime.host import Array
from ..runtime.limits import ceil_div, round_up, split
from ..runtime.memory.storage import upload_table
from ..runtime.memory.transfer import download
from ..runtime.shaders.bindings import named_pages
from ..runtime.shaders.templates import Params
from ..runtime.submit.launcher import Buffers
from .tables import Table

_SPARE_VECTORS = 5
_MOST_EDGES = 4096  # of a row, as `stride_of` in wgsl/graph/lib/edges.wgsl explains
# A polynomial lifts the smoothest vectors by this much. With more, float32 would lose the block's others.
_GAIN = 50
_LEAST_CUTOFF = 2e-5  # which bounds a polynomial's degree
_MOST_PRODUCTS, _MOST_TURNS = 3000, 30
_TOLERANCE = 0.01  # of an eigenvalue's relative change in one turn
_ROWS_PER_COLUMN = 32  # in each run of rows that a thread sums


def block_width(dim: int) -> int:
    return round_up(1 + dim + max(_SPARE_VECTORS, dim // 4), 4)


def spectral_places(
    graph: WeightedGraph, is_member: Array, dim: int, least_weight: float, seed: int
) -> Array:
    """Give `dim` eigenvectors of the members' normalised Laplacian, after the first, as columns.

    The members are one component under the edges of at least `least_weight`. If they are too few, the last
    vectors are zero.
    """
    block, before, products = _Block(graph, is_member, block_width(dim), least_weight, seed), np.inf, 0
    for _ in range(_MOST_TURNS):
        eigenvalues = block.settle()
        wanted = eigenvalues[:dim].sum()
        if wanted >= before * (1 - _TOLERANCE) or products > _MOST_PRODUCTS:
            break
        before, products = wanted, products + block.damp(np.clip(eigenvalues.max(), _LEAST_CUTOFF, 1))
    table = block.table.on_host()[is_member]
    return np.asarray(table[:, 1 : 1 + dim] * np.sqrt(table[:, :1]))


class _Block:
    def __init__(
        self, graph: WeightedGraph, is_member: Array, width: int, least_weight: float, seed: int
    ) -> None:
        self._graph, self._batch, self._width, self._least_weight = graph, graph.batch, width, least_weight
        self.table = Table(graph.batch, graph.rows, width, is_member[:, None])
        self._other = Table(graph.batch, graph.rows, width)
        self._over_edges("start", seed=seed)
        self._swap()

    def damp(self, cutoff: float) -> int:
        """Damp the eigenvalues from `cutoff` up to 2, which is the largest. Gives the polynomial's degree."""
        centre, radius = (2 + float(cutoff)) / 2, (2 - float(cutoff)) / 2
        degree = math.ceil(math.acosh(_GAIN) / math.acosh(centre / radius))
        for power in range(degree):
            factor = (2 if power else 1) / radius
            self._over_edges(
                "multiply", of_laplacian=-factor, of_block=factor * centre, of_other=-float(power > 0)
            )
            self._swap()
            self._batch.submit()
        return degree

    def settle(self) -> Array:
        """Make the vectors the best eigenvectors in their span. Gives their eigenvalues, least first."""
        self._over_edges("multiply", of_laplacian=1.0, of_block=0.0, of_other=0.0)
        gram, laplacian = self._products()
        # Centring the vectors leaves the constant eigenvector out. Those that depend on others are dropped.
        means = gram[0, 1:] / gram[0, 0]
        variances, axes = np.linalg.eigh(gram[1:, 1:] / gram[0, 0] - np.outer(means, means))
        is_kept = variances > 1e-5 * gram.diagonal()[1:].max() / gram[0, 0]
        basis = axes[:, is_kept] / np.sqrt(variances[is_kept])
        eigenvalues, vectors = np.linalg.eigh(basis.T @ laplacian[1:, 1:] @ basis / gram[0, 0])
        rotation = np.zeros((self._width, self._width), np.float32)
        rotation[:, 1 : 1 + len(vectors)] = np.vstack([-means, np.eye(len(means))]) @ basis @ vectors
        buffers = {"rotation": upload_table(self._batch.device, rotation)}
        for band in self._graph.bands:
            self._launch("rotate", len(band.rows), buffers, {"first_row": band.rows.start}, self._width)
        self._swap()
        return eigenvalues

    def _products(self) -> tuple[Array, Array]:
        width, run_rows, total = self._width, _ROWS_PER_COLUMN * self._width, np.zeros(2 * self._width**2)
        most = max(self._batch.device.limits.staging_words // len(total), 1) * run_rows
        for rows in split(range(self._graph.rows), most):
            partials = self._batch.scratch(ceil_div(len(rows), run_rows) * len(total))
            params = {"first_row": rows.start, "end_row": rows.stop, "run_rows": run_rows}
            self._launch(
                "products", partials.words // (2 * width), {"partials": partials.buffer}, params, 4 * run_rows
            )
            total += (
                download(self._batch, partials).view(np.float32).reshape(-1, len(total)).sum(0, np.float64)
            )
        gram, laplacian = total.reshape(-1, 2, 4).swapaxes(0, 1).reshape(2, width, width)
        return gram, laplacian

    def _over_edges(self, step: str, **params: float) -> None:
        params |= {"least_weight": self._least_weight, "most_edges": _MOST_EDGES}
        for band in self._graph.bands:
            edges = ceil_div(band.size, len(band.rows))
            self._launch(step, len(band.rows), band.buffers, {**params, "first_row": band.rows.start}, edges)

    def _launch(self, step: str, rows: int, buffers: Buffers, params: Params, reads: int) -> None:
        table = self.table
        tables = named_pages("block", table.storage.pages) | named_pages("other", self._other.storage.pages)
        shape = {"pages": table.pages, "quads": table.quads, "step": step}
        launch_items(
            self._batch,
            "manifold/spectral",
            rows * table.quads,
            {**tables, **buffers},
            params,
            reads,
            **shape,
        )

    def _swap(self) -> None:
        self.table, self._other = self._other, self.table
