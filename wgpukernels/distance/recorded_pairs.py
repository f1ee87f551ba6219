"""Small matrices from and to the host, where planning would take longer than the round trip."""

from functools import lru_cache

import numpy as np

from ..inputs.rows import Rows
from ..metrics.table import Metric
from ..runtime.array import empty_on_device, location
from ..runtime.device import Device
from ..runtime.host import Array
from ..runtime.launcher import Batch, Recording
from ..runtime.transfer import download
from ..tiles.destination import DeviceDestination
from ..tiles.layout import Layout
from ..tiles.tiling import AllPairs

# A recording keeps its operands, their packed copies and its result.
_MOST_WORDS = 1 << 17
_KEPT_SHAPES = 16
_ADVICE = "free some device memory"


class _Recorded:
    """The commands for one metric and shape. One thread at a time may run them."""

    def __init__(
        self, device: Device, metric: Metric, p: float, layout: Layout, *shapes: tuple[int, int]
    ) -> None:
        self._recording = recording = Recording(device)
        arrays = [empty_on_device(device, shape, np.float32, _ADVICE) for shape in (*shapes, layout.shape)]
        left, right = Rows("", arrays[0]), Rows("", arrays[-2])
        AllPairs(recording, metric, p, left, right, layout).run(
            DeviceDestination(recording, layout, arrays[-1]), False
        )
        *self._inputs, self._output = (
            storage.window(recording, words) for storage, words in map(location, arrays)
        )

    def run(self, operands: list[Rows], out: Array) -> None:
        batch = Batch(self._recording.device)
        for rows, span in zip(operands, self._inputs, strict=True):
            rows.upload(batch, range(rows.count), span)
        self._recording.append_to(batch)
        out[...] = download(batch, self._output).view(np.float32).reshape(out.shape)


@lru_cache(_KEPT_SHAPES)
def _idle(*_: object) -> list[_Recorded]:
    return []


def is_small(device: Device, metric: Metric, operands: list[Rows], out: Array) -> bool:
    most, panel = min(_MOST_WORDS, device.limits.page_words), metric.tile.width
    return out.size <= most and all(
        not (rows.resident or rows.columns)
        and 0 < (rows.count + panel) * rows.dim <= most
        and type(rows) is Rows
        for rows in operands
    )


def run_small(
    device: Device, metric: Metric, p: float, layout: Layout, operands: list[Rows], out: Array
) -> None:
    shapes = [(rows.count, rows.dim) for rows in operands]
    idle = _idle(device, metric, p, layout, *shapes)
    try:
        recorded = idle.pop()
    except IndexError:
        recorded = _Recorded(device, metric, p, layout, *shapes)
    recorded.run(operands, out)
    idle[:] = [recorded]
