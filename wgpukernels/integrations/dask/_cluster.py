"""Bringing the workers' replicas up to date and asking them questions, whatever happens to the workers.

Dask's own recovery would need a chain of tasks as long as a shard's history. Here a shard is one task, which
makes an empty `Replica`. Every other task visits that replica, brings it some of the steps that it lacks, and
is forgotten. So a change, a load and a recovery are all the same thing.
"""

import asyncio
import concurrent.futures
import pickle
import random
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from distributed import Client, wait

from . import _arrays
from ._journal import Journal
from ._replica import Replica, Version, index_file
from ._shard import Shard

_POLL_SECONDS = 0.25
_MOST_LOSSES = 3  # of one shard in one call, as Dask allows a task by default
# The scheduler holds each task's steps until it has run.
_MOST_BYTES_UNDER_WAY = 256_000_000
# Past this, a question is sent once, as a task of its own, and not with each shard's task.
_MOST_REPEATED_BYTES = 1_000_000


class _Place(NamedTuple):
    replica: Any  # a future
    worker: str


class _Visit(NamedTuple):
    """A task that has been sent to a replica."""

    place: _Place
    size: int
    task: Any
    reply: concurrent.futures.Future[tuple[Version, Any]]

    def abandon(self) -> None:
        self.reply.cancel()
        self.task.release()


class Cluster:
    """The workers that hold one index's replicas, and the journal that they are made from."""

    def __init__(self, client: Client) -> None:
        self.client, self.journal = client, Journal()
        self._placing = threading.Lock()

    def ask(
        self,
        shards: Sequence[Shard],
        question: Callable[..., Any] | None = None,
        only: Sequence[int] | None = None,
    ) -> list[Any]:
        """Bring all the shards' replicas up to date, or `only` those numbered, and give their answers."""
        numbers = range(len(shards)) if only is None else only
        shared = pickle.dumps(question)
        if len(shared) * len(numbers) > _MOST_REPEATED_BYTES:
            shared = self.client.submit(bytes, shared, pure=False)
        answers: dict[int, Any] = {}
        visits: dict[int, _Visit] = {}
        losses = Counter[int]()
        try:
            while unanswered := [number for number in numbers if number not in answers]:
                places = self._places(shards, unanswered)
                # A task is bound to its worker, or Dask would move the shard to any idle one. So it waits
                # for ever if that worker has gone, and has to be sent again.
                for number in [number for number, visit in visits.items() if visit.place != places[number]]:
                    visits.pop(number).abandon()
                    losses[number] += 1
                    if losses[number] > _MOST_LOSSES:
                        raise RuntimeError(
                            f"shard {number} lost its worker {losses[number]} times in this call, which may "
                            "be what kills them; see whether they run out of memory"
                        )
                starts = {number: shards[number].home.version for number in places if number not in visits}
                blocks, under_way = self._blocks(shards, starts), sum(visit.size for visit in visits.values())
                for number, start in starts.items():
                    if under_way < _MOST_BYTES_UNDER_WAY:
                        visit = self._send(shards[number], places[number], start, blocks.get(number), shared)
                        visits[number], under_way = visit, under_way + visit.size
                del blocks  # so that Dask frees each once its shard is built
                replies = [visit.reply for visit in visits.values()]
                concurrent.futures.wait(replies, _POLL_SECONDS, concurrent.futures.FIRST_EXCEPTION)
                for number in [number for number, visit in visits.items() if visit.reply.done()]:
                    version, answer = visits[number].reply.result()
                    visits.pop(number).abandon()
                    shards[number].home.version = version
                    if version == shards[number].version:
                        answers[number] = answer
        finally:
            for visit in visits.values():
                visit.abandon()
        return [answers[number] for number in numbers]

    def file_pieces(self, shards: Sequence[Shard], number: int) -> Iterator[bytes]:
        """Fetch a shard as an index file."""
        (data,), step = self.ask(shards, index_file, [number]), _arrays.PIECE_BYTES
        return (data[start : start + step].tobytes() for start in range(0, len(data), step))

    def _places(self, shards: Sequence[Shard], numbers: list[int]) -> dict[int, _Place]:
        """Find the replicas of some shards, and start any that are lacking."""
        with self._placing:
            while not all(workers := self._workers([shards[number] for number in numbers])):
                self._start_replicas(shards)
            pairs = zip(numbers, workers, strict=True)
            return {number: _Place(shards[number].home.replica, worker) for number, worker in pairs}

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
            wait(self.client.submit(int, pure=False))  # a waiting task makes an adaptive cluster start one
        # Shuffled, so that small indexes do not all choose the same worker.
        loads = Counter(dict.fromkeys(random.SystemRandom().sample(alive, len(alive)), 0))
        pairs = zip(shards, self._workers(shards), strict=True)
        for shard, worker in sorted(pairs, key=lambda pair: (not pair[1], -pair[0].rows)):
            if not worker:
                worker, home = min(loads, key=loads.__getitem__), shard.home
                replica = self.client.submit(Replica, workers=[worker], pure=False)
                home.replica, home.first_worker, home.version = replica, worker, None
            loads[worker] += shard.rows + 1

    def _blocks(self, shards: Sequence[Shard], starts: dict[int, Version]) -> dict[int, Any]:
        """Compute the rows of the shards that must be built, in one graph since they may share work."""
        blocks = {
            number: block.rows
            for number, start in starts.items()
            if (block := shards[number].block) and not shards[number].steps_taken(start)
        }
        return dict(zip(blocks, self.client.compute(list(blocks.values())), strict=True)) if blocks else {}

    def _send(self, shard: Shard, place: _Place, start: Version, rows: Any, question: Any) -> _Visit:
        """Send a replica the question, and the next of the steps that it lacks if it is at `start`."""
        steps, size = list[tuple[int, bytes]](), 0
        taken = shard.steps_taken(start)
        for version, record in shard.steps[taken:]:
            if steps and size + record.size > _arrays.PIECE_BYTES:
                break
            steps.append((version, self.journal.read(record)))
            size += record.size
        visit = partial(_visit, start, steps, not taken, shard.version)
        task = self.client.submit(visit, place.replica, rows, question, workers=[place.worker], pure=False)
        # Fetching a result can also wait for ever, so the client's own loop does that.
        reply = asyncio.run_coroutine_threadsafe(_fetched(task), self.client.loop.asyncio_loop)
        return _Visit(place, size, task, reply)


async def _fetched(task: Any) -> Any:
    return await task


def _visit(
    start: Version,
    steps: list[tuple[int, bytes]],
    afresh: bool,
    wanted: int,
    replica: Replica,
    rows: Any,
    question: bytes,
) -> tuple[Version, Any]:
    replica.advance(start, steps, afresh, rows)
    return replica.answer(wanted, pickle.loads(question))
