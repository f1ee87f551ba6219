"""`search_async` gives the bits of `search`, shares submissions, and leaves its event loop free."""

import asyncio
import gc
import inspect
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import KINDS, assert_nearest, assert_same_hits, cone, filled, fingerprints, run_python
from wgpukernels.index.search import searcher
from wgpukernels.runtime.device import current_device
from wgpukernels.runtime.submit import combining
from wgpukernels.runtime.submit.queue import Queue

X, QUERIES = cone(3000, 20), cone(40, 20, 1)


@asynccontextmanager
async def device_busy(until_queued):
    """Keep the device's turn until so many calls wait for it."""
    combiner, count = combining.combiner_of(current_device()), threading.Semaphore(0)

    class Counting:
        def put(self, item):
            queued.put(item)
            count.release()

        def __getattr__(self, name):
            return getattr(queued, name)

    with combiner._turn, pytest.MonkeyPatch.context() as patch:
        queued = combiner._queued
        patch.setattr(combiner, "_queued", Counting())

        async def all_queued():
            async with asyncio.timeout(300):
                for _ in range(until_queued):
                    while not count.acquire(blocking=False):
                        await asyncio.sleep(0.001)

        yield all_queued


def many_forms(index, queries):
    shared = [{}, {"exclude": [3, 9]}, {"allow": range(40)}, {"allow": index.filter(range(0, 3000, 2))}]
    if isinstance(index, wk.HNSWIndex):
        shared += [{"ef": 20}, {"exact": True}]
    for options in shared:
        for q in (queries[0], queries[1], queries[2].tolist(), queries[3:5], queries[:0]):
            yield q, 5, options
    yield queries, 3, {}
    yield queries[0], np.int64(600), {"progress": False}
    yield queries[:2], 3, {"allow": [range(9), None], "exclude": [[1], range(70)]}


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("flat", {}),
        ("flat", {"metric": "hamming"}),
        ("hnsw", {"metric": "cosine"}),
        ("hnsw", {"storage": "int8", "refine": "float32"}),
    ],
)
def test_it_gives_the_bits_of_search(kind, options):
    x, queries = (
        (fingerprints(3000, 64), fingerprints(40, 64)) if options.get("metric") == "hamming" else (X, QUERIES)
    )
    index = filled(kind, x, **options)
    calls = list(many_forms(index, queries))

    async def main():
        return await asyncio.gather(*(index.search_async(q, k, **named) for q, k, named in calls))

    for _ in range(2):  # the second time, most calls take a known route
        for found, (q, k, named) in zip(asyncio.run(main()), calls, strict=True):
            assert_same_hits(found, index.search(q, k, **named))


def test_wide_and_resident_queries():
    times = 1.7e9 + np.arange(100.0)[:, None]
    assert asyncio.run(filled("flat", times).search_async([1.7e9 + 41.25], 1)) == ([0.25], [41])
    found = asyncio.run(filled("flat", X).search_async(wk.to_device(QUERIES), 4))
    assert isinstance(found.ids, wk.DeviceArray)
    assert_nearest(found, QUERIES, X)


@pytest.mark.parametrize("kind", [wk.FlatIndex, wk.HNSWIndex])
def test_it_is_a_coroutine_with_the_arguments_of_search(kind):
    assert inspect.iscoroutinefunction(kind.search_async)
    assert inspect.signature(kind.search_async) == inspect.signature(kind.search)


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist])
@pytest.mark.parametrize("kind", KINDS)
def test_a_submission_wakes_the_loop_once(round_trips, monkeypatch, kind, form):
    index, wakings = filled(kind, X, "cosine"), []
    expected = index.search(QUERIES[:30], 5)

    async def main():
        loop = asyncio.get_running_loop()
        wake = loop.call_soon_threadsafe
        monkeypatch.setattr(loop, "call_soon_threadsafe", lambda *args: wakings.append(1) or wake(*args))
        async with device_busy(30) as all_queued:
            found = asyncio.gather(*(index.search_async(form(q), 5) for q in QUERIES[:30]))
            await all_queued()
        return await found

    round_trips.clear()
    assert [each.ids.tolist() for each in asyncio.run(main())] == expected.ids.tolist()
    assert len(round_trips) == len(wakings) == 1


def test_threads_and_other_loops_share_the_submission(round_trips):
    index = filled("hnsw", X)
    even = index.filter(range(0, 3000, 2))
    expected = [index.search(q, 5, allow=even, exclude=[2]) for q in QUERIES[:15]]

    async def gathered(queries):
        return await asyncio.gather(*(index.search_async(q, 5, allow=even, exclude=[2]) for q in queries))

    async def main(pool):
        async with device_busy(15) as all_queued:
            here, there = (
                asyncio.create_task(gathered(QUERIES[:6])),
                pool.submit(asyncio.run, gathered(QUERIES[6:12])),
            )
            threads = [pool.submit(index.search, q, 5, allow=even, exclude=[2]) for q in QUERIES[12:15]]
            await all_queued()
        return [*await here, *there.result(), *(each.result() for each in threads)]

    round_trips.clear()
    with ThreadPoolExecutor(4) as pool:
        for found, alone in zip(asyncio.run(main(pool)), expected, strict=True):
            assert_same_hits(found, alone)
    assert len(round_trips) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_the_loop_does_nothing_that_may_take_long(round_trips, monkeypatch, tmp_path, kind):
    filled(kind, X).save(tmp_path / "index")
    index, filtering, eligible = wk.load_index(tmp_path / "index"), [], searcher.Eligible

    def noting(rows, table, allow, exclude):
        filtering.extend([threading.current_thread()] * bool(allow or exclude))
        return eligible(rows, table, allow, exclude)

    async def main():
        with index._changing:  # which the upload must wait for
            first = asyncio.create_task(index.search_async(QUERIES[0], 5))
            await asyncio.sleep(0.05)
            assert not first.done()
        await first
        for q, k, options in many_forms(index, QUERIES):
            await index.search_async(q, k, **options)

    monkeypatch.setattr(searcher, "Eligible", noting)
    round_trips.clear()
    asyncio.run(main())
    assert filtering and round_trips and threading.current_thread() not in filtering + round_trips


@pytest.mark.parametrize("kind", KINDS)
def test_bad_input_fails_only_its_task(kind):
    index = filled(kind, X)
    bad = [np.full(20, np.nan, np.float32), QUERIES[0, :5], ["a"] * 20]

    async def main():
        calls = [index.search_async(q, 5) for q in (QUERIES[0], *bad, QUERIES[1])]
        return await asyncio.gather(*calls, return_exceptions=True)

    first, *errors, last = asyncio.run(main())
    assert_same_hits(first, index.search(QUERIES[0], 5))
    assert_same_hits(last, index.search(QUERIES[1], 5))
    for q, error in zip(bad, errors, strict=True):
        with pytest.raises(type(error)) as expected:
            index.search(q, 5)
        assert str(error) == str(expected.value)
    watched = weakref.ref(index._contents)
    index = expected = None
    gc.collect()
    assert not watched()  # though the errors are still held


@pytest.mark.parametrize("when", ["queued", "submitted"])
def test_cancelling_some_tasks_leaves_the_others(monkeypatch, when):
    index, sent, complaints, answer = filled("hnsw", X), [], [], combining.answer_together
    expected = [index.search(q, 5) for q in QUERIES[:10:2]]

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, context: complaints.append(context))

        def cancel():
            for task in tasks[1::2]:
                task.cancel()

        def answering(device, calls, submitted):
            sent.extend(calls)
            loop.call_soon_threadsafe(cancel)
            answer(device, calls, submitted)

        monkeypatch.setattr(combining, "answer_together", answering)
        async with device_busy(10) as all_queued:
            tasks = [asyncio.create_task(index.search_async(q, 5)) for q in QUERIES[:10]]
            await all_queued()
            if when == "queued":
                cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    found = asyncio.run(main())
    assert all(isinstance(each, asyncio.CancelledError) for each in found[1::2]) and not complaints
    assert len(sent) == (5 if when == "queued" else 10)
    for each, alone in zip(found[::2], expected, strict=True):
        assert_same_hits(each, alone)


def test_a_closed_loop_strands_nobody(monkeypatch):
    index, loop, answer = filled("flat", X), asyncio.new_event_loop(), combining.answer_together
    expected, sending, closed = index.search(QUERIES[0], 5), threading.Event(), threading.Event()
    monkeypatch.setattr(
        combining, "answer_together", lambda *args: sending.set() or (closed.wait(), answer(*args))
    )
    task = loop.create_task(index.search_async(QUERIES[0], 5))
    loop.run_until_complete(asyncio.to_thread(sending.wait))
    task.cancel()
    loop.run_until_complete(asyncio.wait([task]))
    loop.close()
    closed.set()
    assert_same_hits(asyncio.run(asyncio.wait_for(index.search_async(QUERIES[0], 5), 300)), expected)


@pytest.mark.parametrize("progress", [None, False])
@pytest.mark.parametrize("kind", KINDS)
def test_cancelling_stops_a_long_search(tiny, monkeypatch, kind, progress):
    index, queries, submit, steps = filled(kind, X[:500]), cone(4000, 20, 2), Queue._submit, []
    started, cancelled = threading.Event(), threading.Event()

    def submitting(*args, **named):
        steps.append(started.set() or cancelled.wait(300))
        return submit(*args, **named)

    async def main():
        task = asyncio.create_task(index.search_async(queries, 5, progress=progress))
        await asyncio.to_thread(started.wait, 300)
        task.cancel()
        await asyncio.wait([task])
        cancelled.set()

    monkeypatch.setattr(Queue, "_submit", submitting)
    asyncio.run(main())  # which waits for its executor
    stopped = len(steps)
    assert (index.search(queries, 5).ids >= 0).all()
    assert 0 < stopped < (len(steps) - stopped) / 3


def test_searches_go_on_while_the_index_changes():
    index = filled("hnsw", X[:1000])

    async def main():
        def change():
            for first in range(1000, 1500, 100):
                index.add(X[first : first + 100])
                index.remove(range(first - 900, first - 800))

        changing = asyncio.create_task(asyncio.to_thread(change))
        while not changing.done():
            found = await asyncio.gather(*(index.search_async(X[row], 1, ef=200) for row in range(8)))
            assert [each.ids[0] for each in found] == list(range(8))
        await changing

    asyncio.run(main())
    assert len(index) == 1000


def test_a_process_exits_cleanly_with_searches_under_way():
    done = run_python(
        "-c",
        """
import asyncio, numpy as np, wgpukernels as wk
index = wk.hnsw_build(np.eye(8))
async def client():
    while True:
        await index.search_async(np.ones(8, np.float32), 2)
async def main():
    await index.search_async(np.ones(8, np.float32), 2)
    await asyncio.wait([asyncio.create_task(client()) for _ in range(50)], timeout=0.2)
asyncio.run(main())
""",
    )
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("metric", ["cosine", "dot", "euclidean"])
@pytest.mark.parametrize("kind", KINDS)
def test_queries_that_are_converted_together_do_not_affect_each_other(kind, metric):
    index, wide = filled(kind, X, metric), QUERIES[:8] * (1 + np.pi * 1e-9 * np.arange(20))
    queries = [*wide[:4], wide[4] * 1e-25, wide[5:7], *(wide * 9).astype(np.int64), *wide.astype(np.float16)]

    async def main():
        async with device_busy(len(queries)) as all_queued:
            found = asyncio.gather(*(index.search_async(q, 5) for q in queries))
            await all_queued()
        return await found

    for found, q in zip(asyncio.run(main()), queries, strict=True):
        assert_same_hits(found, index.search(q, 5))
