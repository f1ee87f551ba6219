"""Progress bars for long calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

from .flags import flag

_QUIET_SECONDS = 2
_STAGED_TOTAL = 1000

# Inside a stage of a longer call, this takes the share of its work that an inner bar has just done.
_enclosing = ContextVar[Callable[[float], object] | None]("enclosing progress bar", default=None)


@contextmanager
def progress_bar(
    progress: bool | None, label: str, total: int, *, brief: bool
) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a bar. By default the bar appears late, and only on a terminal.

    `brief` says that the work is a single submission, which a bar would only slow down.
    """
    if (report := _enclosing.get()) and progress is None:
        yield lambda done: report(done / max(total, 1))
        return
    if not flag("progress", progress) and (brief or progress is not None):
        yield lambda _: None
        return
    with tqdm(
        desc=label,
        total=total,
        unit_scale=True,
        disable=False if progress else None,
        delay=0 if progress else _QUIET_SECONDS,
    ) as bar:
        yield bar.update


@contextmanager
def reporting_to(report: Callable[[float], object]) -> Iterator[None]:
    """Have the calls inside show no bar by default, and pass `report` each share of work that they do."""
    token = _enclosing.set(report)
    try:
        yield
    finally:
        _enclosing.reset(token)


class Stages:
    """The parts of one bar, for a call that has several kinds of work. Their shares add up to 1."""

    def __init__(self, advance: Callable[[int], object]) -> None:
        self._advance, self._shown = advance, 0

    @contextmanager
    def own(self, share: float, total: int = 1) -> Iterator[Callable[[float], object]]:
        """Yield a function that advances a stage of `total` steps."""
        first, done = self._shown, 0.0

        def advance(steps: float) -> None:
            nonlocal done
            done += steps
            reached = first + round(share * _STAGED_TOTAL * min(done / max(total, 1), 1))
            self._advance(max(reached - self._shown, 0))
            self._shown = max(reached, self._shown)

        yield advance
        advance(max(total, 1) - done)

    @contextmanager
    def nested(self, share: float, bars: int = 1) -> Iterator[None]:
        """Make a stage of the calls inside, in place of about so many bars that they would show."""
        with self.own(share, bars) as advance, reporting_to(advance):
            yield


@contextmanager
def staged_progress(progress: bool | None, label: str) -> Iterator[Stages]:
    with progress_bar(progress, label, _STAGED_TOTAL, brief=False) as advance:
        stages = Stages(advance)
        with stages.own(1):  # this fills the bar, even if some stages were skipped
            yield stages
