"""Sorted lists of (key, index) entries: the host side of `wgsl/selection/select.wgsl` and `merge.wgsl`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..runtime.limits import WORD, Limits, ceil_div, round_up, split
from ..runtime.memory.buffers import Buffer, Span
from ..runtime.memory.transfer import download
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch
from ..runtime.tuning.table import Tuning
from .keys import NONE, wide_key_params

# An index is one word, and wgsl/lib/entries.wgsl reserves the last two values.
MAX_ITEMS = NONE - 1
NAN_FIRST, NAN_LAST = 0, NONE - 1
ENTRY_WORDS, WIDE_ENTRY_WORDS = 2, 3

_LOADS = 16  # by each thread in one step
# Keeps a workgroup that must sort at every step inside lavapipe's loop budget.
_MOST_STEPS = 32
_SORT_PASSES = 32  # over the held entries, roughly
_LONGEST_SEGMENT = 65_536
_HELD_MERGES = 16


class Lists(NamedTuple):
    """Lists of `length` entries, one list after another. An entry is a key and then an index."""

    buffer: Buffer
    lists: int
    length: int
    wide: bool = False  # a key has two words, the high one first

    @classmethod
    def empty(cls, batch: Batch, lists: int, length: int, *, wide: bool = False) -> "Lists":
        words = (WIDE_ENTRY_WORDS if wide else ENTRY_WORDS) * lists * length
        return cls(batch.scratch(words).buffer, lists, length, wide)

    @property
    def entry_words(self) -> int:
        return WIDE_ENTRY_WORDS if self.wide else ENTRY_WORDS

    @property
    def span(self) -> Span:
        return Span(self.buffer, 0, self.entry_words * self.lists * self.length)


class Wanted(NamedTuple):
    """The `k` first entries among those from `floor` on whose keys are at most `ceiling`."""

    k: int
    floor: tuple[int, int] = (0, 0)
    ceiling: int = NONE  # wide keys have none
    flip: int = 0  # all ones puts the largest scores first
    nan_key: int = NAN_FIRST
    largest_key: int = NONE  # keys from this up to the ceiling are lowered to it, and so are tied
    # If given, list n has no need of the indices below this plus n. A search may leave those out, or not.
    diagonal: int | None = None


def rank_turns(limits: Limits, k: int) -> list[range]:
    """Cut the ranks into runs that one selection can hold. There are several only for a single list."""
    return split(range(k), limits.chunk_words // 4)


def select_in_turns(batch: Batch, wanted: Wanted, take: Callable[[Wanted, int], Lists]) -> None:
    """Call `take` with each turn's request and first rank. Each turn starts after the last one's end."""
    floor = wanted.floor
    for ranks in rank_turns(batch.device.limits, wanted.k):
        lists = take(wanted._replace(k=len(ranks), floor=floor), ranks.start)
        if ranks.stop < wanted.k and lists.length:
            last = Span(lists.buffer, (lists.length - 1) * lists.entry_words, lists.entry_words)
            *high, low, index = map(int, download(batch, last))
            floor = (high[0] << 32 | low if high else low), min(index + 1, NONE)


def most_scores(limits: Limits, tuning: Tuning, k: int, length: int) -> int:
    """Give how many scores, in lists of this length, one `select` can take."""
    return limits.page_words if 16 * k <= length and k <= tuning.most_selected else limits.chunk_words // 2


def select(batch: Batch, scores: Span, lists: int, wanted: Wanted, first_index: int = 0) -> Lists:
    """Select from `lists` equal runs of float32 scores. A score's index is `first_index` plus its place."""
    return _select(
        batch, Lists(scores.buffer, lists, scores.words // lists), wanted, scores.offset, first_index
    )


def select_wide(
    batch: Batch, scores: Span, dtype: np.dtype[Any], lists: int, wanted: Wanted, first_index: int
) -> Lists:
    """As `select`, for scores of a type that needs wide keys. They start their buffer."""
    source = Lists(scores.buffer, lists, scores.words * WORD // dtype.itemsize // lists, wide=True)
    return _select(batch, source, wanted, 0, first_index, **wide_key_params(dtype))


def select_entries(batch: Batch, entries: Lists, wanted: Wanted) -> Lists:
    return _select(batch, entries, wanted, 0, None)


def _select(
    batch: Batch, source: Lists, wanted: Wanted, offset: int, first_index: int | None, **key_params: int
) -> Lists:
    k, tuning = min(wanted.k, source.length), batch.tuning
    shape = next(
        (each for each in tuning.selection_shapes if k <= each.largest_k), tuning.selection_shapes[-1]
    )
    step = shape.threads * _LOADS
    if k > shape.largest_k:  # too many to hold: sort short runs whole, and merge them
        segment = shape.capacity
    elif source.length <= tuning.selection_unsplit_length:
        segment = source.length
    else:
        busy = source.lists * source.length // tuning.selection_groups
        most = min(max(busy, tuning.selection_segment, 16 * k), _LONGEST_SEGMENT, _MOST_STEPS * step)
        segment = round_up(ceil_div(source.length, ceil_div(source.length, most)), step)
    kept, steps = min(k, segment), ceil_div(segment, step)
    output = Lists.empty(batch, source.lists, _kept_length(source.length, segment, kept), wide=source.wide)
    segments = ceil_div(source.length, segment)
    if source.wide:
        key_params["floor_high_key"] = wanted.floor[0] >> 32
    batch.launch(
        kernel(
            "selection/select",
            scores=first_index is not None,
            wide=source.wide,
            threads=shape.threads,
            capacity=shape.capacity,
            loads=_LOADS,
            unrolled=tuning.unrolled,
        ),
        {"source": source.buffer, "output": output.buffer},
        groups=source.lists * segments,
        group_terms=(segment + _SORT_PASSES * shape.capacity) * VALUE_TERMS,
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
            "floor_key": wanted.floor[0] & NONE,
            "floor_index": wanted.floor[1],
            "ceiling_key": wanted.ceiling,
            "largest_key": wanted.largest_key,
            **key_params,
        },
    )
    if k <= shape.largest_k:
        return output if segments == 1 else select_entries(batch, output, wanted)
    while kept < output.length:
        length = _kept_length(output.length, 2 * kept, k)
        output = _merge_runs(batch, output, output, kept, kept, min(2 * kept, k), length)
        kept = min(2 * kept, k)
        if output.span.words > batch.device.limits.chunk_words // _HELD_MERGES:
            batch.submit()  # which frees the runs that were merged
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
    output, threads = (
        Lists.empty(batch, first.lists, length, wide=first.wide),
        batch.tuning.elementwise_threads,
    )
    batch.launch(
        kernel("selection/merge", wide=first.wide, threads=threads),
        {"first": first.buffer, "second": second.buffer, "output": output.buffer},
        groups=ceil_div(output.lists * length, threads),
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
