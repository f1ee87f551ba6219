"""What a search's errors say, and that keeping one keeps none of the index's memory."""

import gc
import io
import pickle
import traceback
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


INDEXES = {
    "flat": ("flat", {}),
    "refined flat": ("flat", {"storage": "int8", "refine": "float32"}),
    "graph": ("hnsw", {}),
    "refined graph": ("hnsw", {"storage": "int8", "refine": "float32"}),
}
SEARCHES = {
    "search": lambda index, q: index.search(q, 5),
    "resident search": lambda index, q: index.search(wk.to_device(q), 5),
    "a filter each": lambda index, q: index.search(q, 5, allow=[[row] for row in range(len(q))]),
    "radius_search": lambda index, q: index.radius_search(q, 1),
}


def assert_holds_no_rows(index, call, raised):
    """Keep the error of `call`, and check that the records of that time go once they are replaced."""
    records = weakref.ref(index._contents.rows.storage)
    with pytest.raises(raised) as kept:
        call()
    index.compact()
    gc.collect()
    assert kept.value.__traceback__ and records() is None


@pytest.mark.parametrize("count", [1, 100])
@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("name", INDEXES)
def test_the_kept_error_of_any_search_holds_no_rows(name, search, count):
    kind, options = INDEXES[name]
    index, queries = filled(kind, gaussian(400, 64), **options), np.full((count, 64), np.nan, np.float32)
    assert_holds_no_rows(index, lambda: SEARCHES[search](index, queries), ValueError)


@pytest.mark.parametrize("count", [1, 100])
@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("name", INDEXES)
def test_a_kept_interrupt_of_any_search_holds_no_rows(monkeypatch, name, search, count):
    kind, options = INDEXES[name]
    index = filled(kind, gaussian(400, 64), **options)

    def interrupted():
        with monkeypatch.context() as patch:
            patch.setattr(Batch, "launch", interrupt)
            SEARCHES[search](index, gaussian(count, 64))

    assert_holds_no_rows(index, interrupted, KeyboardInterrupt)


@pytest.mark.parametrize("kind", ["flat", "hnsw"])
def test_the_kept_error_of_a_change_or_a_lookup_holds_no_rows(kind):
    index = filled(kind, gaussian(400, 64))
    assert_holds_no_rows(index, lambda: index.get(400), ValueError)
    assert_holds_no_rows(index, lambda: index.remove(400), ValueError)
    assert_holds_no_rows(index, lambda: index.add(np.full(64, np.nan)), ValueError)


@pytest.mark.parametrize(
    "export",
    [
        pickle.dumps,
        lambda index: index.save(io.BytesIO()),
        lambda index: index.save_hnswlib(io.BytesIO()),
        lambda index: index.to_faiss(),
    ],
    ids=["pickle", "save", "save_hnswlib", "to_faiss"],
)
def test_a_kept_interrupt_of_an_export_holds_no_rows(monkeypatch, export):
    monkeypatch.setenv("WGPUKERNELS_HOST_COPY", "0")  # so that the rows must be downloaded
    index = filled("hnsw", gaussian(400, 64))

    def interrupted():
        with monkeypatch.context() as patch:
            patch.setattr(Batch, "launch", interrupt)
            export(index)

    assert_holds_no_rows(index, interrupted, KeyboardInterrupt)


def test_a_traceback_still_shows_each_line_that_led_to_the_error():
    index = filled("flat", gaussian(10, 4))

    def places(get):
        with pytest.raises(ValueError) as kept:
            get(index, 99)
        return [tuple(place) for place in traceback.extract_tb(kept.value.__traceback__)]

    assert places(wk.FlatIndex.get)[2:] == places(wk.FlatIndex.get.__wrapped__)[1:]


def test_an_error_that_the_caller_is_handling_keeps_its_variables():
    index = filled("flat", gaussian(10, 4))
    try:
        interrupt("a value")
    except KeyboardInterrupt as earlier:
        with pytest.raises(ValueError):
            index.get(99)
        assert earlier.__traceback__.tb_next.tb_frame.f_locals["_"] == ("a value",)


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
