"""A matrix of any size, as blocks: the host side of `wgsl/blocks_in.wgsl` and `wgsl/blocks_out.wgsl`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

from ..inputs.arguments import AnyArray
from ..inputs.rows import Rows
from ..reduction.fold import BLOCK, Feed
from ..runtime.buffers import Buffer
from ..runtime.launcher import Batch
from ..runtime.limits import ceil_div, round_up, split
from ..runtime.shaders import kernel
from ..runtime.storage import check_size
from ..tiles.destination import destination_for
from ..tiles.layout import Block, Dense, Placement
from .products import PADDING, Matrix

_TILE_SIDE = 32
_THREADS = 256

Grid = dict[tuple[int, int], Matrix]


@dataclass(frozen=True)
class Blocks:
    """Each block is kept as it is and transposed, since the tile loop reads operands along their rows."""

    row_bands: list[range]
    column_bands: list[range]
    straight: Grid  # by row band and column band
    turned: Grid  # the transpose's blocks, by its own bands

    @classmethod
    def zeros(cls, batch: Batch, row_bands: list[range], column_bands: list[range]) -> "Blocks":
        heights, widths = (
            [round_up(len(band), PADDING) for band in side] for side in (row_bands, column_bands)
        )
        check_size(batch.device, 2 * sum(heights) * sum(widths))
        blocks = cls(row_bands, column_bands, {}, {})
        for (i, height), (j, width) in product(enumerate(heights), enumerate(widths)):
            blocks.straight[i, j] = Matrix(batch.scratch(height * width).buffer, height, width)
            blocks.turned[j, i] = Matrix(batch.scratch(height * width).buffer, width, height)
            batch.clear(blocks.straight[i, j].span)
            batch.clear(blocks.turned[j, i].span)
        return blocks

    @property
    def transposed(self) -> "Blocks":
        return Blocks(self.column_bands, self.row_bands, self.turned, self.straight)

    @property
    def partials(self) -> int:
        return sum(ceil_div(block.span.words, BLOCK) for block in self.straight.values())

    @property
    def feed(self) -> Feed:
        """Every value, and the padding's zeros."""
        return Feed(lambda: ([block.span] for block in self.straight.values()), self.partials)

    def load(self, batch: Batch, source: Rows, power: int) -> None:
        """Copy the matrix in, times 2**power."""
        limits = batch.device.limits
        for part in source.parts(
            limits, source.count if source.resident else limits.staging_words // source.dim
        ):
            chunk = source.stage(batch, part)
            for i, rows in self._crossed(part):
                for j, columns in enumerate(self.column_bands):
                    straight, turned = self.straight[i, j], self.turned[j, i]
                    across = ceil_div(len(columns), _TILE_SIDE)
                    batch.launch(
                        kernel("blocks_in"),
                        reads=[chunk.buffer],
                        writes=[straight.buffer, turned.buffer],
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
                            "straight_stride": straight.columns,
                            "turned_stride": turned.columns,
                            "power": power,
                        },
                    )
            batch.submit_paced()

    def _crossed(self, rows: range) -> Iterator[tuple[int, range]]:
        for i, band in enumerate(self.row_bands):
            if shared := range(max(band.start, rows.start), min(band.stop, rows.stop)):
                yield i, shared

    def store(self, batch: Batch, out: AnyArray, power: int) -> None:
        """Copy the matrix out, times 2**power."""
        destination = destination_for(batch, Dense(*out.shape), out)

        def write(block: Matrix, top: int, output: Buffer, placement: Placement) -> None:
            source = {"source_offset": top * block.columns, "source_stride": block.columns, "power": power}
            batch.launch(
                kernel("blocks_out"),
                reads=[block.buffer],
                writes=[output],
                groups=ceil_div((placement.end_row - placement.first_row) * placement.columns, _THREADS),
                params={**placement.params, **source},
            )

        for (i, j), block in self.straight.items():
            band, columns = self.row_bands[i], self.column_bands[j]
            for rows in split(band, destination.block_items // len(columns)):
                destination.write(Block(rows, columns), partial(write, block, rows.start - band.start))
        destination.finish()
