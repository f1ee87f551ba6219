"""The one place where commands are encoded and submitted."""

from collections import deque
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import wgpu

from .buffers import UNIFORM, Buffer, Span
from .device import Device, check_process
from .errors import device_errors
from .limits import WORD, ceil_div
from .native import dispatch
from .profiling import MOST_TIMED, Stopwatch, stopwatch_for
from .shaders import Kernel, Params, encode_params
from .tuning import Tuning

Buffers = Mapping[str, Buffer]

MAX_GRID_SIDE = 65_535
_SUBMISSIONS_AHEAD = 4
_HELD_UNIFORMS = 16


class _Dispatch(NamedTuple):
    kernel: Kernel
    pipeline: wgpu.GPUComputePipeline
    bind_group: wgpu.GPUBindGroup
    grid: tuple[int, int]
    buffers: Sequence[Buffer]

    def encode(self, compute: wgpu.GPUComputePassEncoder) -> None:
        dispatch(compute, self.pipeline, self.bind_group, self.grid)


class _Copy(NamedTuple):
    source: Span | None  # zeros
    target: Span

    def encode(self, encoder: wgpu.GPUCommandEncoder) -> None:
        source, target = self
        if source is None:
            encoder.clear_buffer(target.buffer.handle, target.offset * WORD, target.words * WORD)
            return
        encoder.copy_buffer_to_buffer(
            source.buffer.handle,
            source.offset * WORD,
            target.buffer.handle,
            target.offset * WORD,
            source.words * WORD,
        )


class Batch:
    """Dispatches and copies that run in order once submitted. One call owns a batch and may reuse it."""

    def __init__(self, device: Device, tuning: Tuning | None = None) -> None:
        check_process()
        self.device = device
        self.tuning = tuning or device.tuning
        self._commands: list[_Dispatch | _Copy] = []
        self._paced = 0
        # Holding these past their submission gives each launch its own, so a repeated call rewrites none.
        self._uniforms: deque[Buffer] = deque(maxlen=_HELD_UNIFORMS)

    def scratch(self, words: int) -> Span:
        """Give uninitialised device memory, at the start of a buffer of its own."""
        return Span(self.device.buffers.take(words), 0, words)

    def launch(self, kernel: Kernel, buffers: Buffers, *, groups: int, params: Params) -> None:
        """Run `groups` workgroups. `buffers` has one for each storage binding that the kernel declares."""
        if groups == 0:
            return
        height = ceil_div(groups, MAX_GRID_SIDE)
        width = ceil_div(groups, height)
        fields, encoded = encode_params({"groups": groups, "grid_width": width, "zero": 0, **params})
        pipeline = self.device.pipelines.get(kernel, fields)
        bound = [buffers[name] for name in pipeline.buffers if name in buffers]
        if not len(bound) == len(buffers) == len(pipeline.buffers):
            raise TypeError(f"{kernel.path}.wgsl binds {sorted(pipeline.buffers)}, and got {sorted(buffers)}")
        if len(set(bound)) < len(bound):
            bound = self._unaliased(bound, pipeline.readonly)
        uniform = self.device.buffers.take(len(fields), UNIFORM)
        self._uniforms.append(uniform)
        bound.append(uniform)
        with device_errors(f"start {kernel.path}.wgsl"):
            if uniform.allocation.params != encoded:
                uniform.allocation.params = b""  # unknown, should the write be interrupted
                self.device.handle.queue.write_buffer(uniform.handle, 0, encoded)
                uniform.allocation.params = encoded
            bind_group = self.device.buffers.bind_group(pipeline.group_layout, bound)
        self._commands.append(_Dispatch(kernel, pipeline.handle, bind_group, (width, height), bound))

    def _unaliased(self, bound: list[Buffer], readonly: int) -> list[Buffer]:
        """A buffer cannot be bound both read-only and writable, even on disjoint ranges, so read a copy."""
        read, written = bound[:readonly], bound[readonly:]
        copies = {}
        for buffer in set(read).intersection(written):
            snapshot = self.scratch(buffer.allocation.size // WORD)
            self.copy(snapshot._replace(buffer=buffer), snapshot)
            copies[buffer] = snapshot.buffer
        return [copies.get(buffer, buffer) for buffer in read] + written

    def copy(self, source: Span, target: Span) -> None:
        """Copy all of `source` to the start of `target`, which is in another buffer."""
        if source.words:
            self._commands.append(_Copy(source, target))

    def clear(self, target: Span) -> None:
        self._commands.append(_Copy(None, target))

    def submit_paced(self) -> None:
        """Submit one step of many. Waiting now and then lets Ctrl-C and a progress bar keep up."""
        if self._paced and self._paced % _SUBMISSIONS_AHEAD == 0:
            self.device.wait()
        self._paced += 1
        self.submit()

    def submit(self) -> None:
        """Start the recorded work, without waiting for it."""
        commands, self._commands = self._commands, []
        with device_errors("run its commands"):
            if stopwatch := stopwatch_for(self.device):
                for first in range(0, len(commands) or 1, MOST_TIMED):
                    self._submit_timed(commands[first : first + MOST_TIMED], stopwatch)
                return
            encoder = self.device.handle.create_command_encoder()
            for kind, run in groupby(commands, type):
                target = encoder.begin_compute_pass() if kind is _Dispatch else encoder
                for command in run:
                    command.encode(target)
                if kind is _Dispatch:
                    target.end()
            self.device.handle.queue.submit([encoder.finish()])

    def _submit_timed(self, commands: list[_Dispatch | _Copy], stopwatch: Stopwatch) -> None:
        """WebGPU stamps only the ends of a pass, so each dispatch gets its own."""
        encoder = self.device.handle.create_command_encoder()
        names: list[str] = []
        for command in commands:
            if isinstance(command, _Dispatch):
                compute = stopwatch.begin_pass(encoder, len(names))
                command.encode(compute)
                compute.end()
                names.append(command.kernel.name)
            else:
                command.encode(encoder)
        ticks = stopwatch.resolve(encoder, len(names)) if names else None
        self.device.handle.queue.submit([encoder.finish()])
        if ticks:
            stopwatch.submitted(names, ticks)


class Recording(Batch):
    """A batch that runs nothing. It keeps its commands and their buffers, for other batches to run."""

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._submissions: list[list[_Dispatch | _Copy]] = []

    def submit(self) -> None:
        self._submissions.append(self._commands)
        self._commands = []

    def append_to(self, batch: Batch) -> None:
        """Leave all the commands in `batch`, for work that fits one submission."""
        for commands in (*self._submissions, self._commands):
            batch._commands += commands

    def replay(self, batch: Batch) -> None:
        """Submit where the recording did, and leave the last commands in `batch`."""
        for commands in self._submissions:
            batch._commands += commands
            batch.submit_paced()
        batch._commands += self._commands
