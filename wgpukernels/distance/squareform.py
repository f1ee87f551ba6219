"""Converting between square and condensed distance matrices."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, any_array, check_out
from ..runtime.array import DeviceArray, device_for, empty_on_device, location, overwriting
from ..runtime.flags import flag
from ..runtime.host import Array, empty_on_host
from ..runtime.limits import WORD, ceil_div, split
from ..runtime.memory.buffers import Buffer, Span
from ..runtime.memory.transfer import download, upload
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import Batch
from ..tiles.destination import Destination, DeviceDestination, HostDestination
from ..tiles.layout import MAX_CONDENSED_BLOCK_ROWS, Block, Condensed, Dense, Layout, Placement

_SIZE_ADVICE = "pass a np.memmap as out="
_GROUP_SIDE = 16
_CHECK_SIDE = 512
_ASYMMETRIC = "X must be symmetric, with no NaN; pass checks=False to take its upper half as it is"
_NONZERO_DIAGONAL = "X must have a zero diagonal; pass checks=False to ignore the diagonal"


def squareform(
    X: ArrayLike, force: str = "no", checks: bool = True, *, out: AnyArray | None = None
) -> AnyArray:
    """Turn condensed distances, as `pdist` gives them, into a square matrix, or the reverse.

    Parameters
    ----------
    X : array_like, (n * (n - 1) / 2,) or (n, n)
    force : {"no", "tomatrix", "tovector"}
        The shape of `X` decides the direction. Naming one here makes the other an error.
    checks : bool
        Whether to refuse a matrix that is not exactly symmetric with a zero diagonal. With False, only the
        part above the diagonal counts.
    out : ndarray or DeviceArray, optional
        Where to write the result. It has the dtype of `X`, or float64 if that is float32.

    Returns
    -------
    array, (n, n) or (n * (n - 1) / 2,)
        The same values, unrounded. It is `out` if that is given. Otherwise it has the dtype of `X`, and is on
        the device if `X` is.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> square = wk.squareform([2, 7, 5])
    >>> square.tolist()
    [[0, 2, 7], [2, 0, 5], [7, 5, 0]]
    >>> wk.squareform(square).tolist()
    [2, 7, 5]
    """
    source = any_array("X", X)
    if source.dtype.hasobject or source.dtype.itemsize == 0:
        raise TypeError(f"X must hold numbers, got dtype {source.dtype}")
    points = _count_points(source.shape, force)
    layout: Layout = Dense(points, points) if source.ndim == 1 else Condensed(points)
    if out is not None:
        check_out(out, layout.shape, source.dtype, X=source)
    conversion = _Conversion(Batch(device_for(source, out)), source, points)
    if flag("checks", checks) and isinstance(source, DeviceArray) and source.ndim == 2:
        condensed = _check_on_device(conversion, source)
        if out is None:
            return condensed
    if out is None and isinstance(source, DeviceArray):
        out = empty_on_device(conversion.batch.device, layout.shape, source.dtype, _SIZE_ADVICE)
    elif out is None:
        out = empty_on_host(layout.shape, source.dtype, _SIZE_ADVICE)
    if checks and isinstance(source, np.ndarray) and source.ndim == 2:
        _check_on_host(source)
    with overwriting(out):
        conversion.write(layout, out)
    return out


def _count_points(shape: tuple[int, ...], force: object) -> int:
    allowed = {"no": (1, 2), "tomatrix": (1,), "tovector": (2,)}.get(str(force).lower())
    if allowed is None:
        raise ValueError(f"force must be 'no', 'tomatrix' or 'tovector', got {force!r}")
    if len(shape) not in allowed:
        needed = " or ".join(f"{ndim}-D" for ndim in allowed)
        raise ValueError(f"X must be {needed} with force={force!r}, got shape {shape}")
    if len(shape) == 2:
        if shape[0] != shape[1]:
            raise ValueError(f"X must be square, got shape {shape}")
        return shape[0]
    points = (math.isqrt(8 * shape[0] + 1) + 1) // 2
    if Condensed(points).shape != shape:
        raise ValueError(f"X has {shape[0]} values, which is not n * (n - 1) / 2 for any number of points n")
    return points


def _as_words(array: Array) -> Array:
    """View an array of any dtype as unsigned integers, with a new last axis for the pieces of each item.

    A piece of under 32 bits takes a whole word on the device.
    """
    return np.asarray(array)[..., None].view(f"u{math.gcd(array.itemsize, WORD)}")


class _Conversion:
    """Reads a matrix in bands of rows, and finds the blocks of the other form that each band fills."""

    def __init__(self, batch: Batch, source: AnyArray, points: int) -> None:
        self.batch = batch
        self.points = points
        self._source = source
        self._layout: Layout = Condensed(points) if source.ndim == 1 else Dense(points, points)
        self._item_words = source.dtype.itemsize // math.gcd(source.dtype.itemsize, WORD)

    def write(self, layout: Layout, out: AnyArray) -> None:
        if out.size == 0:
            return
        destination: Destination
        if isinstance(out, DeviceArray):
            destination = DeviceDestination(self.batch, layout, out)
        elif out.dtype == self._source.dtype:
            destination = HostDestination(self.batch, layout, _as_words(out), np.uint32)
        else:
            destination = HostDestination(self.batch, layout, out, np.float32)
        self._run(destination, None)

    def compare(self, square: DeviceArray) -> Array:
        """Check `square` against the matrix that this condensed source expands to.

        The result is two flags: whether they differ off the diagonal, and whether they differ on it.
        """
        faults = self.batch.scratch(2)
        upload(self.batch, lambda _: np.zeros(2, np.uint32), range(1), 2, faults)
        self._run(DeviceDestination(self.batch, Dense(self.points, self.points), square), faults.buffer)
        return download(self.batch, faults)

    def _run(self, destination: Destination, faults: Buffer | None) -> None:
        items = min(destination.block_items, self.batch.device.limits.chunk_words // self._item_words)
        rows = range(self.points if self._layout.condensed else self.points - 1)
        for band in split(rows, min(items // self.points, MAX_CONDENSED_BLOCK_ROWS)):
            staged = self._stage(band)
            for block in self._blocks(band):
                destination.write(block, partial(self._launch, staged, band, block, faults))
        destination.finish()

    def _blocks(self, band: range) -> Iterator[Block]:
        yield Block(band, range(band.start, self.points))
        if self._layout.condensed and band.stop < self.points:
            yield Block(range(band.stop, self.points), band)

    def _stage(self, band: range) -> Span:
        start, stop = self._layout.row_start(band.start), self._layout.row_start(band.stop)
        if isinstance(self._source, DeviceArray):
            storage, words = location(self._source)
            return storage.window(self.batch, words[start * self._item_words : stop * self._item_words])
        source = _as_words(self._source)
        staged = self.batch.upload_target((stop - start) * self._item_words)
        rows = range(start, stop) if self._layout.condensed else band
        row_words = math.prod(source.shape[1:])
        upload(self.batch, lambda part: source[part].astype(np.uint32, copy=False), rows, row_words, staged)
        return staged

    def _launch(
        self,
        staged: Span,
        band: range,
        block: Block,
        faults: Buffer | None,
        other: Buffer,
        placement: Placement,
    ) -> None:
        mode = "verify" if faults else "expand" if self._layout.condensed else "condense"
        down = ceil_div(placement.end_row - placement.first_row, _GROUP_SIDE)
        self.batch.launch(
            kernel("distance/squareform", mode=mode),
            {
                "source": staged.buffer,
                **({"square": other, "faults": faults} if faults else {"output": other}),
            },
            groups=down * ceil_div(placement.columns, _GROUP_SIDE),
            params={
                **placement.params,
                "top": block.rows.start,
                "left": block.columns.start,
                "points": self.points,
                "source_row": band.start,
                "source_offset": staged.offset,
                "item_words": self._item_words,
            },
        )


def _check_on_device(conversion: _Conversion, square: DeviceArray) -> DeviceArray:
    """Refuse a matrix that is not symmetric with a zero diagonal, and give its condensed form.

    The check condenses the upper half, and compares the whole matrix with that.
    """
    layout = Condensed(conversion.points)
    condensed = empty_on_device(conversion.batch.device, layout.shape, square.dtype, "pass checks=False")
    conversion.write(layout, condensed)
    if square.size:
        asymmetric, nonzero_diagonal = _Conversion(conversion.batch, condensed, len(square)).compare(square)
        if asymmetric or nonzero_diagonal:
            raise ValueError(_ASYMMETRIC if asymmetric else _NONZERO_DIAGONAL)
    return condensed


def _check_on_host(square: Array) -> None:
    """Refuse a matrix that is not symmetric with a zero diagonal, comparing values and not their bits.

    It works in tiles, so that the transposed reads stay in the CPU's cache.
    """
    parts = [slice(start, start + _CHECK_SIDE) for start in range(0, len(square), _CHECK_SIDE)]
    for index, rows in enumerate(parts):
        if not all(
            np.array_equal(square[rows, columns], square[columns, rows].T) for columns in parts[index:]
        ):
            raise ValueError(_ASYMMETRIC)
    if np.count_nonzero(np.diagonal(square)):
        raise ValueError(_NONZERO_DIAGONAL)
