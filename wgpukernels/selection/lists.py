"""Sorted lists of (key, index) entries: the host side of `wgsl/select.wgsl` and `wgsl/merge.wgsl`."""

import math
from typing import NamedTuple

from ..runtime.buffers import Buffer, Span
from ..runtime.launcher import Batch
from ..runtime.limits import Limits, ceil_div, round_up
from ..runtime.shaders import kernel
from ..runtime.transfer import download
from .keys import NONE

# An index is one word, and wgsl/lib/entries.wgsl reserves the last two values.
MAX_ITEMS = NONE - 1
NAN_FIRST, NAN_LAST = 0, NONE - 1

_MERGE_THREADS = 256
# Keeps a workgroup that must sort at every step inside lavapipe's loop budget.
_MOST_STEPS = 32
_LONGEST_SEGMENT = 65_536
_SHORTEST_SEGMENT = 4096
# Shorter lists are not worth a further dispatch.
_UNSPLIT_LENGTH = 16_384
_BUSY_GROUPS = 1024


class _Shape(NamedTuple):
    largest_k: int
    threads: int
    capacity: int
    loads: int = 16


_SHAPES = (_Shape(16, 32, 64), _Shape(48, 128, 256), _Shape(192, 256, 512), _Shape(640, 256, 1024))
# The largest k that one workgroup holds. A longer list is sorted whole.
MOST_HELD = _SHAPES[-1].largest_k


class Lists(NamedTuple):
    """Lists of `length` entries, two words each, one list after another."""

    buffer: Buffer
    lists: int
    length: int

    @classmethod
    def empty(cls, batch: Batch, lists: int, length: int) -> "Lists":
        return cls(batch.scratch(2 * lists * length).buffer, lists, length)

    @property
    def span(self) -> Span:
        return Span(self.buffer, 0, 2 * self.lists * self.length)


class Wanted(NamedTuple):
    """The `k` first entries among those from `floor` on whose keys are at most `ceiling`."""

    k: int
    floor: tuple[int, int] = (0, 0)
    ceiling: int = NONE
    flip: int = 0  # all ones puts the largest scores first
    nan_key: int = NAN_FIRST


def longest_list(limits: Limits) -> int:
    """Give the largest k of one selection. A larger one is taken in turns, each from the last one's end."""
    return limits.chunk_words // 4


def floor_after(batch: Batch, lists: Lists) -> tuple[int, int]:
    """Give the floor that continues a single list."""
    key, index = map(int, download(batch, Span(lists.buffer, 2 * lists.length - 2, 2)))
    return key, min(index + 1, NONE)


def most_scores(limits: Limits, k: int, length: int) -> int:
    """Give how many scores, in lists of this length, one `select` can take."""
    return limits.page_words if 16 * k <= length and k <= MOST_HELD else limits.chunk_words // 2


def select(batch: Batch, scores: Span, lists: int, wanted: Wanted, first_index: int = 0) -> Lists:
    """Select from `lists` equal runs of float32 scores. A score's index is `first_index` plus its place."""
    return _select(
        batch, Lists(scores.buffer, lists, scores.words // lists), wanted, scores.offset, first_index
    )


def select_entries(batch: Batch, entries: Lists, wanted: Wanted) -> Lists:
    return _select(batch, entries, wanted, 0, None)


def _select(batch: Batch, source: Lists, wanted: Wanted, offset: int, first_index: int | None) -> Lists:
    k = min(wanted.k, source.length)
    shape = next((shape for shape in _SHAPES if k <= shape.largest_k), _SHAPES[-1])
    step = shape.threads * shape.loads
    if k > shape.largest_k:  # too many to hold: sort short runs whole, and merge them
        segment = shape.capacity
    elif source.length <= _UNSPLIT_LENGTH:
        segment = source.length
    else:
        busy = source.lists * source.length // _BUSY_GROUPS
        most = min(max(busy, _SHORTEST_SEGMENT, 16 * k), _LONGEST_SEGMENT, _MOST_STEPS * step)
        segment = round_up(ceil_div(source.length, ceil_div(source.length, most)), step)
    kept, steps = min(k, segment), ceil_div(segment, step)
    output = Lists.empty(batch, source.lists, _kept_length(source.length, segment, kept))
    segments = ceil_div(source.length, segment)
    scores = first_index is not None
    batch.launch(
        kernel("select", scores=scores, threads=shape.threads, capacity=shape.capacity, loads=shape.loads),
        reads=[source.buffer],
        writes=[output.buffer],
        groups=source.lists * segments,
        params={
            "offset": offset,
            "length": source.length,
            "output_length": output.length,
            "segment": segment,
            "segments": segments,
            "steps": steps,
            "hop": next(hop for hop in range(round(steps * 0.6), steps + 1) if math.gcd(hop, steps) == 1),
            "k": kept,
            "first_index": first_index or 0,
            "flip": wanted.flip,
            "nan_key": wanted.nan_key,
            "floor_key": wanted.floor[0],
            "floor_index": wanted.floor[1],
            "ceiling_key": wanted.ceiling,
        },
    )
    if k <= shape.largest_k:
        return output if segments == 1 else select_entries(batch, output, wanted)
    while kept < output.length:
        length = _kept_length(output.length, 2 * kept, k)
        output = _merge_runs(batch, output, output, kept, kept, min(2 * kept, k), length)
        kept = min(2 * kept, k)
    return output


def _kept_length(length: int, run: int, kept: int) -> int:
    """Give what is left of a list when each run of it is cut to `kept` entries."""
    return length // run * min(kept, run) + min(length % run, kept)


def merge(batch: Batch, first: Lists | None, second: Lists, k: int) -> Lists:
    """Give the `k` first entries of each pair of lists."""
    if first is None:
        return second
    length = min(first.length + second.length, k)
    return _merge_runs(batch, first, second, 0, k, length, length)


def _merge_runs(
    batch: Batch, first: Lists, second: Lists, second_offset: int, run: int, merged: int, length: int
) -> Lists:
    output = Lists.empty(batch, first.lists, length)
    batch.launch(
        kernel("merge"),
        reads=[first.buffer, second.buffer],
        writes=[output.buffer],
        groups=ceil_div(output.lists * length, _MERGE_THREADS),
        params={
            "lists": output.lists,
            "first_length": first.length,
            "second_length": second.length,
            "second_offset": second_offset,
            "run": run,
            "merged": merged,
            "output_length": length,
        },
    )
    return output


def concatenate(batch: Batch, parts: list[Lists]) -> Lists:
    if len(parts) == 1:
        return parts[0]
    whole, offset = Lists.empty(batch, sum(part.lists for part in parts), parts[0].length), 0
    for part in parts:
        batch.copy(part.span, whole.span._replace(offset=offset))
        offset += part.span.words
    return whole
