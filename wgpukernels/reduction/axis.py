"""Reductions along one axis: the host side of `wgsl/reduction/reduce_axis.wgsl`.

An array is taken as (sheets, length, columns), with the axis in the middle.
"""

import math
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from ..inputs.arrays import AnyArray, empty_result
from ..inputs.values import Conversion, run_of, stage_run, stage_runs
from ..runtime.array import DeviceArray, location
from ..runtime.host import copy_in_parallel
from ..runtime.limits import ceil_div, split
from ..runtime.memory.buffers import Span
from ..runtime.memory.transfer import Downloads
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch
from ..selection.keys import NONE, wide_key_params
from .feeding import unrounded

_FAN_IN = 32  # values that become one partial
_COALESCED_VALUES = 32  # that neighbouring threads should read together
_PARTIAL_SUM_WORDS = 2


class AxisReduction(NamedTuple):
    """A sum or an extreme, in a type that does not round wide values to float32."""

    adds: bool = False
    flip: int = 0  # all ones takes the least value

    def conversion(self, name: str, array: AnyArray) -> Conversion:
        return unrounded(name, array) if self.adds else Conversion.exact(name, array)


SUMS, MAXIMA, MINIMA = AxisReduction(adds=True), AxisReduction(), AxisReduction(flip=NONE)


def reduce_axes(batch: Batch, reduction: AxisReduction, name: str, array: AnyArray, axes: range) -> AnyArray:
    """Reduce over neighbouring axes. Only a sum may be over no values."""
    if isinstance(array, np.ndarray) and array.flags.f_contiguous and not array.flags.c_contiguous:
        mirrored = range(array.ndim - axes.stop, array.ndim - axes.start)  # to upload in the memory's order
        return np.asarray(reduce_axes(batch, reduction, name, array.T, mirrored)).T
    conversion, resident = reduction.conversion(name, array), isinstance(array, DeviceArray)
    before, after = array.shape[: axes.start], array.shape[axes.stop :]
    result = empty_result(
        batch.device if resident else None, before + after, conversion.dtype, f"pass slices of {name}"
    )
    if not array.size:
        return _zeroed(batch, result)
    sheets, columns = math.prod(before), math.prod(after)
    folder = _Folder(batch, reduction, conversion, array, array.size // (sheets * columns), columns)
    pieces = (
        ((band.start * columns + some.start) * conversion.words, folder.reduce(band, some))
        for band, some in product(*folder.bands(sheets))
    )
    if isinstance(result, DeviceArray):
        for start, span in pieces:
            location(result)[0].copy_from(batch, span, start)
            batch.submit()
        return result
    words, downloads = result.reshape(-1).view(np.uint32), Downloads(batch, result.nbytes)
    for start, span in pieces:
        for part in split(range(span.words), batch.device.limits.staging_words):
            target = words[start + part.start : start + part.stop]
            downloads.push(Span(span.buffer, part.start, len(part)), partial(copy_in_parallel, target))
    downloads.finish()
    return result


def _zeroed(batch: Batch, result: AnyArray) -> AnyArray:
    if isinstance(result, DeviceArray):
        storage, words = location(result)
        for _, span in storage.spans(words):
            batch.clear(span)
        batch.submit()
    else:
        result.fill(0)
    return result


class _Folder:
    """Reduces the pieces of one array."""

    def __init__(
        self,
        batch: Batch,
        reduction: AxisReduction,
        conversion: Conversion,
        array: AnyArray,
        length: int,
        columns: int,
    ) -> None:
        self._batch, self._conversion, self._array = batch, conversion, array
        self._length, self._columns = length, columns
        self._partial_words = _PARTIAL_SUM_WORDS if reduction.adds else conversion.words
        combining = (("extreme", "wide"), ("sum", "doubles"))[reduction.adds][conversion.wide]
        self._kernel = kernel(
            "reduction/reduce_axis",
            combining=combining,
            fan_in=_FAN_IN,
            threads=batch.tuning.elementwise_threads,
        )
        self._params = {"flip": reduction.flip, **wide_key_params(conversion.dtype)}
        self._most_values = batch.device.limits.chunk_words // conversion.words
        if isinstance(array, DeviceArray):
            storage, words = location(array)
            if len(list(storage.spans(words))) == 1:  # read where it lies, with no working copy
                self._most_values = array.size

    def bands(self, sheets: int) -> tuple[list[range], list[range]]:
        """Cut sheets and columns, so that a band's partials from several pieces fit a working copy."""
        if whole_sheets := self._most_values // (self._length * self._columns):
            return split(range(sheets), whole_sheets), [range(self._columns)]
        widest = self._most_values // (_PARTIAL_SUM_WORDS * min(self._length, _FAN_IN))
        return split(range(sheets), 1), split(range(self._columns), widest)

    def reduce(self, sheets: range, columns: range) -> Span:
        return self._reduce(sheets, range(self._length), columns, self._conversion.words)

    def _reduce(self, sheets: range, rows: range, columns: range, output_words: int) -> Span:
        batch, most_rows = self._batch, self._most_values // len(columns)
        if len(rows) <= most_rows:
            return self._fold(self._stage(sheets, rows, columns), sheets, len(rows), columns, output_words)
        parts = split(rows, max(most_rows, ceil_div(len(rows), _FAN_IN)))
        row_words = len(columns) * self._partial_words
        partials = batch.scratch(len(parts) * row_words)
        for number, part in enumerate(parts):
            row = self._reduce(sheets, part, columns, self._partial_words)
            batch.copy(row, partials._replace(offset=number * row_words))
            batch.submit()
        return self._fold(partials, sheets, len(parts), columns, output_words)

    def _stage(self, sheets: range, rows: range, columns: range) -> Span:
        lines, width = run_of(sheets, rows, self._length), self._columns
        if len(columns) == width:
            return stage_run(self._batch, self._array, run_of(lines, columns, width), self._conversion)
        runs = [run_of(range(line, line + 1), columns, width) for line in lines]
        return stage_runs(self._batch, self._array, runs, self._conversion)

    def _fold(self, source: Span, sheets: range, length: int, columns: range, output_words: int) -> Span:
        """Shorten the axis of values or partials until one is left."""
        lanes = min(ceil_div(_COALESCED_VALUES, len(columns)), ceil_div(length, _FAN_IN))
        whole, rest = divmod(length, lanes * _FAN_IN)
        partials, cells = whole * lanes + min(rest, lanes), len(sheets) * len(columns)
        words = output_words if partials == 1 else self._partial_words
        output = self._batch.scratch(cells * partials * words)
        self._batch.launch(
            self._kernel,
            {"source": source.buffer, "output": output.buffer},
            groups=ceil_div(cells * partials, self._batch.tuning.elementwise_threads),
            group_terms=self._batch.tuning.elementwise_threads * min(length, _FAN_IN) * VALUE_TERMS,
            params={
                "offset": source.offset,
                "sheets": len(sheets),
                "length": length,
                "columns": len(columns),
                "lanes": lanes,
                "partials": partials,
                "source_words": source.words // (cells * length),
                "output_words": words,
                **self._params,
            },
        )
        return output if partials == 1 else self._fold(output, sheets, partials, columns, output_words)
