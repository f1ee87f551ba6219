"""A matrix of any size, as blocks: the host side of `wgsl/factorization/blocks_*.wgsl`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from ..inputs.arrays import AnyArray
from ..inputs.chunk import Chunk
from ..inputs.rows import Rows
from ..reduction.fold import Feed
from ..runtime.host import Array
from ..runtime.limits import ceil_div, round_up, split
from ..runtime.memory.buffers import Buffer
from ..runtime.memory.storage import check_size
from ..runtime.memory.transfer import download
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import Batch
from ..tiles.destination import destination_for
from ..tiles.layout import Block, Dense, Placement
from .products import PADDING, Matrix, Multiplier

_TILE_SIDE = 32

Grid = dict[tuple[int, int], Matrix]


@dataclass(frozen=True)
class Blocks:
    """Each block is kept as it is and transposed, since the tile loop reads operands along their rows."""

    row_bands: list[range]
    column_bands: list[range]
    row_major: Grid  # by row band and column band
    transposed: Grid  # the transpose's blocks, by its own bands

    @classmethod
    def zeros(cls, batch: Batch, row_bands: list[range], column_bands: list[range]) -> "Blocks":
        heights, widths = (
            [round_up(len(band), PADDING) for band in side] for side in (row_bands, column_bands)
        )
        check_size(batch.device, 2 * sum(heights) * sum(widths))
        blocks = cls(row_bands, column_bands, {}, {})
        for (i, height), (j, width) in product(enumerate(heights), enumerate(widths)):
            blocks.row_major[i, j] = Matrix(batch.scratch(height * width).buffer, height, width)
            blocks.transposed[j, i] = Matrix(batch.scratch(height * width).buffer, width, height)
            batch.clear(blocks.row_major[i, j].span)
            batch.clear(blocks.transposed[j, i].span)
        return blocks

    @property
    def T(self) -> "Blocks":
        return Blocks(self.column_bands, self.row_bands, self.transposed, self.row_major)

    @property
    def feed(self) -> Feed:
        """Every value, and the padding's zeros."""
        return Feed.of([[block.span] for block in self.row_major.values()])

    def load(self, batch: Batch, source: Rows, power: int) -> None:
        """Copy the matrix in, times 2**power."""
        limits = batch.device.limits
        for part in source.partition(limits).parts(
            source.count if source.resident else limits.staging_words // source.dim
        ):
            self.place(batch, source.stage(batch, part), part, power)
            batch.submit()

    def place(self, batch: Batch, chunk: Chunk, part: range, power: int) -> None:
        """The same, for some of its rows that are on the device."""
        for i, rows in self._crossed(part):
            for j, columns in enumerate(self.column_bands):
                row_major, transposed = self.row_major[i, j], self.transposed[j, i]
                across = ceil_div(len(columns), _TILE_SIDE)
                batch.launch(
                    kernel("factorization/blocks_in"),
                    {
                        "source": chunk.buffer,
                        "row_major": row_major.buffer,
                        "transposed": transposed.buffer,
                    },
                    groups=ceil_div(len(rows), _TILE_SIDE) * across,
                    params={
                        "source_offset": chunk.offset
                        + (rows.start - part.start) * chunk.stride
                        + columns.start,
                        "source_stride": chunk.stride,
                        "rows": len(rows),
                        "columns": len(columns),
                        "across": across,
                        "first_row": rows.start - self.row_bands[i].start,
                        "row_major_stride": row_major.columns,
                        "transposed_stride": transposed.columns,
                        "power": power,
                    },
                )

    def gram(self, products: Multiplier, *, of_ones: bool = False) -> Matrix:
        """Give a factor's transpose times itself, or `of_ones`, its column sums as each row of a matrix."""
        room = products.working("gram", self.row_major[0, 0].columns ** 2)
        for (band, _), block in self.row_major.items():
            left = Matrix(products.ones, block.rows, PADDING, repeated=True) if of_ones else block
            gram = products.multiply(left, block, room, adding=band > 0)
        return gram

    def gram_on_host(self, products: Multiplier, *, of_ones: bool = False) -> Array:
        gram = self.gram(products, of_ones=of_ones)
        return download(products.batch, gram.span).view(np.float32).reshape(gram.rows, -1).astype(np.float64)

    def _crossed(self, rows: range) -> Iterator[tuple[int, range]]:
        for i, band in enumerate(self.row_bands):
            if shared := range(max(band.start, rows.start), min(band.stop, rows.stop)):
                yield i, shared

    def store(self, batch: Batch, out: AnyArray, power: int) -> None:
        """Copy the matrix out, times 2**power."""
        destination, threads = (
            destination_for(batch, Dense(*out.shape), out),
            batch.tuning.elementwise_threads,
        )

        def write(block: Matrix, top: int, output: Buffer, placement: Placement) -> None:
            source = {"source_offset": top * block.columns, "source_stride": block.columns, "power": power}
            batch.launch(
                kernel("factorization/blocks_out", threads=threads),
                {"source": block.buffer, "output": output},
                groups=ceil_div((placement.end_row - placement.first_row) * placement.columns, threads),
                params={**placement.params, **source},
            )

        for (i, j), block in self.row_major.items():
            band, columns = self.row_bands[i], self.column_bands[j]
            for rows in split(band, destination.block_items // len(columns)):
                destination.write(Block(rows, columns), partial(write, block, rows.start - band.start))
        destination.finish()
