"""Dask clusters on loopback, and ways to hold up or kill their workers."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import dask
import numpy as np
from distributed import Client, Event, LocalCluster

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0, "threads_per_worker": 1}


@contextmanager
def two_workers(**options):
    # By default Dask drops a worker for good if it is down 15 s after a death, even from a later one.
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(n_workers=2, **LOOPBACK | options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def assert_same(found, expected):
    for got, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def replicas(sharded):
    return [shard.home.replica for shard in sharded._versions.present.shards]


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def holder(client, sharded, shard=0):
    replica = replicas(sharded)[shard]
    return client.who_has([replica])[replica.key][0]


def kill(pid):
    os.kill(pid, signal.SIGTERM if os.name == "nt" else signal.SIGKILL)


@contextmanager
def occupied(client, worker):
    """Keep a worker's one thread, so that what is sent to it stays to be done."""
    started, released = Event(), Event()
    blocker = client.submit(lambda: (started.set(), released.wait(60)), workers=[worker], pure=False)
    assert started.wait(60)
    try:
        yield
    finally:
        released.set()
        blocker.cancel()


def is_visited(client, worker):
    return any("visit" in str(key) for key in client.processing()[worker])


def killed_during(client, sharded, call):
    """Give the result of a call, whose part on the first shard's worker is still to do when that dies."""
    victim = holder(client, sharded)
    pid = client.run(os.getpid)[victim]
    with ThreadPoolExecutor(1) as thread, occupied(client, victim):
        calling = thread.submit(call)
        until(lambda: calling.done() or is_visited(client, victim))
        assert not calling.done()
        kill(pid)
        return calling.result(120)
