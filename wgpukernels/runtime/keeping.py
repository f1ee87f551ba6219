"""How much a call may keep on the device, of what it could also upload or compute again."""

from .buffers import Buffer
from .device import Device
from .errors import DeviceError, DeviceLostError
from .limits import WORD

_WORKING_CHUNKS = 4


def keepable_words(device: Device, wanted: int) -> int:
    """Give up to `wanted`. Half of a budget stays free; with none, allocating shows what there is."""
    limits = device.limits
    if limits.memory_bytes:
        return max(min(wanted, (limits.memory_bytes // 2 - device.buffers.used_bytes) // WORD), 0)
    if wanted <= limits.chunk_words:
        return wanted
    probes: list[Buffer] = []
    try:
        while (len(probes) - _WORKING_CHUNKS) * limits.chunk_words < wanted:
            probes.append(device.buffers.take(limits.chunk_words))
    except DeviceLostError:
        raise
    except DeviceError:
        return max(len(probes) - _WORKING_CHUNKS, 0) * limits.chunk_words
    return wanted
