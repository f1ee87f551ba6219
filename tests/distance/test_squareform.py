import numpy as np
import pytest
from scipy.spatial import distance

import wgpukernels as wk
from tests.support import faiss_index, gaussian

DTYPES = ["?", "i1", "u2", "f2", "i4", "f4", ">f4", "i8", "u8", "f8", np.longdouble, "c16", "m8[s]", "S3"]


def symmetric(points):
    return distance.squareform(gaussian(1, points * (points - 1) // 2)[0])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_bit_of_every_dtype_survives(profile, dtype):
    points, dtype = 190, np.dtype(dtype)
    rows, columns = np.triu_indices(points, 1)
    raw = np.random.default_rng(0).integers(
        0, 2 if dtype.kind == "b" else 256, (len(rows), dtype.itemsize), np.uint8
    )
    expected = np.zeros((points, points, dtype.itemsize), np.uint8)
    expected[rows, columns] = expected[columns, rows] = raw
    square = wk.squareform(raw.view(dtype)[:, 0])
    assert square.dtype == dtype
    assert square.tobytes() == expected.tobytes()
    back = wk.squareform(square, checks=False)
    assert back.dtype == dtype
    assert back.tobytes() == raw.tobytes()


@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
@pytest.mark.parametrize("points", [1, 2, 3, 15, 16, 17, 129, 400])
def test_both_ways_match_scipy(profile, place, points):
    square = symmetric(points)
    condensed = wk.squareform(place(square))
    assert type(condensed) is type(place(square))
    np.testing.assert_array_equal(condensed, distance.squareform(square), strict=True)
    np.testing.assert_array_equal(wk.squareform(condensed, "toMatrix"), square, strict=True)


@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
def test_4098_points(place):
    condensed = np.arange(4098 * 4097 // 2, dtype=np.float32)
    square = wk.squareform(place(condensed))
    np.testing.assert_array_equal(square, distance.squareform(condensed))
    np.testing.assert_array_equal(wk.squareform(square), condensed)


def test_without_checks_the_upper_half_of_any_view_is_taken(profile):
    for x in (gaussian(200, 400)[::-1, ::2], gaussian(200, 200).astype(np.float64).T, np.empty((0, 0))):
        np.testing.assert_array_equal(wk.squareform(x, checks=False), distance.squareform(x, checks=False))


def test_resident_ids(profile):
    x = gaussian(150, 4)
    ids = wk.HNSWIndex.from_faiss(faiss_index(x)).search(wk.to_device(x), 150).ids
    expected = distance.squareform(np.asarray(ids), checks=False)
    condensed = wk.squareform(ids, checks=False)
    np.testing.assert_array_equal(condensed, expected, strict=True)
    np.testing.assert_array_equal(wk.squareform(wk.squareform(condensed)), expected, strict=True)


@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
def test_out(profile, place):
    square = symmetric(150)
    for source in (square, distance.squareform(square)):
        expected = distance.squareform(source)
        for out in (
            np.ones(expected.shape),
            np.ones_like(expected)[::-1],
            wk.to_device(np.ones_like(expected)),
        ):
            assert wk.squareform(place(source), out=out) is out
            np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
def test_checks_are_exact_and_leave_out_alone(profile, place):
    square = symmetric(200)
    faults = [
        ((199, 3), np.nextafter(square[199, 3], 9), "symmetric"),
        (([5, 6], [6, 5]), np.nan, "symmetric"),
        ((199, 199), 1e-44, "zero diagonal"),
    ]
    out = place(np.ones(200 * 199 // 2, np.float32))
    for where, value, message in faults:
        damaged = square.copy()
        damaged[where] = value
        with pytest.raises(ValueError, match=message):
            wk.squareform(place(damaged), out=out)
    assert (np.asarray(out) == 1).all()
    np.testing.assert_array_equal(wk.squareform(place(np.array([[-0.0, 0], [-0.0, 0]], np.float32))), [0])


@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        (np.zeros(4), {}, ValueError, "4 values"),
        (np.zeros((2, 3)), {}, ValueError, "square"),
        (np.zeros((2, 2, 2)), {}, ValueError, "1-D or 2-D"),
        (np.zeros(3), {"force": "tovector"}, ValueError, "2-D with force"),
        (np.zeros(3), {"force": "sideways"}, ValueError, "force must be"),
        (np.zeros(3, int), {"out": np.zeros((3, 3))}, ValueError, "dtype int64"),
        ([None], {}, TypeError, "object"),
        (np.broadcast_to(0.0, 10**6 * (10**6 - 1) // 2), {}, MemoryError, "GiB.*out="),
    ],
    ids=range(8),
)
def test_bad_arguments(x, options, error, message):
    with pytest.raises(error, match=message):
        wk.squareform(x, **options)
