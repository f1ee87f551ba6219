"""Times each contender with pytest-benchmark, and prints wgpukernels' ratio to each peer."""

import os
import time
from collections import defaultdict

import faiss
import pytest
import sklearn
import torch

import wgpukernels as wk
from wgpukernels.runtime.device import current_device

OURS = "wgpukernels"
# An idle card runs at a fraction of its clock.
WARM_UP_SECONDS = 0.4
TIMED_SECONDS = 0.6

medians = defaultdict(dict)
targets = {}


@pytest.fixture
def measure(benchmark):
    """Give a function that checks a call's result, and then times the call until its device is idle."""

    def run(work, contender, call, check, *, target="", wait=None):
        def finished():
            result = call()
            if wait:
                wait()
            return result

        check(finished())
        calls, start = 0, time.perf_counter()
        while time.perf_counter() - start < WARM_UP_SECONDS:
            finished()
            calls += 1
        rounds = int(TIMED_SECONDS * calls / (time.perf_counter() - start))
        benchmark.group = work
        benchmark.pedantic(finished, rounds=max(rounds, 3))
        medians[work][contender] = benchmark.stats.stats.median
        targets[work, contender] = target

    yield run
    wk.synchronize()
    torch.cuda.empty_cache()


@pytest.fixture(scope="session")
def report():
    """Give a function that adds a time to the table, for work that is too long to repeat."""

    def add(work, contender, seconds, target=""):
        medians[work][contender] = seconds
        targets[work, contender] = target

    return add


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    info = current_device().info
    write(f"\n{info.name} ({info.backend}, {info.driver}), {os.cpu_count()} cores")
    write(f"PyTorch {torch.__version__}, Faiss {faiss.__version__}, scikit-learn {sklearn.__version__}\n")
    write("| Work | wgpukernels | Peer | Its time | Ratio | Target |")
    write("|---|--:|---|--:|--:|--:|")
    for work, times in medians.items():
        for peer, seconds in times.items():
            if peer != OURS and OURS in times:
                ours, ratio = times[OURS] * 1e3, seconds / times[OURS]
                target = targets[work, peer]
                write(
                    f"| {work} | {ours:.2f} ms | {peer} | {seconds * 1e3:.2f} ms | {ratio:.2f}x | {target} |"
                )
