"""A sparse V, whose fit is computed only at its entries."""

from collections.abc import Iterator
from typing import NamedTuple

from ..inputs.sparse import SparseMatrix
from ..reduction.fold import DIVERGENCE, SQUARED_DIFFERENCES, SQUARES, SUM, Feed, reduce
from ..runtime.limits import ceil_div, round_up
from ..runtime.memory.buffers import Buffer, Span
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch
from ..sparse.segments import Segments, upload_segments
from .blocks import Blocks
from .products import PADDING, Multiplier

_SAMPLING_THREADS = 32


class _Piece(NamedTuple):
    """Some segments of one block. Their owners and columns count from the block's corner."""

    column_band: int
    segments: Segments


class _Side(NamedTuple):
    """The matrix or its transpose."""

    heights: list[int]  # of the row bands
    pieces: list[list[_Piece]]  # of each


def _side(
    batch: Batch, matrix: SparseMatrix, row_bands: list[range], column_bands: list[range], rank: int
) -> _Side:
    words = batch.device.limits.chunk_words

    def pieces(rows: range) -> Iterator[_Piece]:
        for number, columns in enumerate(column_bands):
            for segments in upload_segments(batch, matrix.part(rows, columns), words // rank, words):
                yield _Piece(number, segments)

    return _Side(list(map(len, row_bands)), [list(pieces(rows)) for rows in row_bands])


class SparseData:
    def __init__(self, side: _Side, transposed: _Side) -> None:
        self._side, self._transposed = side, transposed
        self._pieces = [(i, piece) for i, pieces in enumerate(side.pieces) for piece in pieces]

    @classmethod
    def of(
        cls, batch: Batch, matrix: SparseMatrix, row_bands: list[range], column_bands: list[range], rank: int
    ) -> "SparseData":
        """Its values are float32, and `rank` is that of the widest factor, with its padding."""
        return cls(
            _side(batch, matrix, row_bands, column_bands, rank),
            _side(batch, matrix.transposed(), column_bands, row_bands, rank),
        )

    @property
    def T(self) -> "SparseData":
        return SparseData(self._transposed, self._side)

    @property
    def feed(self) -> Feed:
        return Feed.of([[piece.segments.values] for _, piece in self._pieces])

    def multiply(self, products: Multiplier, band: int, other: Blocks, output: Buffer) -> None:
        self._clear(products.batch, band, other, output)
        for piece in self._side.pieces[band]:
            self._add_product(products, piece, piece.segments.values.buffer, other, output)

    def multiply_ratios(
        self, products: Multiplier, band: int, factor: Blocks, other: Blocks, output: Buffer, floor: float
    ) -> None:
        self._clear(products.batch, band, other, output)
        for piece in self._side.pieces[band]:
            ratios = products.working("ratios", max(each.segments.entries for _, each in self._pieces))
            _sample(products.batch, band, piece, factor, other, ratios, floor)
            self._add_product(products, piece, ratios, other, output)

    def _clear(self, batch: Batch, band: int, other: Blocks, output: Buffer) -> None:
        batch.clear(
            Span(output, 0, round_up(self._side.heights[band], PADDING) * other.row_major[0, 0].columns)
        )

    def _add_product(
        self, products: Multiplier, piece: _Piece, values: Buffer, other: Blocks, output: Buffer
    ) -> None:
        batch, block, segments = products.batch, other.row_major[piece.column_band, 0], piece.segments
        threads, quads = batch.tuning.elementwise_threads, block.columns // 4
        partials = products.working(
            "segments", max(each.segments.number for _, each in self._pieces) * block.columns
        )
        batch.launch(
            kernel("factorization/segment_products", threads=threads),
            {
                "starts": segments.starts,
                "columns": segments.columns,
                "values": values,
                "other": block.buffer,
                "partials": partials,
            },
            groups=ceil_div(segments.number * quads, threads),
            group_terms=threads * segments.mean_length * 4 * VALUE_TERMS,
            params={"segments": segments.number, "quads": quads},
        )
        segments.add_up(batch, partials, quads, output)

    def loss(self, batch: Batch, factor: Blocks, other: Blocks, epsilon: float | None) -> float:
        """Where V is zero, the loss sums the fit or its squares: all of that, less the entries' part."""
        pairs = [[each.segments.values, batch.scratch(each.segments.entries)] for _, each in self._pieces]
        for (band, piece), (_, fit) in zip(self._pieces, pairs, strict=True):
            _sample(batch, band, piece, factor, other, fit.buffer, None)
        kl, products = epsilon is not None, Multiplier(batch)
        left, right = (each.gram_on_host(products, of_ones=kl) for each in (factor, other))
        everywhere = float(left[0] @ right[0] if kl else (left * right).sum())
        if not pairs:
            return everywhere
        at_entries = reduce(batch, SUM if kl else SQUARES, Feed.of([pair[1:] for pair in pairs]))
        missed = reduce(batch, DIVERGENCE if kl else SQUARED_DIFFERENCES, Feed.of(pairs), epsilon or 0.0)
        return missed + max(everywhere - at_entries, 0)


def _sample(
    batch: Batch, band: int, piece: _Piece, factor: Blocks, other: Blocks, output: Buffer, floor: float | None
) -> None:
    """Write the fit at a piece's entries, or with a `floor` the entries over it."""
    rows, segments, divides = factor.row_major[band, 0], piece.segments, floor is not None
    batch.launch(
        kernel("factorization/sampled_products", divides=divides, threads=_SAMPLING_THREADS),
        {
            **segments.buffers,
            **({"values": segments.values.buffer} if divides else {}),
            "factor": rows.buffer,
            "other": other.row_major[piece.column_band, 0].buffer,
            "output": output,
        },
        groups=segments.number,
        group_terms=segments.mean_length * rows.columns * VALUE_TERMS,
        params={"quads": rows.columns // 4, "floor": floor or 0.0},
    )
