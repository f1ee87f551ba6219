"""Reading the graph out of an hnswlib index or file, and writing such a file.

A file is little-endian, with no magic number, checksum, metric or ef. After the header comes a record a
node: a link list, the float32 vector and a u64 label. Then, for each node, a u32 byte length and a link
list for each of its upper layers. A link list is a u16 count, two more bytes (in a record, bit 0 of the
first marks a deleted node) and a fixed number of u32 slots, stale past the count.
"""

import math
import struct
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ...index.files.sharing import open_to_read
from ...runtime.host import Array
from ...runtime.limits import split
from ..graph import DEFAULT_EF, NO_LINK, Foreign, Graph, Layers, upper_starts
from .sources import check_ids, is_path

_HEADER = struct.Struct("<6QiI3QdQ")
_SPACES = {"l2": "euclidean", "ip": "dot", "cosine": "cosine"}
_DELETED = 1 << 16
_COUNT_MASK = 0xFFFF
_WRITTEN_WORDS = 1 << 22
_WHY_REPEATED = (
    "hnswlib's add_items(replace_deleted=True), given a label that is in use, fills a deleted slot and "
    "leaves the old row live. Update rows without replace_deleted. To keep one row for each label, take "
    "ids = index.get_ids_list() and call hnsw_build(index.get_items(ids), metric, ids=ids)"
)


class _Header(NamedTuple):
    """The file's fields, named as in the state of an `hnswlib.Index`."""

    offset_level0: int
    max_elements: int
    cur_element_count: int
    size_data_per_element: int
    label_offset: int
    offset_data: int
    max_level: int
    enterpoint_node: int
    max_M: int
    max_M0: int
    M: int
    mult: float
    ef_construction: int

    def is_valid(self) -> bool:
        return (
            self.offset_level0 == 0
            and 0 < self.max_M <= self.max_M0 <= _COUNT_MASK
            and self.offset_data == 4 * (self.max_M0 + 1)
            and self.offset_data < self.label_offset == self.size_data_per_element - 8 < 1 << 32
            and self.label_offset % 4 == 0
            and self.cur_element_count <= self.max_elements
        )


def is_hnswlib_file(head: bytes) -> bool:
    return len(head) >= _HEADER.size and _Header(*_HEADER.unpack_from(head)).is_valid()


def is_hnswlib_index(source: Any) -> bool:
    return hasattr(source, "mark_deleted")


def read_hnswlib(source: Any) -> Foreign:
    if is_path(source):
        return _read_file(Path(source))
    if not is_hnswlib_index(source):
        raise TypeError(f"index_or_path must be an hnswlib.Index or a path, got {type(source).__name__}")
    state = source.__getstate__()[0]
    if not state["index_inited"]:
        raise ValueError("it has no graph, because init_index or load_index was never called")
    header = _Header(*(state[field] for field in _Header._fields))
    levels = state["element_levels"][: header.cur_element_count].astype(np.int64)
    graph = _graph(header, state["data_level0"].view(np.uint32), levels, state["link_lists"].view(np.uint32))
    return Foreign(graph, _SPACES[state["space"]], header.ef_construction, state["ef"])


def _read_file(path: Path) -> Foreign:
    size = path.stat().st_size
    if size < _HEADER.size or size % 4:
        raise ValueError(f"at {size:,} bytes it is cut short, or not an hnswlib file")
    with open_to_read(path) as file:
        words = np.asarray(np.memmap(file, "<u4", mode="r"))
    header = _Header(*_HEADER.unpack_from(words.data))
    if not header.is_valid():
        raise ValueError("its header is damaged, or it is not an hnswlib file")
    records_end = (_HEADER.size + header.cur_element_count * header.size_data_per_element) // 4
    if records_end + header.cur_element_count > len(words):
        raise ValueError(f"it is cut short: {size:,} bytes cannot hold {header.cur_element_count:,} nodes")
    levels, upper = _split_upper_layers(words[records_end:], header)
    graph = _graph(header, words[_HEADER.size // 4 : records_end], levels, upper)
    return Foreign(graph, None, header.ef_construction, DEFAULT_EF)


def _split_upper_layers(words: Array, header: _Header) -> tuple[Array, Array]:
    """Give each node's level, and the link lists without the lengths between them."""
    list_words = header.max_M + 1
    lengths = words.astype(np.uint32).data
    places, place = [], 0
    for node in range(header.cur_element_count):
        if place >= len(lengths) or lengths[place] % (4 * list_words):
            raise ValueError(f"its upper layers are damaged or cut short at node {node}")
        places.append(place)
        place += 1 + lengths[place] // 4
    if place != len(words):
        raise ValueError("its upper layers are damaged or cut short: they do not end where the file does")
    return words[places].astype(np.int64) // (4 * list_words), np.delete(words, places)


def _graph(header: _Header, record_words: Array, levels: Array, upper_words: Array) -> Graph:
    nodes = header.cur_element_count
    records = record_words.reshape(nodes, header.size_data_per_element // 4)
    if nodes and levels.max() != header.max_level:
        raise ValueError(f"its header says {header.max_level} upper layers, and its nodes {levels.max()}")
    # The file has no checksum, but a zeroed block shows here. No true list is all zero bytes: hnswlib links
    # every node that it inserts, and a list that updates have emptied keeps stale slots.
    if nodes > 1 and (zeroed := np.flatnonzero(~records[:, : header.max_M0 + 1].any(axis=1))).size:
        raise ValueError(f"it is damaged: the links of node {zeroed[0]} are all zero bytes")
    ids, live = records[:, -2:].copy().view(np.int64).reshape(nodes), records[:, 0] & _DELETED == 0
    check_ids(ids[live], _WHY_REPEATED)
    vectors = records[:, header.offset_data // 4 : header.label_offset // 4].view(np.float32)
    base_links = _links(records[:, : header.max_M0 + 1])
    upper_links = _links(upper_words.reshape(-1, header.max_M + 1))
    layers = Layers(levels, base_links, upper_links, header.enterpoint_node)
    return Graph(vectors, ids, live, layers, dim=vectors.shape[1])


def _links(lists: Array) -> Array:
    counts, slots = lists[:, :1] & _COUNT_MASK, lists[:, 1:]
    if counts.max(initial=0) > slots.shape[1]:
        raise ValueError(f"it is damaged: a list of {slots.shape[1]} slots claims {counts.max()} links")
    return np.where(np.arange(slots.shape[1]) < counts, slots, np.uint32(NO_LINK))


def write_hnswlib(foreign: Foreign, file: BinaryIO) -> None:
    vectors, ids, layers = foreign.graph.vectors, foreign.graph.ids, foreign.graph.layers
    (nodes, dim), (base_width, upper_width) = vectors.shape, layers.widths
    record_words = base_width + 1 + dim + 2
    header = _Header(
        offset_level0=0,
        max_elements=nodes,
        cur_element_count=nodes,
        size_data_per_element=4 * record_words,
        label_offset=4 * (record_words - 2),
        offset_data=4 * (base_width + 1),
        max_level=int(layers.levels.max(initial=-1)),
        enterpoint_node=layers.entry if nodes else NO_LINK,
        max_M=upper_width,
        max_M0=base_width,
        M=upper_width,
        mult=1 / math.log(max(upper_width, 2)),
        ef_construction=max(foreign.ef_construction, upper_width),
    )
    file.write(_HEADER.pack(*header))
    for part in split(range(nodes), _WRITTEN_WORDS // record_words):
        rows = slice(part.start, part.stop)
        fields = _counted(layers.base_links[rows]), vectors[rows], ids[rows].view(np.uint32).reshape(-1, 2)
        file.write(np.hstack([field.view(np.uint32) for field in fields]).data)
    list_words = upper_width + 1
    lists = _counted(layers.upper_links).reshape(-1)
    byte_lengths = 4 * list_words * layers.levels
    file.write(np.insert(lists, upper_starts(layers.levels) * list_words, byte_lengths).data)


def _counted(links: Array) -> Array:
    return np.column_stack([np.count_nonzero(links != NO_LINK, axis=1).astype(np.uint32), links])
