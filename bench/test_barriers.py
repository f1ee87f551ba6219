"""What the barriers of Metal and DirectX 12 would cost on this GPU, with an untuned Mac's shapes."""

from dataclasses import replace

import numpy as np
import pytest

import wgpukernels as wk
from bench.vectors import manifold
from wgpukernels.runtime import device as device_module
from wgpukernels.runtime.backend.adapters import find_adapters
from wgpukernels.runtime.tuning.defaults import default_tuning

BACKENDS = ("Vulkan", "Metal", "D3D12")
ROUNDS = 30


def calls_as(backend, x, queries):
    """Open the GPU anew, with the shaders of this back end."""
    device = device_module.Device(find_adapters()[0])
    device.pipelines._backend = backend
    mac = device.info._replace(name="Apple", backend="Metal")
    device.tuning = replace(default_tuning(mac, slow_compiler=False), nests_stages=backend == "Metal")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(device_module, "_current", device)
        x, queries, wide = map(wk.to_device, (x, queries, x[: 6 * 16_384].reshape(-1, 768)))
    graph = wk.hnsw_build(x)
    return {
        "cosine cdist": lambda: wk.cdist(wide, wide, "cosine")[0],
        "knn": lambda: wk.knn(queries, x, 10).distances,
        "hnsw_search": lambda: graph.search(queries, 10).distances,
        "hnsw_build": lambda: wk.hnsw_build(x[:100_000]).search(queries[:100], 10).distances,
        "kmeans": lambda: wk.kmeans(x, 256, init=x[:256], max_iter=5).centers,
    }


def test_barriers():
    x, queries, rng = manifold(1_000_000, 128, 0), manifold(10_000, 128, 1), np.random.default_rng(0)
    calls = [calls_as(backend, x, queries) for backend in BACKENDS]
    for name in calls[0]:
        expected, *others = (np.asarray(each[name]()) for each in calls)
        for result in others:
            np.testing.assert_allclose(result, expected, atol=1e-5)
        seconds = np.empty((ROUNDS, len(calls)))
        for row in seconds:
            for number in rng.permutation(len(calls)):
                with wk.profile() as profile:
                    calls[number][name]()
                row[number] = profile.seconds
        plain, metal, dx12 = np.median(seconds, axis=0)
        print(
            f"{name}: kernels take {plain * 1e3:.2f} ms; Metal {metal / plain:.3f}x, DX12 {dx12 / plain:.3f}x"
        )
