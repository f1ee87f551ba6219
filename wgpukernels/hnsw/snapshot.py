"""A graph's arrays in an index file. `docs/files.md` describes them."""

import numpy as np

from ..index.files.saved_rows import rows_state, saved_codecs
from ..index.files.snapshots import Saved, State
from ..metrics.spec import MetricSpec
from .graph import Graph, Layers
from .resident import ResidentGraph


def graph_state(graph: ResidentGraph) -> State:
    settings, arrays = rows_state(graph.rows, np.arange(graph.table.count), graph.shift)
    table, (levels, base_links, upper_links, entry) = graph.table, graph.layers()
    lists = {"levels": levels, "base_links": base_links, "upper_links": upper_links}
    settings |= {"next_id": table.next_id, "entry": int(entry)}
    return State(settings, {**arrays, "ids": table.ids, "live": table.live, **lists})


def saved_graph(saved: Saved, metric: MetricSpec) -> Graph:
    """Read a graph from a file. It also gives `saved` the settings that the first format lacks."""
    if saved.version == 1:
        dim = saved.array("vectors", np.float32, (None, None)).shape[1]
        saved.assume({"storage": "float32", "seed": 0, "next_id": 0}, {"shift": np.broadcast_to(0.0, dim)})
    codecs = saved_codecs(saved, metric)
    vectors = saved.array("vectors", codecs.stored.empty(1).dtype, (None, None))
    dim = len(saved.array("shift", np.number, (None,)))  # encoded rows need not show it
    if vectors.shape[1] != codecs.stored.empty(dim).shape[1]:
        raise ValueError(f"its array 'shift', of {dim} values, does not fit vectors of shape {vectors.shape}")
    nodes = len(vectors)
    levels = saved.array("levels", np.int64, (nodes,))
    if (levels < 0).any():
        raise ValueError("a node has a negative level")
    base_links = saved.array("base_links", np.uint32, (nodes, None))
    upper_links = saved.array("upper_links", np.uint32, (int(levels.sum()), None))
    layers = Layers(levels, base_links, upper_links, saved.setting("entry", int))
    ids, live = saved.array("ids", np.int64, (nodes,)), saved.array("live", np.bool_, (nodes,))
    return Graph(vectors, ids, live, layers, dim, codecs)
