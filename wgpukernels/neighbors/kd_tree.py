"""A balanced k-d tree of a chunk of rows, built on the device: see `wgsl/neighbors/tree/lib/points.wgsl`."""

from typing import NamedTuple

from ..inputs.chunk import Chunk
from ..metrics.formula import Formula
from ..runtime.limits import Limits, ceil_div, power_of_two
from ..runtime.memory.buffers import Buffer
from ..runtime.shaders.templates import Params, kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch, Buffers
from ..selection.lists import Lists, Wanted, select_entries

# A walk's stack holds a node for each level of a tree of this many rows.
_MOST_ROWS = 1 << 27
_NODE_TERMS = 32 * VALUE_TERMS


class PointLayout(NamedTuple):
    """A point is `quads` groups of four values, each value as `parts` floats."""

    quads: int
    parts: int
    weighted: bool

    @classmethod
    def of(cls, formula: Formula, dim: int) -> "PointLayout":
        return cls(ceil_div(dim, 4), formula.form.parts, formula.weighted)

    @property
    def is_wide(self) -> bool:
        return self.parts > 1

    @property
    def words(self) -> int:
        return 4 * self.quads * self.parts

    def most_rows(self, limits: Limits) -> int:
        """Boxes and padding take at most as much room as the rows."""
        return min(limits.panel_words // (2 * self.words), _MOST_ROWS)


class TreeShape(NamedTuple):
    rows: int
    leaves: int
    leaf_rows: int

    @classmethod
    def of(cls, rows: int, most_leaf_rows: int) -> "TreeShape":
        leaves = power_of_two(max(ceil_div(rows, most_leaf_rows), 2))
        return cls(rows, leaves, ceil_div(rows, leaves))

    @property
    def slots(self) -> int:
        return self.leaves * self.leaf_rows

    @property
    def levels(self) -> list[int]:
        """The number of nodes on each level, from the root."""
        return [1 << level for level in range(self.leaves.bit_length())]

    @property
    def records(self) -> int:
        """A point and a number for each slot, and two of each for a node."""
        return self.slots + 4 * self.leaves

    @property
    def params(self) -> Params:
        return {**self._asdict(), "slots": self.slots}


class KDTree(NamedTuple):
    shape: TreeShape
    points: Buffer
    numbers: Buffer

    @property
    def buffers(self) -> Buffers:
        return {"points": self.points, "numbers": self.numbers}


def build_tree(batch: Batch, rows: Chunk, layout: PointLayout) -> KDTree:
    """Each level sorts every node's rows along one axis, and its children take a half each."""
    shape, threads = TreeShape.of(rows.rows, batch.tuning.tree_leaf_rows), batch.tuning.tree_threads
    source = {**rows.buffers, **({"weights": rows.weights} if rows.weights else {})}

    def launch(name: str, buffers: Buffers, nodes: int, items: int, item_terms: int) -> None:
        batch.launch(
            kernel(f"neighbors/tree/{name}", layout=layout, format=rows.format, threads=threads),
            {**source, **buffers},
            groups=ceil_div(items, threads),
            group_terms=threads * layout.words * item_terms,
            params={**rows.params, **shape.params, "nodes": nodes, "length": shape.slots // nodes},
        )

    order, axes = Lists.empty(batch, 1, shape.slots).buffer, batch.scratch(shape.leaves).buffer
    for nodes in shape.levels[:-1]:
        launch("split_axes", {"order": order, "axes": axes}, nodes, nodes, _NODE_TERMS)
        launch("split_keys", {"order": order, "axes": axes}, nodes, shape.slots, VALUE_TERMS)
        length = shape.slots // nodes
        order = select_entries(batch, Lists(order, nodes, length), Wanted(length)).buffer
        batch.submit()
    tree = KDTree(shape, *(batch.scratch(shape.records * words).buffer for words in (layout.words, 1)))
    for nodes in reversed(shape.levels):
        launch("boxes", {"order": order, **tree.buffers}, nodes, nodes, _NODE_TERMS)
    batch.submit()
    return tree
