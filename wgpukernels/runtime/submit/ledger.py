"""Counting the compute passes that really ran: the host side of `wgsl/runtime/tick.wgsl`.

Metal reports a command buffer that failed as done, and wgpu gives each pass its own. So every pass ends in a
tick, which advances a counter. Ticks are numbered from 1, and take the counters in turn, so that a counter
that falls short also tells which tick is missing.
"""

import os
from itertools import accumulate

from ..backend.library import webgpu
from ..backend.native import Encoder
from ..limits import WORD
from ..memory.buffers import STORAGE, UNIFORM
from ..shaders.pipelines import Pipeline

LEDGER_WORDS = 32

_BITS = 8 * WORD
_MASK = (1 << _BITS) - 1
# The host treats all the counters as one integer, with a word for each. `_ONES[n]` is the integer whose first
# n counters are 1.
_ONES = [0, *accumulate(1 << _BITS * counter for counter in range(LEDGER_WORDS))]


class Ledger:
    """Counters on the device that record which ticks have run, from the one after number `start`."""

    def __init__(self, device: webgpu.GPUDevice, pipeline: Pipeline, start: int) -> None:
        # The counters start at random values, so that a buffer's old contents cannot be mistaken for them.
        self._initial = int.from_bytes(os.urandom(LEDGER_WORDS * WORD)) & _ONES[-1] * (_MASK >> 1)
        self._start = start
        self._pipeline = pipeline.handle
        self._counters = device.create_buffer(size=LEDGER_WORDS * WORD, usage=STORAGE)
        device.queue.write_buffer(self._counters, 0, self._initial.to_bytes(LEDGER_WORDS * WORD, "little"))
        buffers = self._counters, device.create_buffer(size=16, usage=UNIFORM)
        self._bind_group = device.create_bind_group(
            layout=pipeline.group_layout,
            entries=[{"binding": slot, "resource": buffer} for slot, buffer in enumerate(buffers)],
        )

    def _counter(self, tick: int) -> int:
        return (tick - self._start - 1) % LEDGER_WORDS

    def tick(self, encoder: Encoder, number: int) -> None:
        encoder.dispatch(self._pipeline, self._bind_group, self._counter(number) + 1, 1)

    def copy_to(self, encoder: Encoder, target: webgpu.GPUBuffer, offset: int) -> None:
        encoder.copy(self._counters, 0, target, offset * WORD, LEDGER_WORDS * WORD)

    def expected(self, ticks: int) -> int:
        """Give the counters as they are once every tick up to this number has run."""
        laps, rest = divmod(ticks - self._start, LEDGER_WORDS)
        return self._initial + laps * _ONES[-1] + _ONES[rest]

    def first_suspect(self, counters: int, unconfirmed: range) -> int:
        """Find the first tick that may not have run, given the `counters` that were read from the device.

        `unconfirmed` holds the latest ticks, which are not yet known to have run. If none is missing, the
        result is its `stop`.
        """
        wrong = counters ^ self.expected(unconfirmed.stop - 1)
        suspects = (tick for tick in unconfirmed if wrong >> _BITS * self._counter(tick) & _MASK)
        return next(suspects, unconfirmed.start if wrong else unconfirmed.stop)
