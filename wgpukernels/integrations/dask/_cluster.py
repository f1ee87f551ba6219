"""Bringing the workers' replicas up to date and asking them questions, whatever happens to the workers.

Dask's own recovery would need a chain of tasks as long as a shard's history. Here a shard is one task, which
makes an empty `Replica`. Every other task visits that replica, brings it some of the steps that it lacks, and
is forgotten. So a change, a load and a recovery are all the same thing.
"""

import pickle
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from distributed import Client

from . import _arrays
from ._journal import Journal
from ._replica import Replica, index_file
from ._shard import Shard
from ._visits import POLL_SECONDS, Place, Visits

# Past this, a question is sent once, as a task of its own, and not with each shard's task.
_MOST_REPEATED_BYTES = 1_000_000


class Cluster:
    """The workers that hold one index's replicas, and the journal that they are made from."""

    def __init__(self, client: Client) -> None:
        self.client, self.journal = client, Journal()
        self._placing = threading.Lock()

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Refuse a closed client, and name it as the cause if it closes during some work."""
        if self.client.status not in ("closing", "closed"):
            try:
                yield
                return
            except Exception:
                if self.client.status not in ("closing", "closed"):
                    raise
        raise RuntimeError("this ShardedIndex's client is closed; build or load the index on an open one")

    def ask(
        self,
        shards: Sequence[Shard],
        question: Callable[..., Any] | None = None,
        only: Sequence[int] | None = None,
    ) -> list[Any]:
        """Bring all the shards' replicas up to date, or `only` those numbered, and give their answers."""
        numbers = range(len(shards)) if only is None else only
        shared, answers = pickle.dumps(question), dict[int, Any]()
        with self.connected():
            if len(shared) * len(numbers) > _MOST_REPEATED_BYTES:
                shared = self.client.submit(bytes, shared, pure=False)
            with closing(Visits(self.client, self.journal, shards, shared)) as visits:
                while unanswered := [number for number in numbers if number not in answers]:
                    places = self._places(shards, unanswered)
                    visits.abandon_stranded(places)
                    visits.send(places)
                    answers |= visits.collect()
        return [answers[number] for number in numbers]

    def file_pieces(self, shards: Sequence[Shard], number: int) -> Iterator[bytes]:
        """Fetch a shard as an index file."""
        (data,), step = self.ask(shards, index_file, [number]), _arrays.PIECE_BYTES
        return (data[start : start + step].tobytes() for start in range(0, len(data), step))

    def _places(self, shards: Sequence[Shard], numbers: list[int]) -> dict[int, Place]:
        """Find the replicas of some shards, and start any that are lacking."""
        with self._placing:
            while not all(workers := self._workers([shards[number] for number in numbers])):
                self._start_replicas(shards)
            pairs = zip(numbers, workers, strict=True)
            return {number: Place(shards[number].home.replica, worker) for number, worker in pairs}

    def _workers(self, shards: Sequence[Shard]) -> list[str]:
        """Give the worker that has each replica or is about to make it, or "" if it is lost."""
        homes = [shard.home for shard in shards]
        # A restart of the cluster cancels every future.
        usable = {
            home for home in homes if home.replica and home.replica.status not in ("error", "cancelled")
        }
        holders = self.client.who_has([home.replica for home in usable])
        workers = {home: min(holders[home.replica.key]) for home in usable if holders.get(home.replica.key)}
        if unmade := usable - workers.keys():
            alive = self.client.nthreads()
            workers |= {home: home.first_worker for home in unmade if home.first_worker in alive}
        return [workers.get(home, "") for home in homes]

    def _start_replicas(self, shards: Sequence[Shard]) -> None:
        """Start an empty replica for each shard that has none, on the worker with the fewest rows."""
        while not (alive := list(self.client.nthreads())):
            _waiting = self.client.submit(int)  # a waiting task makes an adaptive cluster start a worker
            time.sleep(POLL_SECONDS)
        # Shuffled, so that small indexes do not all choose the same worker.
        loads = Counter(dict.fromkeys(random.SystemRandom().sample(alive, len(alive)), 0))
        pairs = zip(shards, self._workers(shards), strict=True)
        for shard, worker in sorted(pairs, key=lambda pair: (not pair[1], -pair[0].rows)):
            if not worker:
                worker, home = min(loads, key=loads.__getitem__), shard.home
                replica = self.client.submit(Replica, workers=[worker], pure=False)
                home.replica, home.first_worker, home.version = replica, worker, None
            loads[worker] += shard.rows + 1
