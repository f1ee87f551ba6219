"""Keeping recordings for calls so short that planning them would take most of their time."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Generic, TypeVar

Recorded = TypeVar("Recorded")
Result = TypeVar("Result")


class RecordedCalls(Generic[Recorded]):
    """One recording for each of the latest keys. It owns its buffers, so one thread at a time may run it."""

    def __init__(self, capacity: int) -> None:
        self._idle: Callable[[Hashable], list[Recorded]] = lru_cache(capacity)(lambda _: [])

    def run(self, key: Hashable, record: Callable[[], Recorded], use: Callable[[Recorded], Result]) -> Result:
        """Record anew if there is none, or if another thread has it. A failed use drops it."""
        idle = self._idle(key)
        try:
            recorded = idle.pop()
        except IndexError:
            recorded = record()
        result = use(recorded)
        idle[:] = [recorded]
        return result
