"""Cheap passes that narrow a search to a few groups of rows: the host side of `wgsl/screen.wgsl`."""

from dataclasses import dataclass, replace

from ..inputs.rows import Chunk
from ..metrics.table import METRICS, Metric
from ..runtime.buffers import Buffer
from ..runtime.launcher import Batch
from ..runtime.limits import Limits, ceil_div, round_up
from ..runtime.shaders import Kernel, Params, kernel
from ..tiles.packing import Packed, pack
from ..tiles.tiling import BAND_TILES, submission_pairs

# Ranked groups that may be suspect, or misplaced by rounding, before a query is in doubt.
SPARE_GROUPS = 3

# In shorter rows, the norm expansion saves too little to be worth a second try.
_SHORTEST_EXPANDED = 24


@dataclass(frozen=True)
class Screen:
    """`metric.finish` is taken for each pair, and the WGSL `conclude` of their `least` for each group."""

    metric: Metric
    conclude: str = "least"
    bounded: bool = False  # it gives a lower bound, not the distance

    @property
    def group_rows(self) -> int:
        return self.metric.tile.width // self.metric.tile.across

    def groups_in(self, rows: int) -> int:
        return round_up(rows, self.metric.tile.width) // self.group_rows

    def ranked_for(self, k: int) -> int:
        """Give the groups to rank. Those of one tile interleave, so a tie can need all of them."""
        return k + k // 16 + self.metric.tile.across + SPARE_GROUPS + 2

    def most_packed(self, limits: Limits, dim: int) -> int:
        panel = self.metric.tile.width
        return max(limits.chunk_words // self.metric.depth_for(dim) // panel, 1) * panel

    def most_rows(self, limits: Limits, dim: int) -> int:
        by_time = submission_pairs(limits, self.metric, dim) // (BAND_TILES * self.metric.tile.height)
        return max(min(self.most_packed(limits, dim), by_time), 1)

    def pack(self, batch: Batch, chunk: Chunk, side: int) -> Packed:
        panel = self.metric.tile.width if side else self.metric.tile.height
        return pack(
            batch, chunk, self.metric.prepare, panel=panel, depth=self.metric.depth_for(chunk.dim), side=side
        )

    def _kernel(self, dim: int, *, counting: bool) -> Kernel:
        metric, blocks = self.metric, self.metric.blocks_for(dim)
        return kernel(
            "screen",
            metric=metric,
            tile=metric.tile,
            blocks=blocks,
            conclude=self.conclude,
            counting=counting,
        )

    def launch(
        self,
        batch: Batch,
        p: float,
        queries: Chunk,
        right: Packed,
        rows: int,
        output: Buffer,
        count: Params | None = None,
    ) -> None:
        """Screen `rows` packed rows, or count them if `count` says how."""
        tile, dim = self.metric.tile, queries.dim
        left = self.pack(batch, queries, side=0)
        tile_rows, tile_columns = ceil_div(queries.rows, tile.height), ceil_div(rows, tile.width)
        batch.launch(
            self._kernel(dim, counting=bool(count)),
            reads=[left.values, right.values, left.notes, right.notes, right.columns],
            writes=[output],
            groups=tile_rows * tile_columns,
            params={
                "rows": queries.rows,
                "columns": rows,
                "tile_rows": tile_rows,
                "tile_columns": tile_columns,
                "steps": self.metric.depth_for(dim) // tile.step,
                "dim": dim,
                "p": p,
                "zero": 0,
                "slack": slack(dim),
                **(count or {}),
            },
        )


def slack(dim: int) -> float:
    """Bound the error of a.b as a share of |a||b|, and of |a|² + |b|² - 2a.b as a share of |a|² + |b|².

    A sum of d products is off by at most d * 2^-24 of the sum of their magnitudes. The norms and the
    rescoring sum in eight or more parts, which adds under half as much. The rest covers single roundings.
    """
    return (1.5 * dim + 96) * 2.0**-24


_PRODUCTS = replace(METRICS["dot"], prepare="normed")
_LOW_NORM = "(1.0 - params.slack) * noted_squared_norm({}_note)"
_HIGH_NORM = "sqrt(noted_squared_norm({}_note) + UNDERFLOW)"
_EXPANSION = replace(_PRODUCTS, finish=f"fma(-2.0, sum, {_LOW_NORM.format('column')})")
_EXPANDED_SQUARE = f"max(least + {_LOW_NORM.format('row')} - UNDERFLOW, 0.0)"
_BOUNDED_DOT = replace(
    _PRODUCTS, finish=f"fma(-params.slack * {_HIGH_NORM.format('row')}, {_HIGH_NORM.format('column')}, -sum)"
)


def screens_for(metric: Metric, dim: int) -> list[Screen]:
    """Give the screens to try in turn. The last one is tight enough to count with."""
    if metric == METRICS["dot"]:
        return [Screen(_BOUNDED_DOT, bounded=True)]
    if metric.angular:  # rounding ties near rows, and would break those ties its own way
        return [Screen(metric, "least - params.slack", bounded=True)]
    if metric not in (METRICS["euclidean"], METRICS["sqeuclidean"]):
        return [Screen(metric)]
    finish = "root({})" if metric == METRICS["euclidean"] else "{}"
    direct = Screen(METRICS["sqeuclidean"], finish.format("least"))
    expanded = Screen(_EXPANSION, finish.format(_EXPANDED_SQUARE), bounded=True)
    return [expanded, direct] if dim >= _SHORTEST_EXPANDED else [direct]
