"""An index's present version: publishing it, bringing it to the device, and finding room to change it."""

import gc
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Generic, cast

from ..runtime.device import check_process
from ..runtime.errors import DeviceError, DeviceMemoryError, KernelError
from ..runtime.limits import MIB
from ..runtime.memory.buffers import Buffer
from .contents import Held
from .ids.table import IdTable
from .search.searcher import Searcher, WalksOf
from .storage.slabs import kept

# Removed rows are reclaimed once there is one for this many live ones. With the room to grow, an index then
# takes under 1.3 times the memory of its rows.
_LIVE_PER_REMOVED = 8
_LEAST_RECLAIMED = 64
# The wait for searches that still read memory which a change needs.
_PATIENCE_SECONDS, _NAP_SECONDS = 30, 0.002


class Versions(Generic[Held]):
    """Holds an index's present contents. Changes take turns, and each replaces the contents whole."""

    def __init__(self, contents: Held, walks_of: WalksOf = None) -> None:
        self._lock, self._walks_of = threading.RLock(), walks_of
        self._identity = object()  # filters name their index by this, so that they do not keep it alive
        self._failed_to_reclaim = 0  # how many rows were removed when reclaiming last failed
        self._pages = weakref.WeakSet[Buffer]()  # the records of every version that some search still reads
        # One value, so that they change together. Only contents that are on the device have a searcher.
        self._version: tuple[Held, Searcher | None] = contents, None
        self._contents = contents

    @property
    def _contents(self) -> Held:
        return self._version[0]

    @_contents.setter
    def _contents(self, contents: Held) -> None:
        earlier = searcher.runner if (searcher := self._version[1]) else None
        searcher = Searcher(contents, self._walks_of, earlier, self._identity) if contents.intact else None
        self._pages.update(contents.rows.storage.pages)
        self._version = contents, searcher

    @property
    def _changing(self) -> "threading.RLock":
        check_process()  # a forked child may have inherited the lock from a thread that it lacks
        return self._lock

    def _on_device(self) -> Held:
        return cast(Held, self._working_searcher().contents)

    def _ready_searcher(self) -> Searcher | None:
        """Give the searcher, unless the index must first be uploaded."""
        searcher = self._version[1]
        return None if not searcher or searcher.device.lost else searcher

    def _working_searcher(self) -> Searcher:
        """Give the searcher for a call that needs the GPU, and first upload the index if it is not there."""
        while not (searcher := self._ready_searcher()):
            with self._changing:
                if not self._ready_searcher():
                    self._contents = self._uploaded()
                    self._release_working_memory(self.nbytes)
        return searcher

    def _uploaded(self) -> Held:
        """Upload the index. If the device has no room for its removed rows, leave those out."""
        contents = self._contents
        try:
            return contents.recovered()
        except DeviceMemoryError:
            if contents.table.total == contents.table.count or not contents.can_reclaim:
                raise
        return self._reclaimed(contents, None)

    def _reclaimed(self, old: Held, progress: bool | None) -> Held:
        """Give a copy without the removed rows. It shares nothing that a change would write to."""
        raise NotImplementedError

    @property
    def nbytes(self) -> int:
        raise NotImplementedError

    def _change(
        self,
        remaining: IdTable,
        finish: Callable[[Held, bool], None],
        progress: bool | None,
        *,
        added: int = 0,
        must_reclaim: bool = False,
        copies: Callable[[], bool] = lambda: False,
    ) -> None:
        """Make a change that leaves the `remaining` rows, and reclaim the removed ones if they are many.

        `finish` publishes the change. It gets the contents to start from, and whether those were reclaimed.
        `copies` tells whether it copies the whole index in any case. If the device has no room for a copy
        beside the index, the index first moves to the host, and comes back with room for `added` rows.
        """
        removed = remaining.count - remaining.total
        least = max(remaining.total // _LIVE_PER_REMOVED, _LEAST_RECLAIMED, 2 * self._failed_to_reclaim)
        can_reclaim = bool(removed) and (self._contents.can_reclaim or must_reclaim)
        is_worthwhile = self._contents.intact and (removed >= least or not remaining.total)
        is_due = can_reclaim and (must_reclaim or is_worthwhile)

        def attempt(reclaims: bool, room: int = 0) -> None:
            start = self._contents
            start = replace(start, rows=replace(start.rows, room=room)) if room else start
            start = self._reclaimed(replace(start, table=remaining), progress) if reclaims else start
            finish(start, reclaims)
            if reclaims:
                self._failed_to_reclaim = 0

        try:
            try:
                return attempt(is_due)
            except DeviceMemoryError:
                if not (can_reclaim or copies()):
                    raise
            self._leave_device()
            return attempt(can_reclaim, added)
        except (DeviceError, MemoryError, OSError) as error:
            if must_reclaim or not is_due or isinstance(error, KernelError):
                raise
        # Reclaiming can wait, as it must while the disk is full.
        self._failed_to_reclaim = removed
        return attempt(False)

    def _leave_device(self) -> None:
        """Free the index's device memory, once the searches under way have ended."""
        before = weakref.ref(self._contents)
        self._contents = self._contents.offloaded()
        gc.collect()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._pages and time.monotonic() < deadline:
            time.sleep(_NAP_SECONDS)
        if still_used := before():  # so nothing was gained, and an upload would find no room
            self._contents = still_used

    def _release_working_memory(self, added_bytes: int) -> None:
        """After a large change, give the host back the memory of scratch, outgrown pages and lookups."""
        device = self._contents.rows.storage.device
        if device.limits.shares_host_memory and added_bytes >= MIB:
            # The change is made, so a fault here must not fail it.
            with self._changing, suppress(OSError):
                if self._contents.rows.host:
                    self._contents = self._contents.with_lookups_moved(partial(kept, device.limits))
            with suppress(DeviceError):
                device.release_idle()
