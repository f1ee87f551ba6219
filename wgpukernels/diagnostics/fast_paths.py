"""Running, on small arrays, the kernels that only large calls choose."""

import numpy as np

from ..inputs.arguments import to_device
from ..inputs.rows import Rows
from ..metrics.table import METRICS
from ..neighbors.exact import ExactSearch
from ..neighbors.int8_prefilter import sieve_of
from ..runtime.device import current_device
from ..runtime.host import Array
from ..runtime.launcher import Batch
from ..runtime.transfer import download
from ..selection.lists import Wanted
from ..tiles.destination import DeviceDestination
from ..tiles.layout import Dense
from ..tiles.tiling import AllPairs


def expanded_distances(x: Array) -> Array:
    """Give the Euclidean distances between the rows."""
    batch, rows, layout = Batch(current_device()), Rows("x", to_device(x)), Dense(len(x), len(x))
    out = to_device(np.zeros(layout.shape))
    job = AllPairs(batch, METRICS["euclidean"], 0.0, rows, rows, layout)
    job.may_expand = True
    job.run(DeviceDestination(batch, layout, out), False)
    return np.asarray(out)


def sieved_ids(queries: Array, vectors: Array, k: int, metric: str) -> Array:
    """Give the nearest rows. A query that is left in doubt has an id past the last row."""
    batch = Batch(current_device())
    search = ExactSearch(batch, METRICS[metric], 0.0, Rows("vectors", vectors), lambda _: None)
    chunk = Rows("queries", queries).stage(batch, range(len(queries)))
    lists = search.select(chunk, Wanted(k), sieve_of(METRICS[metric]))
    return download(batch, lists.span)[1::2].reshape(-1, k)
