"""Similarity scores."""

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arguments import AnyArray, real_array, resident
from ..runtime.array import DeviceArray, empty_on_device, location
from ..runtime.launcher import Batch
from ..runtime.limits import ceil_div
from ..runtime.shaders import kernel
from .metrics import SEARCH_METRICS, search_metric_name
from .results import Neighbors

_VALUES_PER_GROUP = 1024


def similarity_scores(distances: ArrayLike, metric: str) -> AnyArray:
    """Turn search distances into float32 scores that rise with similarity.

    cosine gives 1 - d, euclidean 1 / (1 + d), and dot (1 - d) / 2.
    """
    if isinstance(distances, Neighbors):
        raise TypeError("distances must be an array, got a whole search result; pass its .distances")
    formula = SEARCH_METRICS[search_metric_name(metric)].score
    given = real_array("distances", distances)
    source, source_words = location(resident("distances", given))
    scores = empty_on_device(source.device, given.shape, np.float32, "score slices of the distances")
    target, target_words = location(scores)
    batch = Batch(source.device)
    for distance, span in target.spans(target_words):
        window = source.window(batch, source_words[distance : distance + span.words])
        batch.launch(
            kernel("scores", formula=formula),
            reads=[window.buffer],
            writes=[span.buffer],
            groups=ceil_div(span.words, _VALUES_PER_GROUP),
            params={"source_offset": window.offset, "offset": span.offset, "count": span.words},
        )
        batch.submit()
    return scores if isinstance(given, DeviceArray) else np.asarray(scores)
