"""The cache for anything that holds device memory, and can be made again.

When a device drops some work, any upload or result from around that time may be missing. So the cache forgets
all that it made before then, and no other code needs to watch `Device.epoch` for that.
"""

from collections.abc import Callable, Hashable
from functools import cached_property, lru_cache, partial
from typing import Generic, TypeVar

from ..device import Device

Value = TypeVar("Value")


class DeviceCache(Generic[Value]):
    """Keeps a value for each of the `capacity` latest keys."""

    def __init__(self, capacity: int = 1) -> None:
        self._capacity = capacity

    @cached_property
    def _slots(self) -> Callable[[Device, int, Hashable], list[Value]]:
        return lru_cache(self._capacity)(lambda *_: [])

    def get(self, device: Device, make: Callable[[], Value], key: Hashable = None) -> Value:
        """Give a value that any number of threads may share."""
        slot = self._slots(device, device.epoch, key)
        if not slot:
            slot.append(make())
            del slot[1:]  # if another thread made one too, both use the first
        return slot[0]

    def borrow(
        self, device: Device, make: Callable[[], Value], key: Hashable
    ) -> tuple[Value, Callable[[], None]]:
        """Give a value for one thread alone, such as a recording, and a function that returns it.

        While it is out, another thread gets a new one. After a failure, do not return it.
        """
        slot = self._slots(device, device.epoch, key)
        try:
            value = slot.pop()
        except IndexError:
            value = make()
        return value, partial(slot.__setitem__, slice(None), [value])
