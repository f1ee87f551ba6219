"""Many calls of varied shapes leave host and device memory flat."""

import gc
import json
import os
import pickle
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import QUICK, gaussian, run_python
from wgpukernels.runtime.backend.library import webgpu
from wgpukernels.runtime.device import current_device

CALLS, STAGES, DIM = 20_000, 10, 12
DATA = np.abs(gaussian(4000, DIM))
# After the first stage. What is held at a stage's end depends on its last shapes.
ALLOWED_GROWTH = {
    "rss": 64 << 20,
    "pool bytes": 8 << 20,
    "buffers": 32,
    "pipelines": 8,
    "bind groups outside the cache": 16,
    "other objects": 4,
    "python objects": 1000,
}


def turn_over(index, q, x):
    index.remove(index.add(q))
    index.search(q, 3, allow=range(0, 60, 2))
    index.compact()


def refused(q, x):
    with suppress(ValueError):
        wk.knn(np.full(DIM, np.nan), x, 1)


def live_objects():
    """Count objects, without those in Python's own bounded caches, which take many stages to fill."""
    sys._clear_type_cache()  # it keeps up to 4,096 names that C code has looked up, placed by their addresses
    gc.collect()  # also empties the free lists
    return sys.getallocatedblocks()


def measure():
    """Only the last count follows a collection, because a user's loop forces none."""
    pool = current_device().buffers
    pool._bind_groups.clear()  # or the count would depend on when this cache last overflowed
    objects = {name: row["count"] for name, row in webgpu.diagnostics.object_counts.get_dict().items()}
    return {
        "rss": int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE"),
        "pool bytes": sum(each.size for each in [*pool._lent.values(), *pool._idle.values()]),
        "buffers": objects["Buffer"],
        "pipelines": objects["ComputePipeline"],
        "bind groups outside the cache": objects["BindGroup"],
        "other objects": objects["total"]
        - objects["Buffer"]
        - objects["ComputePipeline"]
        - objects["BindGroup"],
        "python objects": live_objects(),
    }


def main():
    random, flat, graph = np.random.default_rng(0), wk.FlatIndex(DIM), wk.hnsw_build(DATA[:60], **QUICK)
    flat.add(DATA[:60])
    common = [
        wk.cdist,
        lambda q, x: wk.pdist(q, "cosine"),
        lambda q, x: wk.knn(q, x, 3),
        lambda q, x: wk.topk(x, 3),
        lambda q, x: wk.filter_by_similarity(x[0], 1),
        wk.cosine_similarity,
        lambda q, x: np.asarray(wk.normalize(x)),
        lambda q, x: wk.sum(x),
        lambda q, x: flat.search(q[0], 1 + len(x) % 5),
        lambda q, x: graph.search(q, 3),
        refused,
    ]
    costly = [
        lambda q, x: wk.radius_search(q, x, 1),
        lambda q, x: wk.nmf(x, 3, max_iter=2),
        lambda q, x: turn_over(flat, q, x),
        lambda q, x: turn_over(graph, q, x),
        lambda q, x: pickle.loads(pickle.dumps(graph)),
    ]
    calls, stages = 8 * common + costly, []
    for _ in range(STAGES):
        for number in range(CALLS // STAGES):
            place = wk.to_device if random.integers(2) else np.asarray
            q, x = (place(DATA[-int(2 ** random.uniform(1, octaves)) :]) for octaves in (6, 11))
            calls[number % len(calls)](q, x)
        wk.synchronize()
        stages.append(measure())
    print(json.dumps(stages))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_flat():
    done = run_python("-m", "tests.faults.test_leaks")
    assert done.returncode == 0, done.stderr
    stages = json.loads(done.stdout)
    for name, allowed in ALLOWED_GROWTH.items():
        values = [stage[name] for stage in stages]
        assert max(values) - values[0] <= allowed, (name, values)
    # The heap grows in occasional steps as it fragments, but a leak shows in nearly every stage.
    growth = np.diff([stage["rss"] for stage in stages])
    assert np.quantile(growth, 0.25) < 64 * CALLS / STAGES, growth


if __name__ == "__main__":
    main()
