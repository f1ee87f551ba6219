"""Timing each kernel on the GPU's own clock."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np
import wgpu

from .device import TIMESTAMPS, Device
from .errors import DeviceError, device_errors
from .native import tick_seconds

# WebGPU's largest query set has two timestamps for this many dispatches.
MOST_TIMED = 2048
_MOST_UNREAD = 256
_TICK_BYTES = 8


class KernelTime(NamedTuple):
    calls: int
    seconds: float


class Profile:
    """The GPU time of each kernel that a `profile` block ran. `print` gives a table."""

    def __init__(self) -> None:
        self._kernels: dict[str, KernelTime] = {}

    @property
    def kernels(self) -> dict[str, KernelTime]:
        """Each kernel's `.calls` and `.seconds` by its name, slowest first."""
        return dict(sorted(self._kernels.items(), key=lambda item: -item[1].seconds))

    @property
    def seconds(self) -> float:
        return sum(time.seconds for time in self._kernels.values())

    def __repr__(self) -> str:
        rows = [
            f"{name:<18}{calls:>8,}{seconds * 1e3:>12,.3f}{seconds / (self.seconds or 1):>7.0%}"
            for name, (calls, seconds) in self.kernels.items()
        ]
        return "\n".join([f"{'kernel':<18}{'calls':>8}{'ms':>12}{'share':>7}", *rows])

    def _add(self, name: str, seconds: float, calls: int = 1) -> None:
        before = self._kernels.get(name, KernelTime(0, 0.0))
        self._kernels[name] = KernelTime(before.calls + calls, before.seconds + seconds)


class Stopwatch:
    """One device's timestamps for a profile."""

    def __init__(self, device: Device, result: Profile) -> None:
        if TIMESTAMPS not in device.handle.features:
            raise DeviceError(f"{device.info.name} has no timestamp queries, which `profile` needs")
        self._device = device
        self._result = result
        self._tick_seconds = tick_seconds(device.handle)
        self._queries = device.handle.create_query_set(type="timestamp", count=2 * MOST_TIMED)
        self._unread: list[tuple[list[str], wgpu.GPUBuffer]] = []

    def begin_pass(self, encoder: wgpu.GPUCommandEncoder, number: int) -> wgpu.GPUComputePassEncoder:
        return encoder.begin_compute_pass(
            timestamp_writes={
                "query_set": self._queries,
                "beginning_of_pass_write_index": 2 * number,
                "end_of_pass_write_index": 2 * number + 1,
            }
        )

    def resolve(self, encoder: wgpu.GPUCommandEncoder, passes: int) -> wgpu.GPUBuffer:
        usage = wgpu.BufferUsage.QUERY_RESOLVE | wgpu.BufferUsage.COPY_SRC
        ticks = self._device.handle.create_buffer(size=2 * passes * _TICK_BYTES, usage=usage)
        encoder.resolve_query_set(self._queries, 0, 2 * passes, ticks, 0)
        return ticks

    def submitted(self, names: list[str], ticks: wgpu.GPUBuffer) -> None:
        self._unread.append((names, ticks))
        if len(self._unread) >= _MOST_UNREAD:
            self.read()

    def read(self) -> None:
        unread, self._unread = self._unread, []
        self._device.wait()
        with device_errors("report its timings"):
            for names, ticks in unread:
                stamps = np.frombuffer(self._device.handle.queue.read_buffer(ticks), np.int64)
                for name, elapsed in zip(names, (stamps[1::2] - stamps[::2]).tolist(), strict=True):
                    self._result._add(name, max(elapsed, 0) * self._tick_seconds)


_active: ContextVar[tuple[Profile, dict[Device, Stopwatch]] | None] = ContextVar("profile", default=None)


def stopwatch_for(device: Device) -> Stopwatch | None:
    if not (active := _active.get()):
        return None
    result, stopwatches = active
    if device not in stopwatches:
        stopwatches[device] = Stopwatch(device, result)
    return stopwatches[device]


@contextmanager
def profile() -> Iterator[Profile]:
    """Time the kernels that this thread runs in the block. The result is complete once the block ends."""
    outer, result = _active.get(), Profile()
    stopwatches: dict[Device, Stopwatch] = {}
    token = _active.set((result, stopwatches))
    try:
        yield result
    finally:
        _active.reset(token)
    for stopwatch in stopwatches.values():
        stopwatch.read()
    if outer:
        for name, (calls, seconds) in result.kernels.items():
            outer[0]._add(name, seconds, calls)
