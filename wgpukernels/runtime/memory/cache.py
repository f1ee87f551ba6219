"""Keeping recordings for calls so short that planning them would take most of their time."""

from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from typing import Generic, TypeVar

Recorded = TypeVar("Recorded")


class RecordedCalls(Generic[Recorded]):
    """One recording for each of the latest keys. It owns its buffers, so one thread at a time may run it."""

    def __init__(self, capacity: int) -> None:
        self._idle: Callable[[Hashable], list[Recorded]] = lru_cache(capacity)(lambda _: [])

    def borrow(self, key: Hashable, record: Callable[[], Recorded]) -> tuple[Recorded, Callable[[], None]]:
        """Record anew if there is none, or if another thread has it.

        Call the function to give it back once its results are read. After a failure, just drop it.
        """
        idle = self._idle(key)
        try:
            recorded = idle.pop()
        except IndexError:
            recorded = record()
        return recorded, partial(idle.__setitem__, slice(None), [recorded])
