"""Searching across components: each of an array's rows looks for the nearest row of another component.

"Nearest" is by mutual reachability, which is the largest of a pair's distance and its two core distances.
The passes of exact search read each row's component and core distance as its tag.
"""

from collections.abc import Hashable
from typing import NamedTuple

from ..runtime.limits import ceil_div
from ..runtime.memory.buffers import Buffer, Span
from ..runtime.memory.storage import Pages, Storage
from ..runtime.shaders.bindings import named_pages
from ..runtime.shaders.templates import Params, kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch, Buffers
from ..selection.keys import NONE
from ..selection.lists import Lists

VERTEX_WORDS = 8  # shared with wgsl/neighbors/lib/vertices.wgsl
_OTHER_BINDINGS = 2  # of a kernel, beside the pages of the table


class Vertices:
    """The table of `wgsl/neighbors/lib/vertices.wgsl`. An edge whose key is past `ceiling` does not count."""

    def __init__(self, batch: Batch, count: int, ceiling: int) -> None:
        limits = batch.device.limits
        if count > (most := limits.page_words // VERTEX_WORDS * (limits.storage_bindings - _OTHER_BINDINGS)):
            raise ValueError(f"x must have at most {most:,} rows on this device, got {count:,}")
        self.batch, self.count, self.ceiling = batch, count, ceiling
        self._table = Storage(batch.device, count * VERTEX_WORDS, VERTEX_WORDS)

    def launch(
        self, path: str, step: str, rows: range, buffers: Buffers, params: Params, reads: int = 1
    ) -> None:
        """Run one step of a kernel with a thread for each of `rows`, which `reads` so many records."""
        threads = self.batch.tuning.elementwise_threads
        inputs: dict[str, Hashable] = {"step": step, "pages": Pages.of(self._table, VERTEX_WORDS)}
        self.batch.launch(
            kernel(path, threads=threads, **inputs),
            {**named_pages("vertices", self._table.pages), **buffers},
            groups=ceil_div(len(rows), threads),
            group_terms=threads * reads * VERTEX_WORDS * VALUE_TERMS,
            params={"first_row": rows.start, "rows": len(rows), "ceiling": self.ceiling, **params},
        )


class Tags(NamedTuple):
    """The tags of one launch's queries and rows, by the names of their bindings."""

    query_tags: Buffer
    row_tags: Buffer


class Across(NamedTuple):
    """What makes a search one across components. Its queries are picked from row `first_query` on."""

    vertices: Vertices
    first_query: int = 0

    def row_tags(self, rows: range, order: Buffer | None = None) -> Span:
        """Give a tag for each row. With an `order` of their places in `rows`, the tags come in that order."""
        return self._tags(rows.start, len(rows), Span(order, 0, len(rows)) if order else None, 1)

    def query_tags(self, picks: Span | None) -> Span:
        """Give each query's tag, and after it the entry that a useful hit must precede."""
        assert picks
        return self._tags(self.first_query, picks.words, picks, 2)

    def with_queries(self, picks: Span | None, row_tags: Span) -> Tags:
        """Give what a launch for these queries binds."""
        return Tags(self.query_tags(picks).buffer, row_tags.buffer)

    def _tags(self, first: int, count: int, picks: Span | None, width: int) -> Span:
        batch = self.vertices.batch
        tags = batch.scratch(2 * width * count)
        buffers = {"tags": tags.buffer, "picks": (picks or batch.scratch(1)).buffer}
        params = {"picks_offset": picks.offset if picks else NONE}
        step = "rows" if width == 1 else "queries"
        self.vertices.launch("neighbors/tags", step, range(first, first + count), buffers, params, width)
        return tags

    def apply(self, found: Lists | Span, queries: int, tags: Tags, first_index: int) -> None:
        """Turn so many queries' distances into reachabilities, and drop those within a component.

        They are lists of entries, or else scores for all the tagged rows, of which dropped ones become NaN.
        """
        batch, is_entries = self.vertices.batch, isinstance(found, Lists)
        length = found.length if isinstance(found, Lists) else found.words // queries
        threads = batch.tuning.elementwise_threads
        batch.launch(
            kernel("neighbors/reach", is_entries=is_entries, threads=threads),
            {"found": found.buffer, **tags._asdict()},
            groups=ceil_div(queries * length, threads),
            params={"queries": queries, "length": length, "first_index": first_index},
        )
