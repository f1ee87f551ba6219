"""The tasks that one call sends to the workers' replicas."""

import asyncio
import concurrent.futures
import pickle
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from distributed import Client

from . import _arrays
from ._journal import Journal
from ._replica import Replica, Version
from ._shard import Shard

POLL_SECONDS = 0.25
_MOST_LOSSES = 3  # of one shard in one call, as Dask allows a task by default
# The scheduler holds each task's steps until it has run.
_MOST_BYTES_UNDER_WAY = 256_000_000
_LOST_INPUT = "scattered data dies with its worker, and a restart of the cluster ends persisted data"


class Place(NamedTuple):
    replica: Any  # a future
    worker: str


class _Visit(NamedTuple):
    """A task that has been sent to a replica."""

    place: Place
    size: int
    rows: Any  # the future of the shard's block, if the task builds the shard
    task: Any
    reply: concurrent.futures.Future[tuple[Version, Any, int | None]]


class Visits:
    """Takes a pickled question to some shards. Each has at most one visit under way."""

    def __init__(self, client: Client, journal: Journal, shards: Sequence[Shard], question: Any) -> None:
        self._client, self._journal, self._shards, self._question = client, journal, shards, question
        self._sent: dict[int, _Visit] = {}
        self._losses = Counter[int]()

    def abandon_stranded(self, places: dict[int, Place]) -> None:
        """Give up the visits to replicas that are no longer there, so that they are sent again.

        A task is bound to its worker, or Dask would move the shard to any idle one. So it waits for ever.
        """
        for number in [number for number, visit in self._sent.items() if visit.place != places[number]]:
            self._end(number)
            self._losses[number] += 1
            if self._losses[number] > _MOST_LOSSES:
                raise RuntimeError(
                    f"shard {number} lost its worker {self._losses[number]} times in this call, which may "
                    "be what kills them; see whether they run out of memory"
                )

    def send(self, places: dict[int, Place]) -> None:
        """Start a visit to each of these shards that has none, while the scheduler has room."""
        starts = {number: self._shards[number].home.version for number in places if number not in self._sent}
        blocks, under_way = self._blocks(starts), sum(visit.size for visit in self._sent.values())
        for number, start in starts.items():
            if under_way < _MOST_BYTES_UNDER_WAY:
                visit = self._started(self._shards[number], places[number], start, blocks.get(number))
                self._sent[number], under_way = visit, under_way + visit.size

    def collect(self) -> dict[int, Any]:
        """Wait briefly for replies, and give the answers of the replicas that are now up to date."""
        replies, answers = [visit.reply for visit in self._sent.values()], {}
        concurrent.futures.wait(replies, POLL_SECONDS, concurrent.futures.FIRST_EXCEPTION)
        for number in [number for number, visit in self._sent.items() if visit.reply.done()]:
            shard, visit = self._shards[number], self._sent[number]
            try:
                version, answer, checksum = visit.reply.result()
            except Exception as error:
                if visit.rows and shard.home.checksum is not None and visit.rows.status != "finished":
                    cause = repr(error) if visit.rows.status == "error" else _LOST_INPUT
                    raise _unrecoverable(f"cannot be computed again ({cause:.300})") from error
                raise
            self._end(number)
            shard.home.version, shard.home.checksum = version, checksum
            if version == shard.version:
                answers[number] = answer
        return answers

    def close(self) -> None:
        for number in list(self._sent):
            self._end(number)

    def _end(self, number: int) -> None:
        visit = self._sent.pop(number)
        visit.reply.cancel()
        visit.task.release()
        if visit.rows:  # or a kept traceback would hold it, and the next call would get it again
            visit.rows.release()

    def _blocks(self, starts: dict[int, Version]) -> dict[int, Any]:
        """Compute the rows of the shards that must be built, in one graph since they may share work."""
        blocks = {
            number: block.rows
            for number, start in starts.items()
            if (block := self._shards[number].block) and not self._shards[number].steps_taken(start)
        }
        return dict(zip(blocks, self._client.compute(list(blocks.values())), strict=True)) if blocks else {}

    def _started(self, shard: Shard, place: Place, start: Version, rows: Any) -> _Visit:
        """Send a replica the question, and the next of the steps that it lacks if it is at `start`."""
        steps, size = list[tuple[int, bytes]](), 0
        taken = shard.steps_taken(start)
        for version, record in shard.steps[taken:]:
            if steps and size + record.size > _arrays.PIECE_BYTES:
                break
            steps.append((version, self._journal.read(record)))
            size += record.size
        visit = partial(_visit, start, steps, not taken, shard.version, shard.home.checksum)
        task = self._client.submit(
            visit, place.replica, rows, self._question, workers=[place.worker], pure=False
        )
        # Fetching a result can also wait for ever, so the client's own loop does that.
        reply = asyncio.run_coroutine_threadsafe(_fetched(task), self._client.loop.asyncio_loop)
        return _Visit(place, size, rows, task, reply)


async def _fetched(task: Any) -> Any:
    return await task


def _visit(
    start: Version,
    steps: list[tuple[int, bytes]],
    afresh: bool,
    wanted: int,
    checksum: int | None,
    replica: Replica,
    rows: Any,
    question: bytes,
) -> tuple[Version, Any, int | None]:
    if rows is not None:
        earlier, checksum = checksum, _arrays.checksum(rows)
        if earlier not in (None, checksum):
            raise _unrecoverable("now gives other rows than it was built from")
    replica.advance(start, steps, afresh, rows)
    return *replica.answer(wanted, pickle.loads(question)), checksum


def _unrecoverable(fault: str) -> RuntimeError:
    return RuntimeError(
        f"a shard was lost with its worker, and the constructor's x {fault}; restore x, or build or load the "
        "index again"
    )
