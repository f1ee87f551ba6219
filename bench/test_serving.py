"""Live traffic on a million rows: single queries, many threads and tasks, filters and steady change."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import faiss
import numpy as np
import pytest
import torch

import wgpukernels as wk
from bench.timing import steady, timed
from bench.vectors import manifold

OURS = "wgpukernels"
ROWS, DIM, K, RECALL = 1_000_000, 384, 10, 0.95
WAIT = {OURS: wk.synchronize, "PyTorch": torch.cuda.synchronize}


def unit_rows(rows, seed):
    x = manifold(rows, DIM, seed)
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def true_neighbours(queries, x):
    rows, parts = torch.from_numpy(x).cuda(), torch.from_numpy(queries).cuda().split(2000)
    return torch.cat([(part @ rows.T).topk(K).indices for part in parts]).cpu().numpy()


def recall(ids, truth):
    return (np.asarray(ids)[:, :, None] == truth[:, None, :]).any(axis=1).mean()


class Data(NamedTuple):
    x: np.ndarray
    queries: np.ndarray
    truth: np.ndarray


@pytest.fixture(scope="module")
def data():
    x, queries = unit_rows(ROWS, 0), unit_rows(10_000, 1)
    return Data(x, queries, true_neighbours(queries, x))


def with_least_ef(index, data):
    """Give it the smallest even ef at which it reaches the recall."""
    for ef in range(K, 200, 2):
        if isinstance(index, wk.HNSWIndex):
            index.ef = ef
        else:
            index.hnsw.efSearch = ef
        if recall(index.search(data.queries, K)[1], data.truth) >= RECALL:
            print(f"\n{type(index).__name__}: ef={ef}")
            return index
    pytest.fail("no ef reaches the recall")


@pytest.fixture(scope="module")
def graph(data):
    return with_least_ef(wk.hnsw_build(data.x, "cosine"), data)


@pytest.fixture(scope="module")
def graphs(data, graph) -> dict[str, Any]:
    peer = faiss.IndexHNSWFlat(DIM, 16, faiss.METRIC_INNER_PRODUCT)
    peer.hnsw.efConstruction = 200
    peer.add(data.x)
    return {OURS: graph, "Faiss": with_least_ef(peer, data)}


@pytest.fixture(scope="module")
def flat(data):
    index = wk.FlatIndex(DIM, "cosine")
    index.add(data.x)
    return index


def one_query(index, queries, method="search", **options):
    """Give a call that takes a new query each time, so that caches are cold."""
    rows, search = count(), getattr(index, method)
    return lambda: search(queries[next(rows) % len(queries), None], K, **options)


def under_threads(call, threads, seconds=1.5):
    """Give the calls a second and the 99th percentile of their times, once the threads are under way."""
    start = time.perf_counter() + 0.3

    def work(_):
        times = []
        while (began := time.perf_counter()) < start + seconds:
            call()
            if began > start:
                times.append(time.perf_counter() - began)
        return times

    with ThreadPoolExecutor(threads) as pool:
        times = np.concatenate(list(pool.map(work, range(threads))))
    return len(times) / seconds, np.percentile(times, 99)


@pytest.mark.parametrize("contender", [OURS, "Faiss"])
def test_one_query(measure, data, graphs, contender):
    def check(found):
        np.testing.assert_array_equal(found[1], graphs[contender].search(data.queries[:100], K)[1][:1])

    measure(
        "HNSW, one query, NumPy", contender, one_query(graphs[contender], data.queries), check, target="1x"
    )


@pytest.mark.parametrize(("threads", "target"), [(16, "1x"), (64, "1.5x")])
def test_single_queries_from_threads(report, data, graphs, threads, target):
    for contender, index in graphs.items():
        rate, slowest = under_threads(one_query(index, data.queries), threads)
        report(f"HNSW, {threads} threads, time a query", contender, 1 / rate, target)
        report(f"HNSW, {threads} threads, p99", contender, slowest)
        print(f"\n{contender}, {threads} threads: {rate:,.0f} queries a second")


def under_tasks(call, tasks, seconds=1.5):
    """Give the same for the tasks of one event loop."""
    start, times = time.perf_counter() + 0.3, []

    async def work():
        while (began := time.perf_counter()) < start + seconds:
            await call()
            if began > start:
                times.append(time.perf_counter() - began)

    async def main():
        await asyncio.gather(*(work() for _ in range(tasks)))

    asyncio.run(main())
    return len(times) / seconds, np.percentile(times, 99)


@pytest.mark.parametrize(("tasks", "target"), [(16, "1x"), (64, "2x"), (256, "3x")])
def test_single_queries_from_tasks(report, data, graphs, tasks, target):
    """Faiss has 16 plain threads, which is faster than awaiting an executor."""
    graphs[OURS].warm_up(K)
    rates = {
        OURS: under_tasks(one_query(graphs[OURS], data.queries, "search_async"), tasks),
        "Faiss": under_threads(one_query(graphs["Faiss"], data.queries), 16),
    }
    for contender, (rate, slowest) in rates.items():
        report(f"HNSW, {tasks} tasks, time a query", contender, 1 / rate, target)
        print(f"\n{contender}, {tasks} tasks: {rate:,.0f} queries a second, p99 {slowest * 1e3:.1f} ms")


def test_loading(report, graphs, tmp_path):
    graphs[OURS].save(tmp_path / OURS)
    faiss.write_index(graphs["Faiss"], str(tmp_path / "Faiss"))

    def uploaded(path):
        index = wk.load_index(path)
        index.search(index.get(0), 1)

    for contender, load in ((OURS, uploaded), ("Faiss", faiss.read_index)):
        report(
            "load_index and a first search",
            contender,
            timed(partial(load, str(tmp_path / contender)), 3)[1],
            "1x",
        )


@pytest.mark.parametrize("contender", [OURS, "PyTorch"])
@pytest.mark.parametrize("queries", [1, 8, 32, 33, 64, 256])
def test_a_few_resident_queries(measure, data, flat, queries, contender):
    if contender == OURS:
        call = partial(flat.search, wk.to_device(data.queries[:queries]), K)
    else:
        rows, asked = torch.from_numpy(data.x).cuda(), torch.from_numpy(data.queries[:queries]).cuda()

        def call():
            return (asked @ rows.T).topk(K)

    def check(found):
        assert recall(found[1].cpu() if contender != OURS else found[1], data.truth[:queries]) > 0.99

    measure(f"FlatIndex, {queries} queries", contender, call, check, target="1x", wait=WAIT[contender])


def test_radius_search(measure, report, data, flat):
    """PyTorch only lists the pairs, without their distances or their order."""
    rows, asked = torch.from_numpy(data.x).cuda(), torch.from_numpy(data.queries).cuda()
    least = float((asked[:1000] @ rows.T).flatten().topk(10_000).values[-1])

    def with_torch():
        return sum(len((part @ rows.T >= least).nonzero()) for part in asked.split(2000))

    def check(hits):
        assert len(hits[2]) == pytest.approx(with_torch(), rel=1e-3)

    work = "radius_search, 10,000 queries"
    report(work, "PyTorch", steady(with_torch, 0.4, 3), "2x")
    measure(
        work,
        OURS,
        partial(flat.radius_search, wk.to_device(data.queries), 1 - least),
        check,
        wait=wk.synchronize,
    )


def test_filters(data, graph, flat):
    rng = np.random.default_rng(0)
    half = np.flatnonzero(rng.random(ROWS) < 0.5)
    for index in (graph, flat):
        calls = [one_query(index, data.queries, allow=allow) for allow in (None, index.filter(half))]
        plain, filtered = (steady(call, 0.4, 1001) for call in calls)
        print(f"\n{index}: {plain * 1e3:.2f} ms, and {filtered / plain:.2f} times that with half allowed")
    for share in (0.5, 0.25, 0.1, 0.01):
        allow = np.flatnonzero(rng.random(ROWS) < share)
        found, seconds = timed(partial(graph.search, data.queries, K, allow=graph.filter(allow)), 5)
        share_found = recall(found.ids, allow[true_neighbours(data.queries, data.x[allow])])
        print(f"{share:.0%} allowed: 10,000 queries in {seconds * 1e3:.1f} ms, recall {share_found:.3f}")
        assert share_found >= RECALL
    own = rng.integers(0, ROWS, (len(data.queries), 100))
    seconds = timed(partial(flat.search, data.queries, K, allow=own), 3)[1]
    print(f"100 ids for each query: {seconds * 1e3:.0f} ms")
    for name, ids in (("counted", np.arange(ROWS)), ("hashed", rng.integers(0, 2**63 - 1, ROWS))):
        index = wk.FlatIndex(4)
        index.add(data.x[:, :4], ids)
        seconds = steady(partial(index.search, data.x[0, :4], K, allow=rng.permutation(ids)))
        print(f"a million {name} ids, not prepared: {seconds * 1e3:.1f} ms")


def test_searching_during_changes(data):
    index = wk.hnsw_build(data.x[: ROWS // 2], "cosine")
    search = one_query(index, data.queries)

    def remove_two():
        index.remove(index.ids[:2])
        index.compact()

    changes = {
        "adding half a million": partial(index.add, data.x[ROWS // 2 :]),
        "compact after two removals": remove_two,
        "removing an eighth": lambda: index.remove(index.ids[::8]),
    }
    for name, change in changes.items():
        times = []
        with ThreadPoolExecutor(1) as pool:
            changing = pool.submit(timed, change)
            while not changing.done():
                times.append(timed(search)[1] * 1e3)
        median, slowest = np.percentile(times, [50, 99])
        print(f"\n{name}: {changing.result()[1]:.2f} s; searches take {median:.1f} ms, p99 {slowest:.1f} ms")
    after = [
        timed(search)[1] for row in data.queries[:101] if index.add(row, index.ids[:1], replace=True).size
    ]
    print(f"the first search after a change: {np.median(after) * 1e3:.2f} ms")


def test_replacing_every_row_ten_times(data):
    rows, rng = ROWS // 10, np.random.default_rng(0)
    index = wk.hnsw_build(data.x[-rows:], "cosine")
    for x in np.split(data.x, 10):
        for ids in rng.permutation(rows).reshape(-1, 1000):
            index.add(x[ids], ids, replace=True)
    truth = true_neighbours(data.queries, x)
    for name, each in (("churned", index), ("fresh", wk.hnsw_build(x, "cosine"))):
        found, seconds = timed(partial(each.search, data.queries, K, ef=32), 51)
        share = recall(found.ids, truth)
        print(f"\n{name}: {each.nbytes / 1e6:.0f} MB, {seconds * 1e3:.2f} ms, recall {share:.4f}")
