"""Progress bars for long calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from .flags import flag

_QUIET_SECONDS = 2


@contextmanager
def progress_bar(
    progress: bool | None, label: str, total: int, *, brief: bool
) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a bar. By default the bar appears late, and only on a terminal.

    `brief` says that the work is a single submission, which a bar would only slow down.
    """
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
