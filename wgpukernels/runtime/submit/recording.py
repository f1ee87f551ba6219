"""Recording commands once and running them many times, for work that takes less time than planning it."""

from collections.abc import Callable, Iterable
from typing import NoReturn

from ..host import Array
from ..memory.buffers import Span
from ..memory.storage import upload_table
from .launcher import Batch


class Recording(Batch):
    """Keeps the commands that it is given, with their buffers, for other batches to run.

    It never runs them itself. `submit` does nothing, and whatever would wait for them is an error.
    """

    def submit(self) -> None:
        pass

    def request(self, *_: object, **__: object) -> NoReturn:
        raise RuntimeError("a Recording cannot run its commands; replay it in a Batch")

    def write(self, target: Span, words: Array) -> NoReturn:
        raise RuntimeError("a Recording cannot repeat a write; make it in the Batch that replays this")

    def replay(self, batch: Batch) -> None:
        """Add the commands to `batch`. It will refuse them if the device has dropped work since they came."""
        batch.epoch = min(batch.epoch, self.epoch)
        batch._commands += self._commands


class _FirstTurn(Recording):
    """A recording that also hands its commands to a batch, so the device starts before it is complete."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch.device, batch.tuning)
        self._batch, self._sent = batch, 0

    def submit(self) -> None:
        self._batch._commands += self._commands[self._sent :]
        self._sent = len(self._commands)
        self._batch.submit()


class Loop:
    """The body of an iterative algorithm, which is recorded once and replayed at each turn.

    It holds all the body's working memory at once. If it `starts`, its first turn runs as it is recorded.
    """

    def __init__(self, batch: Batch, body: Callable[[Batch], object], *, starts: bool = False) -> None:
        self._batch = batch
        self._recording = _FirstTurn(batch) if starts else Recording(batch.device, batch.tuning)
        body(self._recording)
        self._recording.submit()

    def turn(self, inputs: Iterable[tuple[Span, Array]] = ()) -> None:
        """Add one turn to the batch. `inputs` are spans that the body reads, with their new words."""
        for target, words in inputs:
            self._batch.copy(Span(upload_table(self._batch.device, words), 0, target.words), target)
        self._recording.replay(self._batch)
