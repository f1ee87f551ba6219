"""Deciding how much data a call may keep on the device, to save uploading or computing it again."""

from weakref import WeakKeyDictionary

from ..device import Device
from ..errors import DeviceError, DeviceLostError
from ..limits import WORD
from .buffers import Buffer

_WORKING_CHUNKS = 4

# For each device with no budget, the words that a trial has shown it can hold. This is remembered because a
# trial takes some milliseconds.
_proven_words = WeakKeyDictionary[Device, int]()


def keepable_words(device: Device, wanted: int) -> int:
    """Give how many of the `wanted` words a call may keep on the device.

    With a memory budget, half of it must stay free. With none, trial allocations show how much room there is.
    """
    limits, used = device.limits, device.buffers.used_bytes // WORD
    if limits.memory_bytes:
        return max(min(wanted, limits.memory_bytes // 2 // WORD - used), 0)
    needed = wanted + _WORKING_CHUNKS * limits.chunk_words
    if wanted <= limits.chunk_words or used + needed <= _proven_words.get(device, 0):
        return wanted
    probes: list[Buffer] = []
    try:
        while len(probes) * limits.chunk_words < needed:
            probes.append(device.buffers.take(limits.chunk_words))
    except DeviceLostError:
        raise
    except DeviceError:
        wanted = max(len(probes) - _WORKING_CHUNKS, 0) * limits.chunk_words
    _proven_words[device] = used + len(probes) * limits.chunk_words
    return wanted
