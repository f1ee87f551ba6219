"""Similarity scores."""

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, real_array, resident
from ..metrics.resolution import index_metric
from ..runtime.array import DeviceArray, empty_on_device, location
from ..runtime.launcher import Batch
from ..runtime.limits import ceil_div
from ..runtime.shaders import kernel
from .results import Neighbors

_SIZE_ADVICE = "score slices of the distances"


def similarity_scores(distances: ArrayLike, metric: str) -> AnyArray:
    """Turn search distances into float32 scores that rise with similarity.

    cosine gives 1 - d, euclidean 1 / (1 + d), and dot (1 - d) / 2.
    """
    if isinstance(distances, Neighbors):
        raise TypeError("distances must be an array, got a whole search result; pass its .distances")
    support = index_metric(metric).index
    assert support
    given = real_array("distances", distances)
    source, source_words = location(resident("distances", given))
    scores = empty_on_device(source.device, given.shape, np.float32, _SIZE_ADVICE)
    target, target_words = location(scores)
    batch = Batch(source.device)
    threads = batch.tuning.elementwise_threads
    for start, span in target.spans(target_words):
        window = source.window(batch, source_words[start : start + span.words])
        batch.launch(
            kernel("neighbors/similarity", formula=support.similarity, threads=threads),
            {"distances": window.buffer, "scores": span.buffer},
            groups=ceil_div(span.words, threads),
            params={"source_offset": window.offset, "offset": span.offset, "count": span.words},
        )
        batch.submit()
    return scores if isinstance(given, DeviceArray) else np.asarray(scores)
