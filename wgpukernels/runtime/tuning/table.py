"""How a device runs the kernels best: tiles, workgroup sizes and crossover points.

Every `Tuning` that can be constructed gives right answers. Sizes that bound a result's error, such as
the shape of a reduction's tree, stay with their kernels. A term is one feature of one pair.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any, NamedTuple

# How many features the tile loop takes at a time. With fewer, the longest row would exceed `LOOP_BUDGET`.
TILE_STEP = 8

_WORKGROUP_SIZES = (32, 64, 128, 256)
_CHOICES: dict[str, tuple[int, ...] | range] = {
    "tile_height": (32, 64, 128),
    "tile_width": (32, 64, 128),
    "stream_threads": (32, 64, 128),
    "stream_queries": (1, 2, 4, 8),
    # More would take a workgroup past `LOOP_BUDGET`.
    "selection_unsplit_length": range(1024, 16_385),
    "int8_rows_per_group": range(1, 1 << 32),
    # Up to this k, a recorded search's results fit the smallest binding.
    "recorded_k": range(1025),
    # The streaming loop sums longer rows in another order than a tree does, so their results would differ.
    "tree_dim": range(17),
    "tree_rows_per_step": range(1, 1 << 32),
    "tree_pairs_per_step": range(1, 1 << 62),
    "tree_leaf_rows": (8, 16, 32, 64),
    "tree_threads": _WORKGROUP_SIZES,
    "walk_threads": (32, 64),
    "walk_team": (4, 8),
    "walk_unroll": (2, 4, 8),
    "wide_walk_threads": (128, 256),
    "wide_walk_unroll": (4, 8, 12),
    "walk_visited_short": (64, 128, 256, 512, 1024),
    "walk_visited_long": (64, 128, 256, 512, 1024),
    "build_tasks": range(64, 65_537),
    "link_threads": _WORKGROUP_SIZES,
    "selection_groups": range(1, 1 << 32),
    "elementwise_threads": _WORKGROUP_SIZES,
}


class SelectionShape(NamedTuple):
    """The size of a workgroup that selects the best k, for any k up to `largest_k`.

    It has `threads` threads, and holds `capacity` entries at once.
    """

    largest_k: int
    threads: int
    capacity: int


def _has_form(value: Any, example: Any) -> bool:
    if isinstance(example, tuple):
        return isinstance(value, type(example)) and all(_has_form(each, example[0]) for each in value)
    return isinstance(value, (int, float) if isinstance(example, float) else type(example))


@dataclass(frozen=True, eq=False)
class Tuning:
    """The settings that decide how fast the kernels run on a device.

    The defaults were measured on an NVIDIA H100.
    """

    # Unrolled kernels run faster on a GPU, but take a weak compiler many times as long.
    unrolled: bool = True

    # The tile loop. A workgroup takes tile_height x tile_width pairs, with threads (down, across).
    tile_height: int = 64
    tile_width: int = 64
    light_threads: tuple[int, int] = (8, 8)
    heavy_threads: tuple[int, int] = (16, 16)  # more threads with fewer pairs each, for a costly term
    heavy_cost: int = 4  # the least `Formula.cost` that is heavy
    # Products of rows this long are unrolled further, which is worth taking twice as long to compile.
    unroll_dim: int = 256
    nests_stages: bool = False  # see `Tile`
    matrix_units: bool = True  # whether they multiply rows of bytes, where the runtime offers them
    float_units: bool = True  # whether they multiply rows of floats, for `cdist` and NMF

    # When to compute a Euclidean matrix from inner products. The call must be large enough to repay taking a
    # sample, and packing both operands a second time. The first two also say when `cdist` uses `float_units`.
    expansion_terms: int = 1 << 35
    expansion_rows: int = 1024
    expansion_dim: int = 256
    # The largest share of sampled pairs that may lose their precision that way. Such a pair is redone, which
    # takes about 30 times what the product saves.
    expansion_cancelled_share: float = 1 / 64
    # Matrix units redo the pairs whose squared distance is below some share of their squared norms. They are
    # used if that is at most this, or the registers' own. Past it, clustered rows lose more than they gain.
    expansion_units_share: float = 1 / 2

    # A reduction of products for up to this many rows does not pack the other operand.
    unpacked_rows: int = 192

    # Wide rows are first tried in float32 if a call has this many terms. With fewer, it is cheaper to take
    # their exact differences at once.
    rounding_terms: int = 1 << 30

    # The streaming loop, which serves a few queries. With more, it pays to pack the rows for the tile loop.
    stream_threads: int = 64
    stream_queries: int = 8  # the queries that one workgroup takes
    few_queries: int = 32
    few_queries_long: int = 64  # `few_queries` for long rows, which are slower to pack
    long_dim: int = 512  # a row with more values than this counts as long

    # Selection. The first shape that holds k is used.
    selection_shapes: tuple[SelectionShape, ...] = (
        SelectionShape(16, 32, 64),
        SelectionShape(48, 128, 256),
        SelectionShape(192, 256, 512),
        SelectionShape(640, 256, 1024),
    )
    selection_groups: int = 1024  # the workgroups that keep the device busy
    selection_segment: int = 4096  # when a list is split, the shortest part that a workgroup should get
    selection_unsplit_length: int = 16_384  # splitting a shorter list is not worth the further dispatch

    # Prefilters.
    # A prefilter needs this many rows for each group that it ranks. With fewer, scoring every row is as fast.
    prefilter_rows_per_group: int = 48
    # A prefilter uses products from this row length. Below it they save too little to risk a second pass.
    prefilter_expansion_dim: int = 24
    int8_prefilter: bool = False  # on where `dot4I8Packed` is one instruction
    int8_terms: int = 1 << 36
    int8_queries: int = 256
    int8_dim: int = 24
    # The int8 prefilter ranks at most one group for this many rows. Rescoring a group takes about half as
    # long as prefiltering them.
    int8_rows_per_group: int = 1500
    # A flat index with this many values also keeps its rows in int8, for searches with few queries.
    int8_copy_values: int = 1 << 26
    int8_centres: int = 64  # k-means with fewer centres gains nothing from int8
    # Scoring one centre exactly takes as long as int8 saves on this many centres.
    int8_centres_per_score: int = 40
    # A radius search for many queries always counts its hits first if the rows are shorter than this.
    # Counting then costs less than making room for many hits.
    uncounted_dim: int = 16
    # A pass over wide rows is first tried on a sample if a call has this many queries and terms. With fewer,
    # the trial costs more than it can save.
    trial_queries: int = 256
    trial_terms: int = 1 << 35
    # A pass is skipped if its trial leaves more than this share of the queries unproven, since each of those
    # would pay for two passes.
    trial_unproven_share: float = 1 / 3

    # k-d trees. A step is a node or a row that one query visits.
    tree_dim: int = 16  # longer rows are never pruned
    tree_rows: int = 4096
    tree_queries: int = 8192  # building a tree takes about as long as scanning the rows for this many queries
    tree_pairs: int = 1 << 32  # a build's launches take as long as scanning this many pairs
    kept_tree_pairs: int = 1 << 23  # with fewer pairs, a scan is as quick as walking trees already built
    tree_rows_per_step: int = 32  # when many queries walk at once, a step costs a scan of this many rows
    tree_pairs_per_step: int = 1 << 19  # when one walks alone, a step costs a scan of this many pairs
    tree_leaf_rows: int = 16
    tree_threads: int = 64

    # Recorded calls, which keep their working memory.
    recorded_words: int = 1 << 17  # the most words in each operand of a recorded `cdist`, and in its result
    recorded_k: int = 512

    # Graphs.
    walk_threads: int = 64  # the smallest workgroup of a walk
    walk_team: int = 8  # the threads that share one distance, where rows are long
    walk_unroll: int = 8  # the loads that a thread makes at once
    # The size of a walk's table of visited nodes. With short rows and a short beam it is smaller, so that
    # more walks run at once.
    walk_visited_short: int = 512
    walk_visited_long: int = 1024
    wide_walks: int = 256  # this many walks or fewer would leave cores idle, so each gets a wide workgroup
    wide_walk_threads: int = 256
    wide_walk_unroll: int = 12
    scanned_rows_per_place: int = 600  # scanning this many rows costs as much as one more place in a beam
    # The most tasks in one batch of a build. Past this, comparing a batch with itself costs more than a
    # larger batch saves.
    build_tasks: int = 16_384
    link_threads: int = 64  # the workgroup size of the kernels in which a thread edits one list of links

    elementwise_threads: int = 256

    def __post_init__(self) -> None:
        if fault := next(self._faults(), None):
            raise ValueError(f"invalid tuning: {fault}")

    def _faults(self) -> Iterator[str]:
        """Yield what is wrong with the settings.

        Only the first fault is read, so each check may assume that those before it passed.
        """
        for field in fields(self):
            name, value, kind = field.name, getattr(self, field.name), type(field.default)
            if not _has_form(value, field.default):
                yield f"{name} must be of type {kind.__name__}, like {field.default}, got {value!r}"
            elif name in _CHOICES and value not in _CHOICES[name]:
                yield f"{name} must be in {_CHOICES[name]}, got {value}"
            elif kind is float and not 0 <= value <= 1:
                yield f"{name} must be from 0 to 1, got {value}"
            elif kind is int and value < 0:
                yield f"{name} must be at least 0, got {value}"
        yield from self._tile_faults()
        # A thread takes 16 bytes for each query, or for each of a formula's up to four sums, and 32 more.
        if (max(self.stream_queries, 4) + 2) * self.stream_threads * 16 >= 16_384:
            yield "stream_threads and stream_queries together need more than 16 KiB of workgroup memory"
        yield from self._selection_faults()

    def _tile_faults(self) -> Iterator[str]:
        if self.tile_height + self.tile_width > 192:
            yield "tile_height and tile_width together need more than 16 KiB of workgroup memory"
        for name, grid in (
            ("light_threads", self.light_threads),
            ("heavy_threads", self.heavy_threads),
        ):
            down, across = grid if len(grid) == 2 else (0, 0)
            if down not in (4, 8, 16, 32) or across not in (8, 16, 32) or down * across > 256:
                yield f"{name} must be powers of two, from (4, 8) up to 256 in all, got {grid}"
            rows, columns = self.tile_height // down, self.tile_width // across
            if not (4 <= rows <= 16 and 4 <= columns <= 16 and rows * columns <= 128):
                yield f"{name} must give a thread from 4 x 4 to 8 x 16 pairs, got {rows} x {columns}"

    def _selection_faults(self) -> Iterator[str]:
        shapes = self.selection_shapes
        if not shapes or any(first.largest_k >= second.largest_k for first, second in pairwise(shapes)):
            yield f"selection_shapes must be one or more, with largest_k ascending, got {shapes}"
        for shape in shapes:
            if shape.threads not in _WORKGROUP_SIZES or shape.capacity not in (64, 128, 256, 512, 1024):
                yield f"selection_shapes need powers of two, up to 256 threads and 1,024 entries, got {shape}"
            # With less room it would sort so often as to pass `LOOP_BUDGET`.
            if not 0 < shape.largest_k <= shape.capacity - shape.threads:
                yield f"selection_shapes need room for largest_k and an entry for each thread, got {shape}"

    @property
    def most_selected(self) -> int:
        """The largest k that one workgroup holds. A longer list is sorted whole."""
        return self.selection_shapes[-1].largest_k

    def fewest_tiled(self, dim: int) -> int:
        """Give the number of queries from which the tile loop is used in place of the streaming loop."""
        return 1 + (self.few_queries if dim <= self.long_dim else self.few_queries_long)
