"""A sharded index's present version, and the turns that searches and changes take."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from ...index.ids.table import IdTable
from ._arrays import Array
from ._cluster import Cluster
from ._contents import Contents, replaced_rows
from ._settings import Settings

_Result = TypeVar("_Result")


class Versions:
    """Holds the present contents. Replicas change in place, so no search runs while those are replaced.

    A change counts once `present` is replaced. Only new rows go to the workers before that, since a shard may
    refuse them, and they can be taken out again. Removals reach a replica with the next call that visits it.
    """

    def __init__(self, cluster: Cluster, contents: Contents) -> None:
        self._cluster, self.present = cluster, contents
        self._changing = threading.Lock()
        self._gate = threading.Lock()  # searches pass through it, and a change holds it
        self._searches: list[threading.Lock] = []  # each is held for as long as its search runs

    def read(self, search: Callable[[Contents], _Result]) -> _Result:
        running = threading.Lock()
        with running:
            with self._gate:
                self._searches = [*(each for each in self._searches if each.locked()), running]
            return search(self.present)

    @contextmanager
    def changing(self, *, forgets_x: bool = False) -> Iterator[None]:
        """Hold the turn for a change or a save. Afterwards, replace any long history by a snapshot."""
        with self._changing, self._cluster.connected():
            yield
            with suppress(Exception):  # the change is made, and the histories still serve
                for number in range(len(self.present.shards)):
                    self._shorten_history(number, forgets_x)
                self._cluster.journal.shrink()

    def add(self, settings: Settings, table: IdTable, blocks: Iterable[Array]) -> None:
        """Add rows. `table` is the present one, with their ids after the others."""
        old, journal, workers = self.present, self._cluster.journal, len(self._cluster.client.nthreads())
        added = old.dealt(journal, settings, table, blocks, workers)
        final = added.without(journal, table, replaced_rows(old.table, table))
        behind = [number for number, shard in enumerate(added.shards) if shard.home.version != shard.version]
        with self._no_searches():
            self.present = old.undoing(journal, added)  # which stays if the next line fails
            self._cluster.ask(added.shards, only=behind)
            self.present = final

    def remove(self, rows: Array) -> None:
        """Remove some distinct rows of the present table."""
        with self._no_searches():
            self.present = self.present.without(self._cluster.journal, self.present.table.without(rows), rows)

    def _shorten_history(self, number: int, forgets_x: bool) -> None:
        shards = list(self.present.shards)
        if shards[number].is_wasteful or (forgets_x and shards[number].block):
            pieces = self._cluster.file_pieces(shards, number)
            shards[number] = shards[number].restated(self._cluster.journal, pieces)
            with self._no_searches():
                self.present = replace(self.present, shards=tuple(shards))

    @contextmanager
    def _no_searches(self) -> Iterator[None]:
        with self._gate:
            for running in self._searches:
                with running:
                    pass
            yield
