import copy
import operator
import pickle
from unittest import mock

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import assert_distances, gaussian
from wgpukernels.runtime.array import location
from wgpukernels.tiles.expansion import Expansion


def on_device(x):
    """Upload float32 or int64 as it is."""
    return wk.to_device(x, x.dtype)


def any_bits(shape, dtype):
    """Values that arithmetic would change: NaNs with payloads, denormals, and ids past 2**53."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(np.random.default_rng(0).bytes(size), dtype).reshape(shape)


def assert_same_bits(got, expected):
    assert isinstance(got, wk.DeviceArray)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    assert np.asarray(got).tobytes() == expected.tobytes()


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1,), (50_001,), (999, 37), (3, 20_001), (40, 30, 21)])
def test_round_trip(profile, shape):
    x = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    resident = wk.to_device(x)
    assert (resident.shape, resident.dtype, resident.nbytes) == (x.shape, x.dtype, x.nbytes)
    np.testing.assert_array_equal(np.asarray(resident), x, strict=True)
    assert wk.to_device(resident) is resident


def test_an_array_larger_than_a_binding_crosses_the_staging_buffers(defaults):
    x = np.arange(45_001 * 783, dtype=np.uint32).view(np.float32).reshape(-1, 783)
    resident = wk.to_device(x)
    assert len(location(resident)[0].pages) == 2
    assert np.array_equal(np.asarray(resident).view(np.uint32), x.view(np.uint32))


def test_row_views(profile):
    x = gaussian(1000, 37)
    resident = wk.to_device(x)
    for rows in (
        0,
        -1,
        np.int64(500),
        slice(None),
        slice(430, 450),
        slice(-3, None),
        slice(9, 2),
        slice(5, 9999),
    ):
        np.testing.assert_array_equal(resident[rows], x[rows], strict=True)
    np.testing.assert_array_equal(resident[100:][50:60][2], x[152])
    with pytest.raises(IndexError, match="row 1000"):
        resident[1000]
    for rows in (slice(None, None, 2), (slice(None), 1), ([0], [1]), slice(0.5, 2), 1.0, [1.0], True, None):
        with pytest.raises(TypeError, match="slice of rows"):
            resident[rows]


def test_a_view_keeps_its_memory_from_being_reused():
    view = wk.to_device(np.ones((8, 8)))[2:4]
    others = [wk.to_device(np.zeros((8, 8))) for _ in range(100)]
    assert np.asarray(view).all()
    assert not np.asarray(others[0]).any()


def test_arrays_on_different_devices_do_not_mix(request):
    first = wk.to_device(np.eye(3))
    request.getfixturevalue("tiny")
    second = wk.to_device(first)
    np.testing.assert_array_equal(wk.pdist(first), wk.pdist(second))
    with pytest.raises(ValueError, match="move one with to_device"):
        wk.cdist(first, second)


@pytest.mark.parametrize(
    "compare", [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
)
def test_comparisons_follow_numpy(compare):
    x = np.array([[1, 0.1, np.nan], [-0.0, 2, 3]], np.float32)
    resident = wk.to_device(x)
    for other in (x, x[1], x[:, :1].tolist(), 2, 0.1, np.float64(0.1)):
        np.testing.assert_array_equal(compare(resident, other), compare(x, other), strict=True)
        np.testing.assert_array_equal(compare(other, resident), compare(other, x), strict=True)
    assert type(compare(resident, resident[1])) is np.ndarray
    np.testing.assert_array_equal(compare(resident, resident[1]), compare(x, x[1]), strict=True)
    with pytest.raises(ValueError, match=r"DeviceArray of shape \(2, 3\) cannot be compared with this list"):
        compare(resident, [1, 2])


def test_equality_is_by_value_and_hashing_by_identity():
    a, same = wk.to_device([1, 2, 3]), wk.to_device([1, 2, 3])
    assert (a == same).tolist() == [True, True, True]
    assert a == pytest.approx(np.array([1, 2, 3]))
    assert 2 in a
    assert 4 not in a
    assert None not in a
    assert 2**53 + 1 not in on_device(np.array([[2**53, 7]]))
    assert len({a, same, a}) == 2
    assert {a: "first", same: "second"}[same] == "second"


def test_scalars():
    x, ids = gaussian(4, 3), np.array([[2, 2**62 + 1], [0, -1]])
    resident, resident_ids = wk.to_device(x), on_device(ids)
    for got, expected in [
        (resident[2, 1], x[2, 1]),
        (resident[-1, np.uint8(2)], x[-1, 2]),
        (resident[resident_ids[0][0], 0], x[2, 0]),
        (resident[1][2][()], x[1, 2]),
        (resident_ids[0, 1], ids[0, 1]),
    ]:
        assert (type(got), got) == (type(expected), expected)
    assert float(resident[2][1]) == float(x[2, 1])
    assert int(resident_ids[0][1]) == 2**62 + 1
    assert int(wk.to_device(-2.5)) == -2
    assert "abc"[resident_ids[0][0]] == "c"
    assert [bool(wk.to_device(value)) for value in (0, [[0]], 3, [np.nan])] == [False, False, True, True]
    np.testing.assert_array_equal(x[resident_ids[1]], x[[0, -1]])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (float, TypeError, r"0-D.*\(4, 3\)"),
        (lambda a: int(a[0][:1]), TypeError, r"0-D.*\(1,\)"),
        (lambda a: operator.index(a[0][0]), TypeError, "int64"),
        (lambda a: bool(wk.to_device([0, 0])), ValueError, r"truth value.*\(2,\) is ambiguous"),
        (lambda a: bool(a[:0]), ValueError, "ambiguous"),
        (lambda a: len(a[0][0]), TypeError, r"PyTorch.*np\.asarray"),  # where torch.as_tensor(a) ends
        (lambda a: a[0, 3], IndexError, "index 3 is out of range for axis 1"),
        (lambda a: a[0, 0, 0], IndexError, "too many"),
        (lambda a: a[[0, 4]], IndexError, "row 4 is out of range"),
        (lambda a: a[[[0], [-5]]], IndexError, "row -5 is out of range"),
        (lambda a: a[:0][[0]], IndexError, "row 0 is out of range"),
        (lambda a: a[np.array([2**64 - 1], np.uint64)], IndexError, "out of range"),
        (lambda a: a[on_device(np.array([0, 2**32]))], IndexError, "row 4294967296 is out of range"),
        (lambda a: a[[True, False]], IndexError, r"mask of shape \(2,\)"),
        (lambda a: a[a[0]], TypeError, "DeviceArray of float32.*dtype='int64'"),
        (lambda a: a[[[0], [1, 2]]], TypeError, "no array of ids"),
        (lambda a: a[np.ma.array([0, 1], mask=[0, 1])], ValueError, "masked"),
        (lambda a: a[[np.ma.array([0, 1], mask=[0, 1])]], ValueError, "masked"),
    ],
)
def test_bad_use_names_its_fault(call, error, message):
    with pytest.raises(error, match=message):
        call(wk.to_device(gaussian(4, 3)))


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("shape", [(40_001,), (999, 37), (50, 7, 61), (3, 20_001), (3, 700, 51), (5, 0)])
def test_gathering_follows_numpy(profile, shape, dtype):
    x, random = any_bits(shape, dtype), np.random.default_rng(1)
    resident = on_device(x)
    # A row of a 3-D array has rows of its own, which can cross a page's end.
    for array, expected in [(resident, x), (resident[1:], x[1:]), (resident[1], x[1])][: x.ndim + 1]:
        count, many = len(expected), 60_000 // max(expected[:1].size, 1)
        for ids_shape in [(0,), (2, 0), (1,), (many,), (2, many // 2), (many // 2, 1, 2)] if count else []:
            ids = random.integers(-count, count, ids_shape)
            assert_same_bits(array[ids], expected[ids])
        if count:
            assert_same_bits(array[on_device(ids % count)], expected[ids])
            assert_same_bits(array[np.arange(count)[::-1]], expected[::-1])


def test_every_form_of_subscript():
    x = gaussian(300, 12).reshape(300, 4, 3)
    resident = wk.to_device(x)
    for key in (
        [],
        [5, -1, 5],
        range(3),
        np.array([-128, 127], np.int8),
        np.array([255], np.uint8),
        np.array([7, 1], ">u8"),
        np.ma.array([1, 2]),
        np.array(3),
        x[:, 0, 0] > 0,
        x > 0,
        (2, 1),
        (2, slice(1, 3)),
        (2, [3, 0]),
        ([1, 0], slice(None), ...),
        (slice(4, 9), slice(None)),
    ):
        assert_same_bits(resident[key], x[key])


def test_a_searchs_ids_gather_its_rows(profile):
    x = gaussian(700, 37)
    resident = wk.to_device(x)
    ids = wk.topk(resident[:9], 4)[1]
    rows = resident[ids]
    assert_same_bits(rows, x[np.argsort(-x[:9], axis=1)[:, :4]])
    assert_same_bits(ids[[8, 0]], np.asarray(ids)[[8, 0]])
    assert wk.max(rows[3]) == np.asarray(rows)[3].max()


def test_a_searchs_padding_is_no_row():
    x = gaussian(3, 4)
    store = wk.to_device(x)
    ids = wk.knn(store[:2], store, 4).ids
    for key in (ids, ids[1], ids[0][3], (ids[0][3], 0), (ids[0], ...)):
        with pytest.raises(IndexError, match="-1 is the padding"):
            store[key]
    order = np.linalg.norm(x[:2, None] - x, axis=2).argsort()
    assert_same_bits(store[ids[ids >= 0]], x[order.ravel()])


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))])
def test_copies_and_pickles_have_their_own_memory(profile, dtype, duplicate):
    x = any_bits((999, 37), dtype)
    resident = on_device(x)
    for array, expected in [(resident[5:], x[5:]), (resident[7][3], x[7, 3, ...]), (resident[:0], x[:0])]:
        other = duplicate(array)
        assert_same_bits(other, expected)
        assert location(other)[0] is not location(resident)[0]


def test_a_copy_stays_on_its_device_and_a_pickle_goes_to_the_current_one(request):
    first = wk.to_device(gaussian(1000, 8))
    tiny = request.getfixturevalue("tiny")
    assert location(copy.copy(first))[0].device is location(first)[0].device is not tiny
    assert location(pickle.loads(pickle.dumps(first)))[0].device is tiny
    assert len(pickle.dumps(first[:2])) < 500


def test_disjoint_views_work_as_input_and_out(profile, tune):
    # By products, one kernel reads the rows where they lie and writes the result.
    tune(expansion_terms=0, expansion_rows=0, expansion_dim=0)
    x = gaussian(400, 66)
    x[1] = x[0] + np.float32(1e-3)
    resident = wk.to_device(x)
    with mock.patch.object(Expansion, "launch", autospec=True, side_effect=Expansion.launch) as launch:
        wk.cdist(resident[:130], resident[:66], out=resident[130:260])
    assert launch.called
    wk.pdist(resident[:12], out=resident[260])
    wk.normalize(resident[:100], out=resident[300:])
    got = np.asarray(resident)
    assert_distances(got[130:260], x[:130], x[:66], "euclidean")
    assert_distances(got[260], x[:12], x[:12], "euclidean")
    np.testing.assert_allclose(got[300:], x[:100] / np.linalg.norm(x[:100], axis=1)[:, None], atol=1e-6)
    untouched = np.r_[:130, 261:300]
    np.testing.assert_array_equal(got[untouched], x[untouched])


def test_squareform_between_views_of_one_array():
    resident = wk.to_device([[1, 2, 3], *np.full((4, 3), 9)])
    wk.squareform(resident[0], out=resident[1:4])
    wk.squareform(resident[1:4], out=resident[4])
    np.testing.assert_array_equal(resident, [[1, 2, 3], [0, 1, 2], [1, 0, 3], [2, 3, 0], [1, 2, 3]])


def test_overlapping_views_are_refused():
    x = gaussian(12, 4)
    resident = wk.to_device(x)
    with pytest.raises(ValueError, match="out shares its memory with XB"):
        wk.cdist(resident[:4], resident[4:8], out=resident[7:11])
    with pytest.raises(ValueError, match="out shares its memory with x"):
        wk.normalize(resident[1:5], out=resident[:4])
    np.testing.assert_array_equal(resident, x)
