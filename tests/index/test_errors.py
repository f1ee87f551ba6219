"""What a search's errors say, and that keeping one keeps none of the index's memory."""

import gc
import weakref

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import filled, gaussian
from wgpukernels.runtime.submit.launcher import Batch


def interrupt(*_, **__):
    raise KeyboardInterrupt


@pytest.mark.parametrize("count", [1, 100])
@pytest.mark.parametrize("interrupted", [None, "launch", "request"])
def test_a_kept_error_does_not_keep_an_old_graph_on_the_device(monkeypatch, count, interrupted):
    x = gaussian(400, 64)
    index, queries = filled("hnsw", x), wk.to_device(np.full((count, 64), np.nan))
    records = weakref.ref(index._contents.rows.storage)
    with pytest.raises((ValueError, KeyboardInterrupt)) as kept, monkeypatch.context() as patch:
        if interrupted:
            patch.setattr(Batch, interrupted, interrupt)
        index.search(queries, 5)
    index.compact()
    gc.collect()
    assert kept.value.__traceback__ and records() is None


def test_a_refined_search_names_the_value_that_it_was_given():
    index = filled("flat", 1e9 + gaussian(100, 4).astype(np.float64), storage="int8", refine="float32")
    with pytest.raises(ValueError, match=r"q\[2\] is 2e\+16"):
        index.search([1e9, 1e9, 2e16, 1e9], 1)


@pytest.mark.parametrize(
    ("kind", "options"), [("hnsw", {}), ("flat", {"storage": "int8", "refine": "float32"})], ids=str
)
def test_a_radius_search_states_only_its_own_limit(kind, options):
    index = filled(kind, gaussian(100, 4), **options)
    assert not len(index.radius_search([0, 0, 1e25, 0], 1)[2])
    with pytest.raises(ValueError, match="past float32's"):
        index.radius_search([[0, 0, 0, 0], [0, 0, 1e300, 0]], 1)
