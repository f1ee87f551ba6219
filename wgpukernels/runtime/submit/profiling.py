"""Timing each kernel on the GPU's own clock."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from threading import get_ident
from typing import NamedTuple

import numpy as np

from ..backend.library import runtime, webgpu
from ..device import TIMESTAMPS, Device
from ..errors import DeviceError
from ..memory.buffers import Span
from .commands import Copy, Dispatch, Resolve
from .queue import MOST_QUEUED_PASSES

_TICK_WORDS = 2
_RESOLVED = webgpu.BufferUsage.QUERY_RESOLVE | webgpu.BufferUsage.COPY_SRC


class KernelTime(NamedTuple):
    calls: int
    seconds: float


class Profile:
    """The GPU time of each kernel that ran under `profile`. `print` gives a table."""

    def __init__(self) -> None:
        self._kernels: dict[str, KernelTime] = {}

    @property
    def kernels(self) -> dict[str, KernelTime]:
        """Each kernel's `.calls` and `.seconds` by its name, slowest first."""
        return dict(sorted(self._kernels.items(), key=lambda item: -item[1].seconds))

    @property
    def seconds(self) -> float:
        """The GPU time of all the kernels together."""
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
    """Collects one device's timestamps, and adds the kernels' times to a profile."""

    def __init__(self, device: Device, result: Profile) -> None:
        if TIMESTAMPS not in device.handle.features:
            raise DeviceError(f"{device.info.name} has no timestamp queries, which `profile` needs")
        self._device = device
        self._result = result
        self._tick_seconds = runtime.tick_seconds(device.handle)
        self._queries = device.handle.create_query_set(type="timestamp", count=2 * MOST_QUEUED_PASSES)
        self._unread: list[tuple[str, bool]] = []  # each pass's kernel, and whether it began a launch
        self._epoch = device.epoch

    def make_room(self, passes: int) -> None:
        if len(self._unread) + passes > MOST_QUEUED_PASSES:
            self.read()

    def timestamps_for(self, command: Dispatch) -> tuple[webgpu.GPUQuerySet, int]:
        self._unread.append((command.pipeline.path.rpartition("/")[2], not command.first))
        return self._queries, 2 * (len(self._unread) - 1)

    def read(self) -> None:
        """Download the timestamps written so far, and add their times to the profile.

        It first waits for the device, as recent Macs give wrong timestamps for passes that have not ended.
        """
        device, queue, unread, self._unread = self._device, self._device.queue, self._unread, []
        device.wait()
        epoch, self._epoch = self._epoch, device.epoch
        if not unread or epoch != device.epoch:  # a dropped pass wrote no timestamps
            return
        words = 2 * len(unread) * _TICK_WORDS
        ticks, staging = Span(device.buffers.take(words, _RESOLVED), 0, words), queue.staging(words)
        commands = (
            Resolve(self._queries, 2 * len(unread), ticks.buffer),
            Copy(device.copy_pace, words, ticks, staging),
        )
        stamps = queue.run(commands, epoch, staging).view(np.int64)
        for (name, began), elapsed in zip(unread, (stamps[1::2] - stamps[::2]).tolist(), strict=True):
            self._result._add(name, max(elapsed, 0) * self._tick_seconds, began)


@dataclass
class _Scope:
    """The state of one `with profile()` statement.

    New threads and tasks may inherit it with their context, and outlive it, so it records whose it is.
    """

    thread: int | None = field(default_factory=get_ident)  # None once the statement has ended
    result: Profile = field(default_factory=Profile)
    stopwatches: dict[Device, Stopwatch] = field(default_factory=dict)


_active: ContextVar[_Scope | None] = ContextVar("profile", default=None)


def _own_scope() -> _Scope | None:
    scope = _active.get()
    return scope if scope and scope.thread == get_ident() else None


def is_profiling() -> bool:
    # Every shared search asks this, so the usual answer comes before a further call.
    return _active.get() is not None and _own_scope() is not None


def stopwatch_for(device: Device) -> Stopwatch | None:
    if not (scope := _own_scope()):
        return None
    if device not in scope.stopwatches:
        scope.stopwatches[device] = Stopwatch(device, scope.result)
    return scope.stopwatches[device]


@contextmanager
def profile() -> Iterator[Profile]:
    """Measure the GPU time of each kernel that this thread runs inside a `with` statement.

    Other threads are not timed. A device with no timestamp queries gives a `DeviceError`.

    Yields
    ------
    Profile
        Its `kernels` maps each kernel's name to its `calls` and `seconds`, its `seconds` is their total, and
        `print` gives a table. It is complete once the statement ends.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> with wk.profile() as p:
    ...     distances = wk.cdist(wk.to_device([[0, 0]]), [[3, 4]], "cityblock")
    >>> p.kernels["pairs"].calls
    1
    """
    outer, scope = _own_scope(), _Scope()
    token = _active.set(scope)
    try:
        yield scope.result
    finally:
        scope.thread = None
        _active.reset(token)
    for stopwatch in scope.stopwatches.values():
        stopwatch.read()
    if outer:
        for name, (calls, seconds) in scope.result.kernels.items():
            outer.result._add(name, seconds, calls)
