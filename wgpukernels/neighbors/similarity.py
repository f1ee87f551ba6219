"""Turning a search's distances into scores that rise with similarity."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, empty_result, real_array
from ..inputs.values import Conversion, stage_run
from ..metrics.resolution import index_metric
from ..runtime.array import DeviceArray, device_for, location
from ..runtime.host import copy_in_parallel
from ..runtime.limits import ceil_div, split
from ..runtime.memory.buffers import Span
from ..runtime.memory.transfer import Downloads
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import Batch
from .results import Neighbors

_SIZE_ADVICE = "score slices of the distances"


def similarity_scores(distances: ArrayLike, metric: str) -> AnyArray:
    """Turn search distances into float32 scores that rise with similarity.

    Parameters
    ----------
    distances : array_like
        Of any shape.
    metric : str
        The metric that gave them: cosine, hamming and jaccard score 1 - d, euclidean 1 / (1 + d), and dot
        (1 - d) / 2.

    Returns
    -------
    array
        The scores, on the device if `distances` is. Under hamming and jaccard a score is rounded as its
        ratio of counts would be, so 2 shared bits of 5 reach a cut-off of 0.4.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> scores = wk.similarity_scores([0.6, 0.61], "tanimoto")
    >>> wk.filter_by_similarity(scores, 0.4).tolist()
    [0]
    """
    if isinstance(distances, Neighbors):
        raise TypeError("distances must be an array, got a whole search result; pass its .distances")
    support = index_metric(metric).index
    assert support
    formula = f"as_ratio({support.similarity})" if support.of_bits else support.similarity
    given = real_array("distances", distances)
    batch, resident = Batch(device_for(given)), isinstance(given, DeviceArray)
    scores = empty_result(batch.device if resident else None, given.shape, np.float32, _SIZE_ADVICE)
    limits, threads, downloads = batch.device.limits, batch.tuning.elementwise_threads, Downloads(batch)

    def score(places: range, target: Span) -> None:
        source = stage_run(batch, given, places, Conversion.to_float32("distances"))
        batch.launch(
            kernel("neighbors/similarity", formula=formula, threads=threads),
            {"distances": source.buffer, "scores": target.buffer},
            groups=ceil_div(len(places), threads),
            params={"source_offset": source.offset, "offset": target.offset, "count": len(places)},
        )

    if isinstance(scores, DeviceArray):
        storage, words = location(scores)
        for start, span in storage.spans(words):
            score(range(start, start + span.words), span)
            batch.submit()
        return scores
    for places in split(range(given.size), limits.staging_words):
        score(places, span := batch.scratch(len(places)))
        part = scores.reshape(-1).view(np.uint32)[places.start : places.stop]
        downloads.push(span, partial(copy_in_parallel, part))
    downloads.finish()
    return scores
