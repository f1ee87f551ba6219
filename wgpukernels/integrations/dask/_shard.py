"""A shard as the client knows it: the steps that make it, and where its replica lives."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

from . import _replica
from ._arrays import Block
from ._journal import Journal, Record
from ._settings import Settings

# Taking a step again costs about as much as this many rows, whatever its size.
_ROWS_PER_STEP = 100
_LEAST_WASTE = 10_000

_versions = itertools.count()


class Step(NamedTuple):
    version: int  # of a replica that has just taken it; no other state has this number
    record: Record  # of a function in `_replica.py`, with its arguments


@dataclass(eq=False)
class Home:
    """Where a shard's replica is. Every version of the shard shares this."""

    replica: Any = None  # a future
    first_worker: str = ""
    version: _replica.Version = None  # as last heard, so it is only a hint
    checksum: int | None = None  # of the block that it was first built from


@dataclass(frozen=True)
class Shard:
    """A shard at one moment. Taking its steps in turn makes it on any worker."""

    steps: tuple[Step, ...]
    rows: int = 0
    block: Block | None = None  # what the first step starts from
    waste: int = 0  # the work in the steps beyond that of the live rows, counted in rows
    home: Home = field(default_factory=Home)

    @classmethod
    def of_block(
        cls, journal: Journal, settings: Settings, block: Block | None = None, held: range = range(0)
    ) -> Self:
        """Describe a shard of the `held` rows of the constructor's array, or an empty one."""
        build = partial(_replica.built, settings=settings, held=held)
        return cls(_recorded(journal, [build]), len(held), block)

    @classmethod
    def of_file(cls, journal: Journal, pieces: Iterable[bytes]) -> Self:
        """Describe the shard that an index file holds. The journal keeps a copy of the file."""
        sending = (partial(_replica.with_piece, piece=piece) for piece in pieces)
        return cls(_recorded(journal, itertools.chain(sending, [_replica.opened])))

    @property
    def version(self) -> int:
        return self.steps[-1].version

    @property
    def is_wasteful(self) -> bool:
        """Tell whether a file of the shard should replace its steps. Larger shards wait longer for that."""
        return self.waste > max(self.rows, _LEAST_WASTE)

    def then(self, journal: Journal, steps: Sequence[Callable[..., Any]], gained: int) -> Self:
        """Give the shard after some more steps, by which it has `gained` rows or lost them."""
        return replace(
            self,
            steps=self.steps + _recorded(journal, steps),
            rows=self.rows + gained,
            waste=self.waste + max(-gained, 0) + _ROWS_PER_STEP * len(steps),
        )

    def undoing(self, journal: Journal, tried: "Shard", first_serial: int) -> Self:
        """Give the shard with its present rows, which a replica can reach from any further step of `tried`.

        Those steps' versions stay in the history, but each now takes out the rows from `first_serial` on.
        """
        if not (abandoned := tried.steps[len(self.steps) :]):
            return self
        (undo,) = _recorded(journal, [partial(_replica.truncated, first_serial=first_serial)])
        steps = (*(Step(step.version, undo.record) for step in abandoned), undo)
        return replace(self, steps=self.steps + steps, waste=self.waste + _ROWS_PER_STEP * len(steps))

    def restated(self, journal: Journal, pieces: Iterable[bytes]) -> Self:
        """Give the same shard, with its own file in place of its steps. The replica need not change."""
        *loading, last = self.of_file(journal, pieces).steps
        return replace(self, steps=(*loading, last._replace(version=self.version)), block=None, waste=0)

    def steps_taken(self, version: _replica.Version) -> int:
        """Count the steps that a replica at `version` has taken. One that matches no step has none."""
        return next((n for n in range(len(self.steps), 0, -1) if self.steps[n - 1].version == version), 0)


def _recorded(journal: Journal, steps: Iterable[Callable[..., Any]]) -> tuple[Step, ...]:
    return tuple(Step(next(_versions), journal.write(step)) for step in steps)
