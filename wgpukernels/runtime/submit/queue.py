"""Submitting commands, and proving that they ran."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import NamedTuple

from ..backend import shutdown
from ..backend.library import webgpu
from ..backend.native import Encoder
from ..errors import DeviceError, DroppedWorkError, device_errors
from ..host import Array
from ..limits import WORD
from ..memory.buffers import DOWNLOAD, Buffer, BufferPool, Span
from ..memory.mapping import Mapper
from ..shaders.pipelines import PipelineCache
from ..shaders.templates import GRID_FIELDS, kernel
from .commands import Command
from .compute_passes import Stamper, encode_passes
from .ledger import LEDGER_WORDS, Ledger
from .pacing import COURTEOUS_SECONDS, SUBMISSION_SECONDS

# Waiting when this much is queued lets Ctrl-C and a progress bar keep up.
_MOST_QUEUED_SECONDS = 4 * SUBMISSION_SECONDS
# Metal allows 4,096 command buffers in flight, and wgpu takes up to four for a pass and what surrounds it.
MOST_QUEUED_PASSES = 256
_SERVING_SECONDS = 1.0
_RECEIPT_ROOM = 2 * LEDGER_WORDS


class Receipt(NamedTuple):
    """The means to check that a submission ran, and to collect its download.

    The submission copies the ledger's counters into its staging buffer, ahead of the words that it downloads.
    """

    staging: Span
    place: int
    ticks: int
    seconds: float
    ledger: Ledger


class Queue:
    """Submits the commands of all threads to one device, and detects work that the device drops.

    Once a submission is found to be dropped, every later one so far may have read its stale output. The range
    of their ticks is recorded as a gap. Buffers last written in a gap are refused from then on, and the calls
    that were under way fail.
    """

    def __init__(
        self, device: webgpu.GPUDevice, mapper: Mapper, pool: BufferPool, pipelines: PipelineCache
    ) -> None:
        self._device = device
        self._mapper = mapper
        self._pool = pool
        self._tick = pipelines.compile(kernel("runtime/tick"), GRID_FIELDS)
        self._lock = threading.RLock()
        self._ledger = Ledger(device, self._tick, 0)
        self.gaps: list[range] = []
        # The last tick that was submitted, and the last that we tried to submit. They differ after an
        # exception, when it is unknown whether the device got the last submission.
        self._ticks = self._attempted_ticks = 0
        self._seconds = 0.0
        self._confirmed = 0, 0.0  # the ticks and the seconds of work that are known to have run
        self._lent: Buffer | None = None  # the buffer that `lend` has mapped for the lock's holder
        self._last_served = 0, -math.inf  # which thread last sent a search, and when

    def note_serving(self, thread: int) -> None:
        """Record that a thread is sending a search. More are likely, so other threads' work will make way."""
        self._last_served = thread, time.monotonic()

    @property
    def serves_others(self) -> bool:
        thread, when = self._last_served
        return thread != threading.get_ident() and time.monotonic() - when < _SERVING_SECONDS

    def _turn(self) -> AbstractContextManager[object]:
        return nullcontext() if shutdown.ending else self._lock

    def _tidy(self) -> None:
        """Undo what an exception left behind. The caller holds the lock."""
        if lent := self._lent:
            with suppress(DeviceError):  # it may have been interrupted before the map, or after the unmap
                self._mapper.unmap(lent)
            lent.allocation.mapped, self._lent = False, None
        if self._attempted_ticks != self._ticks:
            self._audit()

    def is_in_gap(self, tick: int) -> bool:
        return any(tick in gap for gap in self.gaps)

    def refuse_stale(self, epoch: int, buffers: Iterable[Buffer] = ()) -> None:
        """Raise `DroppedWorkError` if work was dropped during a call, or in the last write to these buffers.

        `epoch` is the number of gaps that there were when the call began.
        """
        if epoch != len(self.gaps):
            raise DroppedWorkError
        for buffer in buffers:
            if buffer.is_tracked and self.is_in_gap(buffer.written_at):
                raise DroppedWorkError("a DeviceArray was to hold its result, so compute that again")

    def write(self, target: Span, words: Array) -> None:
        """Upload a few words. They arrive before the next submission runs, whichever thread makes it."""
        with self._turn(), device_errors("receive data"):
            self._tidy()
            target.buffer.written_at = self._ticks + 1
            self._device.queue.write_buffer(target.buffer.handle, target.offset * WORD, words)

    def submit(
        self,
        commands: Sequence[Command],
        epoch: int,
        seconds: float = 0.0,
        staging: Span | None = None,
        stamper: Stamper | None = None,
    ) -> Receipt | None:
        """Send commands that should take about `seconds`, first waiting if too much is queued already.

        With `staging`, the result is a receipt, and the last commands may be copies into that span.
        """
        passes, queued_seconds = self._ticks - self._confirmed[0], self._seconds - self._confirmed[1]
        in_the_way = not staging and queued_seconds > COURTEOUS_SECONDS and self.serves_others
        if passes > MOST_QUEUED_PASSES or queued_seconds > _MOST_QUEUED_SECONDS or in_the_way:
            self.wait(epoch)
        return self._submit(commands, epoch, seconds, staging, stamper)

    def _submit(
        self,
        commands: Sequence[Command],
        epoch: int,
        seconds: float,
        staging: Span | None,
        stamper: Stamper | None,
    ) -> Receipt | None:
        with self._turn(), device_errors("run its commands"):
            self._tidy()
            if self.gaps:
                self.refuse_stale(epoch, (buffer for command in commands for buffer in command.buffers))
            encoder = Encoder(self._device)
            ticks = encode_passes(encoder, commands, self._ledger, self._ticks, staging, stamper)
            receipt = staging and self._receipt(encoder, staging, ticks, self._seconds + seconds)
            finished = encoder.finish()
            for command in commands:
                for buffer in command.written:
                    buffer.written_at = ticks
            self._attempted_ticks = ticks
            self._device.queue.submit([finished])
            self._ticks = ticks
            self._seconds += seconds
            return receipt

    def _receipt(self, encoder: Encoder, staging: Span, ticks: int, seconds: float) -> Receipt:
        allocation = staging.buffer.allocation
        allocation.receipts += 1
        # The place changes each time, so that the buffer's previous receipt cannot be mistaken for this one.
        place = allocation.receipts % LEDGER_WORDS
        self._ledger.copy_to(encoder, allocation.handle, place)
        return Receipt(staging, place, ticks, seconds, self._ledger)

    def staging(self, words: int) -> Span:
        """Give a span to download this many words through. Its buffer has room for a receipt before it."""
        return Span(self._pool.take(_RECEIPT_ROOM + words, DOWNLOAD), _RECEIPT_ROOM, words)

    def receive(self, receipt: Receipt) -> Array:
        """Wait for a submission, and give its download. The buffer is left mapped."""
        expected = receipt.ledger.expected(receipt.ticks).to_bytes(LEDGER_WORDS * WORD, "little")
        words = self._mapper.map(receipt.staging.buffer, 0, _RECEIPT_ROOM + receipt.staging.words)
        if words[receipt.place : receipt.place + LEDGER_WORDS].tobytes() != expected:
            with self._turn(), device_errors("run its commands"):
                if receipt.ledger is self._ledger:
                    self._audit(failed=True)
            raise DroppedWorkError
        self._confirmed = max(self._confirmed, (receipt.ticks, receipt.seconds))
        return words[_RECEIPT_ROOM:]

    def collect(self, receipt: Receipt) -> Array:
        """Wait for a submission, and give a copy of its download, which may be empty."""
        words = self.receive(receipt).copy()
        self._mapper.unmap(receipt.staging.buffer)
        return words

    def run(
        self,
        commands: Sequence[Command],
        epoch: int,
        staging: Span | None = None,
        stamper: Stamper | None = None,
    ) -> Array:
        """Submit at once and wait. Give the words that the commands copy into `staging`."""
        receipt = self._submit(commands, epoch, 0.0, staging or self.staging(0), stamper)
        assert receipt
        return self.collect(receipt)

    def wait(self, epoch: int) -> None:
        """Wait until all submitted work is known to have run."""
        with self._turn():
            self.refuse_stale(epoch)
            is_idle = self._confirmed[0] == self._ticks == self._attempted_ticks
        if is_idle:
            self._mapper.refuse_if_lost()
        else:
            self.run((), epoch)

    def time(self, command: Command, epoch: int, stamper: Stamper | None) -> float:
        """Run a command with no other thread's work beside it, and give its time."""
        with self._turn():
            self.wait(epoch)
            # Subtract the time of an empty round trip. A busy host makes every round trip slow, and counting
            # that would cut the work into smaller parts, which only adds more of them.
            staging = self.staging(0)  # now, so that no allocation is timed
            began = time.perf_counter()
            self.run((), epoch, staging)
            round_trip = time.perf_counter() - began
            self.run([command], epoch, staging, stamper)
            seconds = time.perf_counter() - began - round_trip
        return max(seconds - round_trip, seconds / 8)

    def lend(self, source: Span, epoch: int, consume: Callable[[Array], object]) -> None:
        """Map a buffer that other threads may also use, and pass its words to `consume`.

        Those threads cannot submit meanwhile, since submitting with a mapped buffer aborts the process.
        """
        with self._turn():
            self._tidy()
            self.refuse_stale(epoch, [source.buffer])
            self._lent = source.buffer
            consume(self._mapper.map(*source))
            self._tidy()

    def _audit(self, *, failed: bool = False) -> None:
        """Find out from the ledger which ticks really ran, and record a gap if any did not.

        The ledger is read through a new buffer, so that no old contents can be mistaken for it.
        """
        attempted, ledger = self._attempted_ticks, self._ledger
        handle = self._device.create_buffer(size=LEDGER_WORDS * WORD, usage=DOWNLOAD)
        encoder = Encoder(self._device)
        ledger.copy_to(encoder, handle, 0)
        self._device.queue.submit([encoder.finish()])
        counters = int.from_bytes(self._mapper.read(handle), "little")
        for ticks in (self._ticks, attempted):
            if counters == ledger.expected(ticks) and not failed:
                self._ticks = self._attempted_ticks = ticks
                return
        first = ledger.first_suspect(counters, range(self._confirmed[0] + 1, attempted + 1))
        self.gaps.append(range(first, attempted + 1))
        self._pool.forget_uniforms()
        self._ledger = Ledger(self._device, self._tick, attempted)
        self._ticks = self._attempted_ticks = attempted
        self._confirmed = attempted, self._seconds
