"""Ordinary input in any form gives the same result; bad input names its fault."""

import numpy as np
import pytest
from scipy import sparse

import wgpukernels as wk
from tests.support import gaussian

X = gaussian(4, 3)


class ArrayProtocol:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


def usual_forms(x, folder):
    mapped = np.memmap(folder / "x", x.dtype, "w+", shape=x.shape)
    mapped[:] = x
    frozen = x.copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
    strided = np.repeat(x, 2, axis=1)[::-1].copy()[::-1, ::2]
    dtypes = ["f2", ">f4", "f8", ">f8", np.longdouble, "u1", "i2", "i4", ">i8", "u8", object]
    others = [x.tolist(), np.asfortranarray(x), strided, mapped, frozen, unaligned, ArrayProtocol(x)]
    return others + [x.astype(dtype) for dtype in dtypes]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "hamming", "jaccard", "dot"])
def test_every_usual_form_gives_the_same_bits(metric, tmp_path):
    x = np.random.default_rng(0).integers(0, 9, (20, 11)).astype(np.float32)
    x[:, 2] += 200
    expected = wk.cdist(x, x, metric)
    for form in usual_forms(x, tmp_path):
        np.testing.assert_array_equal(wk.cdist(form, form, metric), expected)
        np.testing.assert_array_equal(wk.cdist(x, form, metric), expected)
        np.testing.assert_array_equal(wk.cdist(form, wk.to_device(form), metric), expected)
        np.testing.assert_array_equal(form, x)


def search_an_index(x):
    index = wk.FlatIndex(11)
    index.add(x)
    return index.search(x, 3)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: wk.cosine_similarity(x, x),
        lambda x: wk.dot_product(x, x),
        lambda x: wk.euclidean_distance(x, x),
        wk.normalize,
        lambda x: wk.topk(x, 4),
        lambda x: wk.knn(x, x, 3),
        lambda x: wk.knn(x, x, 3, "hamming"),
        lambda x: np.concatenate(wk.radius_search(x, x, 9)),
        search_an_index,
        lambda x: [wk.sum(x), wk.min(x), wk.frobenius_norm(x), wk.kl_divergence(x, np.ones((40, 11)))],
        lambda x: wk.nmf(x, 2, max_iter=3).w,
    ],
)
def test_every_usual_form_gives_the_same_results(call, tmp_path):
    x = np.random.default_rng(0).integers(0, 9, (40, 11)).astype(np.float32)
    x[:, 2] += 200
    expected = call(x)
    for form in usual_forms(x, tmp_path):
        np.testing.assert_array_equal(call(form), expected)
        np.testing.assert_array_equal(form, x)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: wk.cdist(X[0], X), ValueError, r"XA must be 2-D.*\(3,\)"),
        (lambda: wk.cdist(X, X.T), ValueError, r"same number of columns.*\(4, 3\) and \(3, 4\)"),
        (lambda: wk.cdist(X, [[1, 2], [3]]), ValueError, "XB must be a rectangular"),
        (lambda: wk.cdist(X, X + 1j), TypeError, "XB must hold real numbers.*complex"),
        (lambda: wk.pdist([["a"]]), TypeError, "X must hold real numbers"),
        (lambda: wk.pdist([[1, None]]), TypeError, "X must hold real numbers, got NoneType"),
        (lambda: wk.pdist([[10**400]]), ValueError, "X holds.*float32"),
        (lambda: wk.normalize(sparse.csr_array(X)), TypeError, r"x.toarray\(\)"),
        (lambda: wk.pdist([[1e300], [0]]), ValueError, r"X holds.*1e\+300"),
        (lambda: wk.to_device([1e39]), ValueError, r"x holds.*1e\+39"),
        (lambda: wk.pdist(X, "nope"), ValueError, "unknown metric 'nope'.*cosine"),
        (lambda: wk.pdist(X, np.dot), TypeError, "SciPy"),
        (lambda: wk.pdist(X, "cosine", p=2), TypeError, "'cosine' takes no argument 'p'"),
        (lambda: wk.pdist(X, "dot", w=[1, 1, 1]), TypeError, "no argument 'w'"),
        (lambda: wk.pdist(X, "minkowski", p=0), ValueError, "p must be greater than 0"),
        (lambda: wk.pdist(X, "minkowski", p=np.nan), ValueError, "p must be greater than 0"),
        (lambda: wk.pdist(X, "minkowski", p="3"), TypeError, "p must be a number"),
        (lambda: wk.pdist(np.zeros((2, 131_073))), ValueError, "131,073 columns.*131,072"),
        (lambda: wk.pdist(X, out=[0] * 6), TypeError, "out must be a NumPy array"),
        (lambda: wk.pdist(X, out=np.zeros(5)), ValueError, r"out must have shape \(6,\)"),
        (lambda: wk.pdist(X, out=np.zeros(6, int)), ValueError, "float32 or float64"),
        (lambda: wk.pdist(X, out=np.broadcast_to(0.0, 6)), ValueError, "writable"),
    ],
)
def test_bad_input_names_its_fault(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
def test_out_may_not_overwrite_an_input(place):
    x = place(gaussian(4, 4))
    with pytest.raises(ValueError, match="out shares its memory with XA"):
        wk.cdist(x, x, out=x)


def test_a_result_too_large_is_refused_with_its_size():
    x = np.zeros((10**6, 1), np.float32)
    with pytest.raises(ValueError, match=r"3,725.3 GiB.*out="):
        wk.cdist(x, x)
    with pytest.raises(wk.DeviceError, match=r"3,725.3 GiB.*out="):
        wk.cdist(wk.to_device(x), x)


def test_an_array_as_a_flag_or_a_mask_as_ids_is_named():
    x, index, many = gaussian(6, 3), wk.FlatIndex(3), np.ones(2)
    index.add(x)
    for name, call in {
        "progress": lambda: wk.knn(x, x, 1, progress=many),
        "checks": lambda: wk.squareform(x[0], checks=many),
        "normalized": lambda: wk.cosine_similarity(x, x, normalized=many),
        "largest": lambda: wk.topk(x, 1, largest=many),
        "squared": lambda: wk.frobenius_norm(x, squared=many),
        "replace": lambda: index.add(x, replace=many),
    }.items():
        with pytest.raises(TypeError, match=f"{name} must be True or False"):
            call()
    with pytest.raises(TypeError, match="as a mask"):
        index.remove(np.array([0, 0, 1, 1, 0, 1], np.uint8))
    assert len(index) == 6


def test_aliases_are_the_same_in_every_call():
    x = gaussian(6, 3)
    np.testing.assert_array_equal(wk.cdist(x, x, "ip"), wk.cdist(x, x, "dot"))
    np.testing.assert_array_equal(wk.knn(x, x, 2, "IP").ids, wk.knn(x, x, 2, "dot").ids)
    assert [wk.FlatIndex(3, alias).metric for alias in ("ip", "cos", "eu")] == ["dot", "cosine", "euclidean"]
