"""A `ShardedIndex` that is changed, saved and loaded must stay equal to one index."""

import _thread
import gc
import io
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, wait

import wgpukernels as wk
from tests.integrations.clusters import (
    LOOPBACK,
    assert_same,
    holder,
    is_visited,
    kill,
    killed_during,
    occupied,
    replicas,
    two_workers,
    until,
)
from tests.support import QUICK, assert_nearest, gaussian, recall, sites
from wgpukernels.integrations import dask as wkd
from wgpukernels.integrations.dask import _arrays, _cluster, _shard, _visits

FILE = "wgpukernels-shards.zip"


def tied(rows, seed=0):
    """Small whole numbers, so that many distances tie."""
    return gaussian(rows, 4, seed).round()


QUERIES = tied(12, 99)


@pytest.fixture(scope="module")
def client():
    with two_workers() as client:
        yield client


@pytest.fixture(autouse=True)
def both_workers(client):
    client.wait_for_workers(2, 60)


def pair(x, metric="euclidean", kind="flat", shards=2, **options):
    whole = wk.FlatIndex(x.shape[1], metric, **options)
    whole.add(x)
    blocks = da.from_array(x, (len(x) // shards, -1))
    return wkd.ShardedIndex(blocks, metric, kind=kind, **options, **QUICK if kind == "hnsw" else {}), whole


def assert_equal(sharded, whole, queries=QUERIES):
    assert len(sharded) == len(whole)
    assert_same([sharded.ids], [whole.ids])
    for k in (5, len(whole) + 2):
        assert_same(sharded.search(queries, k, exact=True), whole.search(queries, k))


def shards_of(sharded):
    return sharded._versions.present.shards


def on_replicas(client, sharded, read):
    return client.gather(client.map(lambda replica: read(replica._held), replicas(sharded), pure=False))


def journal_pages(sharded):
    return sharded._cluster.journal._database.execute("PRAGMA page_count").fetchone()[0]


def outcome(call):
    try:
        return np.asarray(call()).tolist()
    except ValueError as error:
        return str(error)


def random_change(rng, whole, rows):
    """Draw a call, as a function of the index. Some calls must be refused."""
    count = int(rng.choice([0, 1, 3, 150]))
    ids, x = rng.integers(0, 600, count), rows(count, int(rng.integers(1000)))
    known = rng.permutation(whole.ids)[: rng.choice([1, 5, 200])]
    form = [np.asarray, np.ndarray.tolist, partial(da.from_array, chunks=(70, 3))][rng.integers(3)]
    changes = [
        lambda index: index.add(form(x)),
        lambda index: index.add(form(x), ids),
        lambda index: index.add(form(x), ids, replace=True),
        lambda index: index.remove(known),
        lambda index: index.remove(ids),
        lambda index: index.remove(ids, missing="ignore"),
    ]
    return changes[rng.integers(len(changes))]


def bits(rows, seed=0):
    return gaussian(rows, 11, seed) > 0


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (tied, {}),
        (tied, {"kind": "hnsw"}),
        (bits, {"metric": "hamming"}),
        pytest.param(tied, {"metric": "dot", "storage": np.float16}, marks=pytest.mark.slow),
        pytest.param(bits, {"metric": "jaccard", "kind": "hnsw"}, marks=pytest.mark.slow),
    ],
)
def test_random_changes_equal_one_index(client, rows, options, tmp_path, monkeypatch):
    monkeypatch.setattr(_shard, "_LEAST_WASTE", 500)
    monkeypatch.setattr(_arrays, "PIECE_BYTES", 3000)
    rng, (sharded, whole) = np.random.default_rng(len(options)), pair(rows(90), shards=3, **options)
    for turn in range(40):
        change = random_change(rng, whole, rows)
        assert outcome(partial(change, sharded)) == outcome(partial(change, whole))
        assert [each in sharded for each in range(-1, 600, 9)] == [
            each in whole for each in range(-1, 600, 9)
        ]
        if turn % 13 == 12:
            sharded.save(tmp_path)
            sharded = wkd.ShardedIndex.load(tmp_path, client)
        elif turn % 10 == 9:
            client.cancel(replicas(sharded))  # which loses every shard
        if turn % 3 == 0:
            assert_equal(sharded, whole, rows(7, 99))
            assert on_replicas(client, sharded, len) == [shard.rows for shard in shards_of(sharded)]


def test_an_index_can_be_emptied_and_counts_on(tmp_path):
    sharded = wkd.ShardedIndex(np.empty((0, 4)))
    assert sharded.add(wk.to_device(tied(3)), ids=[5, 2**62, 7]).tolist() == [5, 2**62, 7]
    sharded.remove({5, 7, 2**62})
    sharded.save(tmp_path / "a" / "b")
    loaded = wkd.ShardedIndex.load(str(tmp_path / "a" / "b"))
    assert (len(loaded), loaded.dim, loaded.metric) == (0, 4, "euclidean")
    assert loaded.search(QUERIES[0], 2).ids.tolist() == [-1, -1]
    assert loaded.add(QUERIES[0]).tolist() == [2**62 + 1] and "a" not in loaded


def test_wide_rows_and_packed_bits_can_be_added(tmp_path):
    x, queries = sites(), sites()[::70]
    sharded = wkd.ShardedIndex(da.from_array(x[:4].round(), 2))
    sharded.add(x, range(len(x)), replace=True)
    sharded.save(tmp_path)
    assert_nearest(wkd.ShardedIndex.load(tmp_path).search(queries, 5), queries, x)
    packed = np.packbits(bits(200), axis=1)
    sharded = wkd.ShardedIndex(packed[:50], "hamming", packed=11)
    sharded.add(packed[50:])
    assert_same(sharded.search(packed[:9], 5), wk.knn(packed[:9], packed, 5, "hamming", packed=11))


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"storage": "int8", "kind": "hnsw", **QUICK},
        {"storage": "int4", "refine": np.dtype("float16")},
        {"storage": "int1", "refine": "float32"},
        {"storage": "float64"},
    ],
    ids=lambda options: options["storage"],
)
def test_every_storage_gives_the_same_bits_after_a_recovery_and_a_load(client, options, tmp_path):
    x = gaussian(600, 32)
    sharded = wkd.ShardedIndex(da.from_array(x[:300], (150, 32)), **options)
    sharded.add(x[300:])
    sharded.remove(range(200))
    expected = sharded.search(x[:20], 5)
    assert recall(expected.ids, wk.knn(x[:20], x[200:], 5).ids + 200) > 0.9
    client.cancel(replicas(sharded))
    assert_same(sharded.search(x[:20], 5), expected)
    sharded.save(tmp_path)
    assert_same(wkd.ShardedIndex.load(tmp_path).search(x[:20], 5), expected)


def test_a_caller_may_modify_its_arrays(client):
    x, more, ids = tied(100), tied(50, 1), np.arange(500, 550)
    _, whole = pair(x)
    whole.add(more, ids)
    inputs = x, da.from_delayed(dask.delayed(x), x.shape, x.dtype), da.from_array(x, 50).persist()
    indexes = [wkd.ShardedIndex(each) for each in inputs]
    del inputs
    for sharded in indexes:
        sharded.add(more, ids)[:] = 0
    x[:], more[:], ids[:] = 7, 7, 7
    for sharded in indexes:
        client.cancel(replicas(sharded))
        assert_equal(sharded, whole)


def test_a_small_change_is_made_in_place(client):
    sharded, _ = pair(tied(200))
    before = on_replicas(client, sharded, id)
    sharded.add(tied(3))
    sharded.remove([0, 150])
    with pytest.raises(ValueError, match="magnitude"):
        sharded.add([1e300, 0, 0, 0], [1], replace=True)
    sharded.search(QUERIES, 1)
    assert on_replicas(client, sharded, id) == before


def test_history_stays_short_and_memory_comes_back(client, monkeypatch):
    monkeypatch.setattr(_shard, "_LEAST_WASTE", 1000)
    until(lambda: gc.collect() >= 0 and not client.cluster.scheduler.tasks)
    sharded, whole = pair(tied(20))
    for index in (sharded, whole):
        index.add(tied(4000, 1))
    full, pages = sum(on_replicas(client, sharded, lambda index: index.nbytes)), journal_pages(sharded)
    for index in (sharded, whole):
        index.remove(range(10, 4020))
        assert journal_pages(sharded) < pages / 2
        for turn in range(60):
            index.add(tied(1, turn), [turn % 15], replace=True)
    assert_equal(sharded, whole)
    assert sum(on_replicas(client, sharded, lambda index: index.nbytes)) < full / 10
    assert max(len(shard.steps) for shard in shards_of(sharded)) <= 14
    assert sharded._versions.present.table.count <= 2 * len(sharded)
    assert journal_pages(sharded) < pages / 2
    until(lambda: len(client.cluster.scheduler.tasks) == 2)
    del sharded, index
    until(lambda: gc.collect() >= 0 and not client.cluster.scheduler.tasks)


def test_added_rows_even_out_the_shards_and_reach_every_worker(client):
    sharded = wkd.ShardedIndex(da.from_array(tied(600), ((500, 100, 0), 4)))
    sharded.add(tied(1500))
    assert np.ptp(sizes := on_replicas(client, sharded, len)) <= 125 and sum(sizes) == 2100
    sharded = wkd.ShardedIndex(np.empty((0, 4)))
    sharded.add(tied(4000))
    assert on_replicas(client, sharded, len) == [2000, 2000]
    assert holder(client, sharded, 0) != holder(client, sharded, 1)


def test_a_refused_change_leaves_every_shard_as_it_was(client):
    sharded, whole = pair(tied(100))
    before = on_replicas(client, sharded, id)
    # The rows before the last make the shards change to float64.
    huge, spoilt = np.vstack([tied(299).astype(float) + 1e9, [1e300, 0, 0, 0]]), tied(300)
    spoilt[299, 0] = np.nan
    short = da.from_array(tied(6), (3, 4)).map_blocks(lambda block: block[:2], dtype=np.float32)
    for call, message in [
        (lambda: sharded.add(huge, range(300), replace=True), "magnitude"),
        (lambda: sharded.add(spoilt), "row 43 of x holds NaN or inf, counting from row 256"),
        (lambda: sharded.add(da.from_array(np.ones((6, 3)), 3)), "x must have shape"),
        (lambda: sharded.add(short), "x.chunks"),
        (lambda: sharded.add(tied(2), [7]), "one id for each"),
        (lambda: sharded.add(tied(2), [700, 99]), "has the id 99 already"),
        (lambda: sharded.remove([1, 60, 700]), "has no id 700"),
        (lambda: sharded.remove([1], missing="skip"), "missing must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
        assert_equal(sharded, whole)
    assert on_replicas(client, sharded, id) == before
    assert sharded.add(QUERIES[0]).tolist() == [100]
    with pytest.raises(TypeError, match="use `save` and `load`"):
        pickle.dumps(sharded)


def stored(x, folder):
    """Give `x` as a lazy array over two files."""
    paths = [folder / "0.npy", folder / "1.npy"]
    for path, block in zip(paths, np.split(x, 2), strict=True):
        np.save(path, block)
    return da.concatenate([da.from_delayed(dask.delayed(np.load)(p), block.shape, x.dtype) for p in paths])


@pytest.mark.parametrize("kind", ["flat", "hnsw"])
def test_refused_rows_are_taken_out_without_x(client, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(_arrays, "PIECE_BYTES", 1000)  # so that a shard takes some pieces, and refuses one
    x, options = tied(100), {"storage": "float16"}
    sharded = wkd.ShardedIndex(stored(x, tmp_path), kind=kind, **options, **QUICK if kind == "hnsw" else {})
    whole = wk.FlatIndex(4, **options)
    whole.add(x)
    shutil.rmtree(tmp_path)
    for row, ids in ((299, None), (0, range(300)), (299, range(300)), (150, np.arange(300) % 70)):
        bad = tied(300, row)
        bad[row, 0] = 1e6
        with pytest.raises(ValueError, match="past float16"):
            sharded.add(bad, ids, replace=True)
        if row:  # or else two failures come in a row
            assert_equal(sharded, whole)
    CHANGES["add"](sharded), CHANGES["add"](whole)
    assert_equal(sharded, whole)
    tmp_path.mkdir()
    stored(x, tmp_path)
    client.cancel(replicas(sharded))
    assert_equal(sharded, whole)


def test_recovery_needs_the_same_x_until_a_save(client, tmp_path):
    x, saved, errors = tied(100), tmp_path / "saved", []
    sharded, (_, whole) = wkd.ShardedIndex(stored(x, tmp_path)), pair(x)
    client.cancel(replicas(sharded))
    for spoil, message in [
        (lambda: stored(x[::-1], tmp_path), "x now gives other rows"),
        (lambda: (stored(x, tmp_path), (tmp_path / "0.npy").unlink()), "x cannot be .*FileNotFoundError"),
    ]:
        spoil()
        for call in (partial(sharded.search, QUERIES, 1), partial(sharded.save, saved)):
            with pytest.raises(RuntimeError, match=f"shard was lost.*{message}") as error:
                call()
            errors.append(error)  # as a notebook keeps them
        until(lambda: not any("load" in str(key) for key in client.cluster.scheduler.tasks))
    stored(x, tmp_path)
    sharded.save(saved)
    shutil.rmtree(tmp_path)
    client.cancel(replicas(sharded))
    assert_equal(sharded, whole)


def test_a_persisted_x_is_not_held_and_yet_recovers(client):
    x = da.random.default_rng(0).integers(0, 9, (100, 4), chunks=(50, 4)).persist()
    wait(x)
    sharded, (_, whole), keys = wkd.ShardedIndex(x), pair(x.compute()), set(x.dask)
    del x
    for _ in range(2):
        until(lambda: gc.collect() >= 0 and not keys & set().union(*client.has_what().values()))
        client.cancel(replicas(sharded))
        assert_equal(sharded, whole)


def test_lost_scattered_rows_and_a_closed_client_are_named(client, tmp_path):
    with Client(client.scheduler.address, set_as_default=False) as own:
        rows = own.scatter(tied(100), hash=False)
        sharded = wkd.ShardedIndex(da.from_delayed(rows, (100, 4), np.float32), client=own)
        own.cancel([rows, *replicas(sharded)])
        with pytest.raises(RuntimeError, match=r"shard was lost.*scattered data"):
            sharded.search(QUERIES, 1)
    for call in (
        lambda: sharded.search(QUERIES, 1),
        lambda: sharded.add(da.ones((2, 4))),
        lambda: sharded.remove(0),
        lambda: sharded.save(tmp_path),
        lambda: wkd.ShardedIndex(QUERIES, client=own),
    ):
        with pytest.raises(RuntimeError, match="client is closed"):
            call()


def test_a_load_evens_out_the_workers(client, tmp_path):
    wkd.ShardedIndex(da.from_array(tied(1020), ((500, 10, 500, 10), 4))).save(tmp_path)
    loaded = wkd.ShardedIndex.load(tmp_path)
    workers = [holder(client, loaded, number) for number in range(4)]
    assert workers[0] != workers[2] and workers[1] != workers[3]


def test_a_full_temporary_disk_refuses_an_addition_but_not_a_save(tmp_path):
    sharded, whole = pair(tied(100))
    sharded._cluster.journal._database.execute(f"PRAGMA max_page_count = {journal_pages(sharded) + 20}")
    with pytest.raises(OSError, match=r"disk is full.*TMPDIR"):
        sharded.add(tied(9000))
    assert_same([sharded.add(tied(500))], [whole.add(tied(500))])
    sharded._cluster.journal._database.execute("PRAGMA max_page_count = 1")
    sharded.save(tmp_path)
    assert_equal(sharded, whole)
    assert_equal(wkd.ShardedIndex.load(tmp_path), whole)


CHANGES = {
    "add": lambda index: index.add(tied(200, 5), range(50, 250), replace=True),
    "remove": lambda index: index.remove(range(0, 100, 3)),
}


def test_an_interrupted_addition_is_undone_in_place(client, request):
    """One shard has taken it by then, and the other's task is still waiting."""
    # A job that a shell starts in the background ignores SIGINT.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(partial(signal.signal, signal.SIGINT, handler))
    sharded, whole = pair(tied(100))
    change, before = CHANGES["add"], on_replicas(client, sharded, id)
    slow, other = holder(client, sharded, 0), shards_of(sharded)[1]

    def interrupt():
        until(lambda: is_visited(client, slow) and other.home.version != other.version)
        _thread.interrupt_main()

    with occupied(client, slow), pytest.raises(KeyboardInterrupt):
        threading.Thread(target=interrupt).start()
        change(sharded)
    assert_equal(sharded, whole)
    assert on_replicas(client, sharded, id) == before
    change(sharded), change(whole)
    assert_equal(sharded, whole)


def test_tasks_may_run_twice_and_shards_may_be_copied(client, monkeypatch):
    visit = _visits._visit
    monkeypatch.setattr(_visits, "_visit", lambda *arguments: (visit(*arguments), visit(*arguments))[1])
    sharded, whole = pair(tied(100))
    for change in CHANGES.values():
        client.replicate(replicas(sharded))
        change(sharded), change(whole)
        client.replicate(replicas(sharded), n=1)
        assert_equal(sharded, whole)
        sharded, whole = pair(tied(100))


def test_searches_see_each_change_whole():
    """Each change replaces every row, on both shards, by rows that are all at one distance."""
    sharded, stop = wkd.ShardedIndex(da.zeros((200, 4), chunks=100)), threading.Event()

    def search():
        seen = set()
        while not stop.is_set():
            distances, ids = sharded.search(np.zeros(4), 201)
            assert ids.tolist() == [*range(200), -1] and len(set(distances[:200])) == 1
            seen.add(distances[0])
        return seen

    with ThreadPoolExecutor(2) as threads:
        searches = [threads.submit(search) for _ in range(2)]
        try:
            for turn in range(12):
                sharded.add(np.full((200, 4), turn), range(200), replace=True)
        finally:
            stop.set()
        assert len(set().union(*(each.result() for each in searches))) > 2


def test_a_worker_that_dies_during_a_change_loses_nothing(client, tmp_path):
    """The index is a loaded one, whose folder has since been saved over and deleted."""
    sharded, whole = pair(tied(100))
    sharded.save(tmp_path)
    sharded = wkd.ShardedIndex.load(tmp_path)
    CHANGES["remove"](sharded), CHANGES["remove"](whole)
    sharded.save(tmp_path)
    shutil.rmtree(tmp_path)
    assert_same([killed_during(client, sharded, lambda: CHANGES["add"](sharded))], [CHANGES["add"](whole)])
    assert_equal(sharded, whole)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["flat", "hnsw"])
def test_workers_may_die_at_any_time(client, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(_shard, "_LEAST_WASTE", 500)
    rng, (sharded, whole) = np.random.default_rng(7), pair(tied(100), kind=kind)
    killed_during(client, sharded, lambda: sharded.save(tmp_path))
    assert_equal(wkd.ShardedIndex.load(tmp_path), whole)
    for victims in (1, 2):
        client.wait_for_workers(2, 60)
        pids = list(client.run(os.getpid).values())[:victims]
        killer = threading.Timer(rng.uniform(0, 0.3), lambda pids=pids: list(map(kill, pids)))
        killer.start()
        for _ in range(25):
            change = random_change(rng, whole, tied)
            assert outcome(partial(change, sharded)) == outcome(partial(change, whole))
        killer.join()
        assert_equal(sharded, whole)


@pytest.mark.slow
def test_workers_may_retire_or_restart():
    with two_workers() as client:
        sharded, whole = pair(tied(100))
        CHANGES["remove"](sharded), CHANGES["remove"](whole)
        client.restart()
        CHANGES["add"](sharded), CHANGES["add"](whole)
        client.retire_workers([holder(client, sharded)])
        assert_equal(sharded, whole)


@pytest.mark.slow
def test_every_worker_may_die_under_a_client_that_is_not_the_default(client):
    """The default client belongs to another cluster."""
    with LocalCluster(n_workers=1, **LOOPBACK) as cluster, Client(cluster, set_as_default=False) as own:
        x = own.persist(da.random.default_rng(0).integers(0, 9, (100, 4), chunks=(50, 4)))
        sharded, (_, whole) = wkd.ShardedIndex(x, client=own), pair(own.compute(x).result())
        del x
        cluster.scale(0)
        until(lambda: not own.nthreads())
        with ThreadPoolExecutor(1) as thread:
            searching = thread.submit(sharded.search, QUERIES, 5)
            until(
                lambda: (
                    searching.done() or any(str(key).startswith("int-") for key in cluster.scheduler.tasks)
                )
            )
            cluster.scale(1)
            assert_same(searching.result(120), whole.search(QUERIES, 5))


@pytest.mark.slow
def test_a_change_that_kills_its_worker_is_given_up(monkeypatch):
    sharded, whole = pair(tied(100))
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="shard 0 lost its worker 2 times"):
        patch.setattr(_visits, "_MOST_LOSSES", 1)
        patch.setattr(_visits, "_visit", lambda *arguments: os._exit(1))
        sharded.add(tied(1))
    assert_equal(sharded, whole)


def test_a_failed_save_leaves_the_folder_as_it_was(tmp_path, monkeypatch):
    sharded, whole = pair(tied(100))
    (tmp_path / "shard-0.npz").write_text("mine")
    sharded.save(tmp_path)
    sharded.remove(range(50))
    fetch = _cluster.Cluster.file_pieces

    def fails_half_way(cluster, shards, number):
        if number:
            raise ConnectionResetError("connection reset")
        return fetch(cluster, shards, number)

    monkeypatch.setattr(_cluster.Cluster, "file_pieces", fails_half_way)
    with pytest.raises(RuntimeError, match=r"cannot fetch shard 1 .*connection reset"):
        sharded.save(tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["shard-0.npz", FILE]
    assert_equal(wkd.ShardedIndex.load(tmp_path), whole)


KILLED_CLIENT = """
import os, sys
from distributed import Client
from wgpukernels.integrations import dask as wkd
from wgpukernels.runtime import device

client = Client(sys.argv[1])
index = wkd.ShardedIndex.load(sys.argv[2])
index.remove(index.add([[9, 9, 9, 9], [8, 8, 8, 8]])[1])
index.save(sys.argv[2])
assert index.search([9, 9, 9, 9], 1).ids == 100 and not device.opened_device()
index.remove(range(50))
os.fsync = lambda file: os._exit(9)
index.save(sys.argv[2])
"""


@pytest.mark.slow
def test_a_client_with_no_gpu_is_killed_as_it_saves(client, tmp_path):
    sharded, whole = pair(tied(100))
    sharded.save(tmp_path)
    command = [sys.executable, "-c", KILLED_CLIENT, client.scheduler.address, tmp_path]
    assert subprocess.run(command, timeout=120).returncode == 9
    whole.add([9, 9, 9, 9])
    assert_equal(wkd.ShardedIndex.load(tmp_path), whole)
    assert len(os.listdir(tmp_path)) == 3
    sharded.save(tmp_path)
    assert os.listdir(tmp_path) == [FILE]


def test_the_format_is_as_documented_and_damage_is_named(tmp_path):
    sharded = wkd.ShardedIndex(da.from_array(tied(10), 5), ids=range(9, -1, -1), storage=np.float16)
    sharded.remove(9)
    sharded.save(tmp_path)
    data = (tmp_path / FILE).read_bytes()
    with zipfile.ZipFile(tmp_path / FILE) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(parts["settings.json"])
    assert header == {
        **{"format": "wgpukernels-shards", "format_version": 1, "kind": "flat", "dim": 4},
        **{"metric": "euclidean", "options": {"storage": "float16"}, "next_id": 10, "shards": 2},
    }
    assert np.frombuffer(parts["ids.int64"], "<i8").tolist() == list(range(8, -1, -1))
    assert np.frombuffer(parts["serials.int64"], "<i8").tolist() == list(range(1, 10))
    assert wk.load_index(io.BytesIO(parts["shard-1.npz"])).ids.tolist() == [5, 6, 7, 8, 9]

    def zipped(changed):
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            for name, part in (parts | changed).items():
                archive.writestr(name, part)
        return file.getvalue()

    def with_header(**changed):
        return zipped({"settings.json": json.dumps(header | changed)})

    for damaged, message in [
        (b"", "damaged"),
        (data[:-30], "damaged"),
        (data.replace(b"vectors", b"vectorz"), "damaged"),
        (zipped({"settings.json": "[]"}), "damaged"),
        (with_header(shards=3), "damaged"),
        (with_header(format_version=2), "format version 2.*upgrade"),
        (with_header(dim=5), "does not fit its settings"),
        (with_header(shards=1), "do not hold the ids"),
        (zipped({"shard-1.npz": parts["shard-0.npz"]}), "do not hold the ids"),
        (zipped({"ids.int64": parts["ids.int64"][8:]}), "do not hold the ids"),
        (zipped({"shard-1.npz": b"text"}), "not an index file"),
    ]:
        (tmp_path / FILE).write_bytes(damaged)
        with pytest.raises(ValueError, match=f"cannot load .*{FILE}.*{message}"):
            wkd.ShardedIndex.load(tmp_path)
    with pytest.raises(FileNotFoundError, match=FILE):
        wkd.ShardedIndex.load(tmp_path / "nothing")
