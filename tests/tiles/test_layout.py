"""Places past 2^32, on blocks sampled from matrices too large to compute whole."""

import numpy as np
import pytest

import wgpukernels as wk
from wgpukernels.distance.squareform import _Conversion
from wgpukernels.inputs.rows import Rows
from wgpukernels.metrics.table import METRICS
from wgpukernels.runtime.device import current_device
from wgpukernels.runtime.memory.transfer import download
from wgpukernels.runtime.submit.launcher import Batch
from wgpukernels.tiles.all_pairs import AllPairs, _Operand
from wgpukernels.tiles.layout import Block, Condensed, Dense, Placement, extent

BAND = 70


def sampled_bands(points):
    return [range(top, top + BAND) for top in (0, 46_341, 65_500, points - BAND - 1)]


@pytest.mark.parametrize("points", [2, 3, 4098, 70_000, 100_000, 10**9])
def test_rows_and_places_are_inverse(points):
    layout = Condensed(points)
    for row in {0, points // 3, points - 2}:
        assert (
            layout.row_at(layout.place(row, row + 1)) == layout.row_at(layout.place(row, points - 1)) == row
        )
    assert layout.place(0, 1) == 0
    assert layout.place(points - 2, points - 1) == points * (points - 1) // 2 - 1


@pytest.mark.parametrize("points", [70_000, 100_000])
def test_sampled_tiles_of_a_huge_pdist(points):
    x = np.random.default_rng(0).integers(0, 1 << 24, (points, 1)).astype(np.float32)
    rows, layout, metric = Rows("X", x), Condensed(points), METRICS["cityblock"]
    job = AllPairs(Batch(current_device()), metric, rows, rows, layout)
    right = _Operand(job, rows.stage(job.batch, range(points)), 1)
    for band in sampled_bands(points):
        block = Block(band, range(points))
        window = extent(layout, block)[17:-5]  # as a page would, it starts and ends inside rows
        output = job.batch.scratch(len(window))
        left = _Operand(job, rows.stage(job.batch, band), 0)
        job._launch(left, right, None, output.buffer, Placement.of(layout, block, window, 0))
        expected = np.concatenate([np.abs(x[i + 1 :, 0] - x[i]) for i in band])[17:-5]
        np.testing.assert_array_equal(download(job.batch, output).view(np.float32), expected)


@pytest.mark.parametrize("points", [70_000, 100_000])
def test_sampled_tiles_of_a_huge_squareform(points):
    # Every row of this matrix is 0, 1, 2, ... and it takes no memory.
    square = np.broadcast_to(np.arange(points, dtype=np.uint32), (points, points))
    batch = Batch(current_device())
    condense = _Conversion(batch, square, points)
    expand = _Conversion(batch, np.broadcast_to(np.uint32(0), Condensed(points).shape), points)
    for band in sampled_bands(points):
        block = Block(band, range(band.start, points))
        window = extent(Condensed(points), block)
        condensed = batch.scratch(len(window))
        placement = Placement.of(Condensed(points), block, window, 0)
        condense._launch(condense._stage(band), band, block, None, condensed.buffer, placement)
        expected = np.concatenate([np.arange(i + 1, points) for i in band])
        np.testing.assert_array_equal(download(batch, condensed), expected)

        output = batch.scratch(BAND * points)
        window = range(band.start * points, band.stop * points)
        expand._launch(
            condensed, band, block, None, output.buffer, Placement.of(Dense(points, points), block, window, 0)
        )
        i, j = np.ix_(band, block.columns)
        got = download(batch, output).reshape(BAND, points)[:, band.start :]
        np.testing.assert_array_equal(got, np.maximum(i, j) * (i != j))


@pytest.mark.slow
def test_a_whole_pdist_past_2_to_the_31_pairs():
    points = 70_000
    x = np.random.default_rng(0).integers(0, 1 << 24, (points, 1)).astype(np.float32)
    condensed = wk.pdist(wk.to_device(x), "cityblock")
    start = 0
    for i in range(points - 1):
        if i % 499 == 0 or i > points - 70:
            np.testing.assert_array_equal(
                condensed[start : start + points - 1 - i], np.abs(x[i + 1 :, 0] - x[i])
            )
        start += points - 1 - i
    assert start == len(condensed)
