"""Lists how long first calls compile, and each kernel's longest time: `python -m bench.compile_times`."""

import os
import time
from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np

import wgpukernels as wk
from wgpukernels.runtime.device import current_device
from wgpukernels.runtime.shaders.pipelines import PipelineCache
from wgpukernels.runtime.submit.launcher import Batch

WIDTHS = (3, 384, 1537, 131_072)


def rows(count, dim, dtype=np.float32):
    return np.random.default_rng(count).random((count, dim)).astype(dtype)


def calls(dim, dtype):
    few, many = rows(2, dim, dtype), rows(70 if dim < 2000 else 6, dim, dtype)
    store = rows(1000 if dim < 2000 else 8, dim, dtype)
    yield "cdist", lambda: wk.cdist(few, many)
    yield "cosine cdist", lambda: wk.cdist(few, many, "cosine")
    yield "knn, 2 queries", lambda: wk.knn(few, many, 5)
    yield "knn, many queries", lambda: wk.knn(many, store, 5)
    yield "radius_search", lambda: wk.radius_search(many, store, (dim / 7) ** 0.5)
    for storage in (dtype, "int8", "int1") if dtype is np.float32 else (dtype,):
        index, suffix = wk.HNSWIndex(dim, storage=storage), "" if storage is dtype else f", {storage}"
        yield f"hnsw add{suffix}", partial(index.add, many[:3])
        yield f"hnsw search{suffix}", partial(index.search, few, 3)
    yield "nmf", lambda: wk.nmf(many, 2, max_iter=1, loss="kl")


def timing_launches(seconds):
    """Some drivers compile at the first dispatch, so a new kernel gets one that has no work."""
    launch = Batch.launch

    def timed(batch, kernel, *arguments, **options):
        device, misses = batch.device, wk.cache_info().misses
        device.wait()
        began = time.perf_counter()
        pace = launch(batch, kernel, *arguments, **options)
        if wk.cache_info().misses > misses:
            command = batch._commands[-1]
            device.queue.submit([command.part(device.buffers, command.size, 1)], device.epoch)
            device.wait()
            seconds.append((kernel.path, time.perf_counter() - began))
        return pace

    return timed


def main():
    os.environ |= {"MESA_SHADER_CACHE_DISABLE": "true", "__GL_SHADER_DISK_CACHE": "0"}
    device, compiled = current_device(), []
    device.tuning = replace(device.tuning, recorded_words=0)  # a recording would keep its kernels
    Batch.launch = timing_launches(compiled)
    totals, longest = defaultdict(list), defaultdict(float)
    for dtype in (np.float32, np.float64):
        for dim in WIDTHS:
            for name, call in calls(dim, dtype):
                device.pipelines = PipelineCache(device.handle, device.limits)
                compiled.clear()
                call()
                totals[f"{name}, {dtype.__name__}"].append(sum(seconds for _, seconds in compiled))
                for path, seconds in compiled:
                    longest[path] = max(longest[path], seconds)
    print(f"{device.info.name}, {device.info.driver}\n")
    print("| First call, seconds |", *(f"d={dim:,} |" for dim in WIDTHS), "\n|---|" + "--:|" * len(WIDTHS))
    for name, times in totals.items():
        print(f"| {name} |", *(f"{seconds:.2f} |" for seconds in times))
    print("\n| Kernel | Longest, seconds |\n|---|--:|")
    for path, seconds in sorted(longest.items(), key=lambda item: -item[1]):
        print(f"| {path} | {seconds:.2f} |")


if __name__ == "__main__":
    main()
