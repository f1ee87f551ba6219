"""Collecting a call's commands, and cutting them into submissions of about equal time."""

from collections import deque
from collections.abc import Mapping

from ..backend.library import webgpu
from ..backend.native import Encoder
from ..device import Device, check_process
from ..errors import raise_if_lost
from ..host import Array
from ..limits import WORD
from ..memory.buffers import UNIFORM, Buffer, Span
from ..shaders.pipelines import Pipeline
from ..shaders.templates import Kernel, Params, encode_params
from ..tuning.table import Tuning
from .commands import Copy, Dispatch, Work, bind, grid_for
from .dry_run import prove_it_runs
from .pacing import COURTEOUS_SECONDS, SUBMISSION_SECONDS, Pace
from .profiling import Stopwatch, stopwatch_for
from .queue import MOST_QUEUED_PASSES, Receipt

Buffers = Mapping[str, Buffer]

# Reading or writing a value of a row takes about as long as this many terms.
VALUE_TERMS = 16

_HELD_UNIFORMS = 16
_MOST_COMMANDS = MOST_QUEUED_PASSES // 2
# Any workgroup takes as long as this, which is also about a value for each thread.
_LEAST_GROUP_TERMS = 256 * VALUE_TERMS


class Batch:
    """Dispatches and copies that run in order once submitted. One call owns a batch and may reuse it."""

    def __init__(self, device: Device, tuning: Tuning | None = None) -> None:
        check_process()
        self.device = device
        self.tuning = tuning or device.tuning
        self.epoch = device.epoch
        self._commands: list[Work] = []
        self._has_written = False
        # Holding these past their submission gives each launch its own, so a repeated call rewrites none.
        self._uniforms: deque[Buffer] = deque(maxlen=_HELD_UNIFORMS)

    def scratch(self, words: int) -> Span:
        """Give uninitialised device memory, at the start of a buffer of its own."""
        return Span(self.device.buffers.take(words), 0, words)

    def upload_target(self, words: int) -> Span:
        """Give uninitialised memory that `upload` will fill before any other use."""
        return Span(self.device.buffers.take_for_upload(words), 0, words)

    def launch(
        self,
        kernel: Kernel,
        buffers: Buffers,
        *,
        groups: int,
        params: Params,
        group_terms: int = 0,
        may_skip: bool = False,
        pace: Pace | None = None,
    ) -> Pace | None:
        """Run `groups` workgroups. `buffers` has one for each storage binding that the kernel declares.

        `group_terms` estimates one workgroup's work, so that long launches can be cut by time. A launch whose
        workgroups `may_skip` their work is never timed. If none of a kernel's launches is, pass it the `pace`
        that a launch of a like kernel returned.
        """
        if groups == 0:
            return pace
        grid = grid_for(groups)
        fields, encoded = encode_params(
            {"first_group": 0, "grid_width": grid[0], "groups": groups, "zero": 0, **params}
        )
        pipeline = self.device.pipelines.get(kernel, fields)
        bound = [buffers[name] for name in pipeline.buffers if name in buffers]
        if not len(bound) == len(buffers) == len(pipeline.buffers):
            raise TypeError(f"{kernel.path}.wgsl binds {sorted(pipeline.buffers)}, and got {sorted(buffers)}")
        if not pipeline.has_run.is_set():
            prove_it_runs(
                self.device, pipeline, [self.scratch(1).buffer for _ in bound], len(encoded) // WORD
            )
        if len(set(bound)) < len(bound):
            bound = self._unaliased(bound, pipeline.readonly)
        group = bind(self.device.buffers, pipeline, bound, encoded)
        self._uniforms.append(bound[-1])
        group_terms = int(group_terms) + _LEAST_GROUP_TERMS
        pace = pace or pipeline.paces[group_terms.bit_length()]
        self._commands.append(
            Dispatch(pace, groups, group_terms, not may_skip, pipeline, group, grid, bound, encoded)
        )
        return pace

    def launch_given(
        self, pipeline: Pipeline, spans: list[Span], uniforms: list[bytes], grid: tuple[int, ...]
    ) -> None:
        """Run a user's kernel, whole. Each span starts its buffer, and is bound with its own length."""
        device, pool = self.device, self.device.buffers
        bound = self._unaliased([span.buffer for span in spans], pipeline.readonly)
        uniforms = [*uniforms, bytes(WORD)]  # the zero that runtime/shaders/user_shaders.py adds
        bound += [pool.take(1, UNIFORM) for _ in uniforms]
        sizes = [span.words * WORD for span in spans] + [WORD] * len(uniforms)
        try:
            for buffer, value in zip(bound[len(spans) :], uniforms, strict=True):
                pool.set_uniform(buffer, value)
            group = pool.bind_group(pipeline.group_layout, bound, sizes)
            dispatch = Dispatch(pipeline.paces[0], 1, 1, False, pipeline, group, grid, bound, b"")
            # Only encoding compares the bindings' sizes with their types.
            (encoder := Encoder(device.handle)).begin_pass(None)
            dispatch.encode(encoder)
            encoder.end_pass()
            encoder.finish()
        except webgpu.GPUError as error:
            raise_if_lost(error)
            slots = ", ".join(f"{slot} is {name}" for slot, name in enumerate(pipeline.buffers))
            raise ValueError(f"the arrays do not suit the kernel (binding {slots}): {error}") from None
        if dispatch.written and not pipeline.has_run.is_set():
            prove_it_runs(device, pipeline, bound[: len(spans)], 1)
        self._commands.append(dispatch)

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
            self._commands.append(Copy(self.device.copy_pace, source.words, source, target))

    def clear(self, target: Span) -> None:
        if target.words:
            self._commands.append(Copy(self.device.copy_pace, target.words, None, target))

    def write(self, target: Span, words: Array) -> None:
        """Write a few words, before any command that is not yet submitted."""
        self.device.queue.write(target, words)
        self._has_written = True

    def submit(self) -> None:
        """Start the collected work. It waits only to time a kernel, or while much is queued."""
        if self._commands or self._has_written:
            self._submit(None)

    def request(self, *sources: Span, stepwise: bool = False) -> Receipt:
        """Submit, with a download of the sources at the end, one after another."""
        staging = self.device.queue.staging(sum(source.words for source in sources))
        offset = staging.offset
        for source in sources:
            self.copy(source, Span(staging.buffer, offset, source.words))
            offset += source.words
        receipt = self._submit(staging, stepwise=stepwise)
        assert receipt
        return receipt

    def finish(self, *, stepwise: bool = False) -> None:
        """Submit and wait. If `stepwise`, nothing runs after a submission that is dropped."""
        self.device.queue.collect(self.request(stepwise=stepwise))

    def _submit(self, staging: Span | None, *, stepwise: bool = False) -> Receipt | None:
        commands, self._commands, self._has_written = self._commands, [], False
        queue, stopwatch = self.device.queue, stopwatch_for(self.device)
        ready: list[Work] = []
        ready_seconds, aim = 0.0, COURTEOUS_SECONDS if queue.serves_others else SUBMISSION_SECONDS
        for command in commands:
            pace, done = command.pace, 0
            while done < command.size:
                part, seconds = command, pace.term_seconds * command.unit_terms * command.size
                if done or seconds > aim:
                    size = pace.units_within(command.size - done, command.unit_terms, aim)
                    part = command.part(self.device.buffers, done, size)
                    seconds = pace.term_seconds * part.unit_terms * part.size
                timed = part.is_typical and pace.wants_timing(seconds, is_first_part=not done)
                full = ready_seconds + seconds > aim or len(ready) == _MOST_COMMANDS
                if ready and (timed or full):
                    queue.submit(ready, self.epoch, ready_seconds, None, _with_room(stopwatch, len(ready)))
                    ready, ready_seconds = [], 0.0
                    if stepwise:
                        queue.wait(self.epoch)
                if timed:
                    pace.learn(
                        part.size * part.unit_terms, queue.time(part, self.epoch, _with_room(stopwatch, 1))
                    )
                else:
                    ready.append(part)
                    ready_seconds += seconds
                done += part.size
        return queue.submit(ready, self.epoch, ready_seconds, staging, _with_room(stopwatch, len(ready)))


def _with_room(stopwatch: Stopwatch | None, passes: int) -> Stopwatch | None:
    if stopwatch:
        stopwatch.make_room(passes)
    return stopwatch
