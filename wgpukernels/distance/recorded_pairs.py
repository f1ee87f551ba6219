"""Small matrices from and to the host, where planning would take longer than the round trip."""

import math

import numpy as np

from ..inputs.rows import Rows
from ..metrics.spec import MetricSpec
from ..runtime.array import empty_on_device, location
from ..runtime.device import Device
from ..runtime.host import Array
from ..runtime.limits import WORD
from ..runtime.memory.cache import DeviceCache
from ..runtime.memory.transfer import download
from ..runtime.submit.launcher import Batch
from ..runtime.submit.recording import Recording
from ..tiles.all_pairs import AllPairs
from ..tiles.destination import DeviceDestination
from ..tiles.layout import Layout

_KEPT_SHAPES = 16
_BUDGET_PER_WORD = 10 * _KEPT_SHAPES * 6 * WORD  # a shape has up to six buffers
_ADVICE = "free some device memory"


class _Recorded:
    """The commands for one metric and shape, with its operands, their packed copies and its result."""

    def __init__(self, device: Device, metric: MetricSpec, layout: Layout, operands: list[Rows]) -> None:
        self._recording = recording = Recording(device)
        shapes = [(rows.count, rows.stride) for rows in operands]
        arrays = [empty_on_device(device, shape, np.float32, _ADVICE) for shape in (*shapes, layout.shape)]
        placed = [type(rows)("", words, dim=rows.dim) for rows, words in zip(operands, arrays, strict=False)]
        left, right = placed[0], placed[-1]
        # The operands only seem resident: a result for the host takes no fast path that changes its bits.
        job = AllPairs(recording, metric, left, right, layout)
        job.run(DeviceDestination(recording, layout, arrays[-1]), False, keeps_bits=True)
        *self._inputs, self._output = (
            storage.window(recording, words) for storage, words in map(location, arrays)
        )

    def run(self, operands: list[Rows], out: Array) -> None:
        batch = Batch(self._recording.device)
        for rows, span in zip(operands, self._inputs, strict=True):
            rows.upload(batch, range(rows.count), span)
        self._recording.replay(batch)
        out[...] = download(batch, self._output).view(np.float32).reshape(out.shape)


_calls = DeviceCache[_Recorded](_KEPT_SHAPES)


def is_small(device: Device, operands: list[Rows], out: Array) -> bool:
    tuning = device.tuning
    limits, panel = device.limits, max(tuning.tile_height, tuning.tile_width)
    # The kept shapes together take at most a tenth of the memory budget.
    most = min(tuning.recorded_words, limits.page_words, (limits.memory_bytes or math.inf) / _BUDGET_PER_WORD)
    return out.size <= most and all(
        not (rows.resident or rows.weights) and 0 < (rows.count + panel) * rows.dim <= most
        for rows in operands
    )


def run_small(device: Device, metric: MetricSpec, layout: Layout, operands: list[Rows], out: Array) -> None:
    shapes = [(rows.count, rows.dim, rows.encoding) for rows in operands]
    recorded, give_back = _calls.borrow(
        device,
        lambda: _Recorded(device, metric, layout, operands),
        (device.tuning, metric.formula, *metric.constants.values(), layout, *shapes),
    )
    recorded.run(operands, out)
    give_back()
