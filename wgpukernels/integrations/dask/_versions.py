"""A sharded index's present version, and the turns that searches and changes take."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from ._cluster import Cluster
from ._contents import Contents

_Result = TypeVar("_Result")


class Versions:
    """Holds the present contents. Replicas change in place, so no search runs while a change is sent.

    A change counts only once `present` is replaced. If it fails before that, a replica that took some of its
    steps is at a version that no shard has, and the next call makes it again.
    """

    def __init__(self, cluster: Cluster, contents: Contents) -> None:
        self._cluster, self.present = cluster, contents
        self.changing = threading.Lock()  # held through a whole change or save
        self._gate = threading.Lock()  # searches pass through it, and a change holds it
        self._searches: list[threading.Lock] = []  # each is held for as long as its search runs

    def read(self, search: Callable[[Contents], _Result]) -> _Result:
        running = threading.Lock()
        with running:
            with self._gate:
                self._searches = [*(each for each in self._searches if each.locked()), running]
            return search(self.present)

    def publish(self, *stages: Contents) -> None:
        """Take the workers through each of these contents in turn, and make the last the present one."""
        with self._gate:
            for running in self._searches:
                with running:
                    pass
            reached = {shard.version for shard in self.present.shards}
            for stage in stages:
                changed = [
                    number for number, shard in enumerate(stage.shards) if shard.version not in reached
                ]
                self._cluster.ask(stage.shards, only=changed)
                reached = {shard.version for shard in stage.shards}
            self.present = stages[-1]

    def ready_to_change(self) -> Contents:
        """Give the present contents, after replacing any long history by a file of its shard.

        That comes before a change, so that the change cannot be made and yet fail.
        """
        for number, shard in enumerate(self.present.shards):
            if shard.is_wasteful:
                shards = list(self.present.shards)
                shards[number] = shard.restated(
                    self._cluster.journal, self._cluster.file_pieces(shards, number)
                )
                self.publish(replace(self.present, shards=tuple(shards)))
        return self.present
