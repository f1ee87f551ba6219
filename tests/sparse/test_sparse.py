"""Sparse rows, against SciPy on their dense form."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import wgpukernels as wk
from tests.sparse.matrices import messy, zipf
from tests.support import assert_distances, assert_nearest, assert_same_hits, assert_within, exact, run_python

METRICS = ("cosine", "dot", "euclidean", "sqeuclidean", "cityblock", "jaccard")


A, B = zipf(150, 200), zipf(333, 200, seed=1)


@pytest.mark.parametrize("metric", METRICS)
def test_every_call_meets_the_dense_contract(metric):
    a, b = A.toarray(), B.toarray()
    assert_distances(wk.cdist(A, B, metric), a, b, metric)
    assert_distances(wk.pdist(B, metric), b, b, metric)
    found = wk.knn(A, B, 7, metric)
    assert_nearest(found, a, b, metric)
    radius = float(np.median(found.distances[:, -1]))
    assert_within(wk.radius_search(A, B, radius, metric), a, b, radius, metric)


@pytest.mark.parametrize("profile", ["defaults", "tiny"], indirect=True)
def test_any_size_of_buffer_gives_the_same_bits(profile):
    x = zipf(300, 256, 70)
    dense, matrix = x.toarray(), wk.cdist(x, x)
    assert_distances(matrix, dense, dense, "euclidean")
    np.testing.assert_array_equal(wk.pdist(x), matrix[np.triu_indices(300, 1)])
    np.testing.assert_array_equal(wk.cdist(x[[9]], x), matrix[[9]])
    np.testing.assert_array_equal(wk.knn(x, x, 5).distances, np.sort(matrix)[:, :5])
    np.testing.assert_array_equal(np.diff(wk.radius_search(x, x, 9)[0]), (matrix <= 9).sum(axis=1))


def test_more_hits_than_one_selection_holds(tiny):
    x = zipf(5000, 30, 4)
    found = wk.knn(x[:2], x, 5001)
    assert_nearest(found, x[:2].toarray(), x.toarray())
    np.testing.assert_array_equal(wk.radius_search(x[:2], x, np.inf)[2], found.ids[:, :-1].ravel())


@pytest.mark.parametrize("metric", ["cityblock", "jaccard"])
def test_any_form_gives_the_same_and_is_not_modified(metric):
    expected = wk.cdist(A, B, metric)
    forms = [messy(B), messy(B).tocoo(), messy(B).tocsc(), B.tobsr((3, 2)), B.tolil(), B.todok(), B.toarray()]
    for form in forms:
        before = pickle.dumps(form)
        np.testing.assert_allclose(wk.cdist(A, form, metric), expected, rtol=1e-6)
        assert pickle.dumps(form) == before


@pytest.mark.slow
def test_a_large_unsorted_matrix_is_sorted_in_parts():
    x = sparse.random_array((6000, 5000), density=0.04, format="csr", dtype=np.float32, rng=0)
    shuffled = x[:, np.arange(5000)[::-1]][:, np.arange(5000)[::-1]]
    shuffled.indices[:], shuffled.data[:] = (
        each[np.lexsort([-x.indices, x.tocoo().row])] for each in (x.indices, x.data)
    )
    assert_same_hits(wk.knn(x[:3], shuffled, 4), wk.knn(x[:3], x, 4))
    assert_nearest(wk.knn(x[:3], x, 4), x[:3].toarray(), x.toarray())


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.longdouble])
def test_any_real_type(dtype):
    x = sparse.csr_array((np.abs(A.toarray()) * 60 % 256).astype(dtype))
    assert_distances(wk.pdist(x), x.toarray(), x.toarray(), "euclidean")


def test_a_dense_side_may_be_one_row_or_resident():
    b, q = B.toarray(), A.toarray()
    assert_same_hits(wk.knn(q[0], B, 3), [each[0] for each in wk.knn(A, B, 3)])
    assert_same_hits(wk.knn(sparse.coo_array(q[0]), b, 3), wk.knn(q[0], B, 3))
    resident = wk.to_device(b)
    results = [wk.cdist(A, resident), *wk.knn(A, resident, 3), *wk.radius_search(resident, A, 2)]
    assert all(isinstance(each, wk.DeviceArray) for each in results)
    assert_same_hits(results, [wk.cdist(A, B), *wk.knn(A, B, 3), *wk.radius_search(B, A, 2)])
    for out in (np.empty((150, 333)), wk.empty((150, 333))):
        assert wk.cdist(A, B, out=out) is out
        np.testing.assert_array_equal(out, results[0])


def test_scores():
    a, b = A.toarray(), B.toarray()
    expected = np.nan_to_num(1 - exact(a, b, "cosine"), nan=-2)
    np.testing.assert_allclose(wk.cosine_similarity(A, B, invalid=-2), expected, atol=1e-6)
    np.testing.assert_allclose(wk.cosine_similarity(a[0], B, invalid=-2), expected[0], atol=1e-6)
    np.testing.assert_allclose(wk.dot_product(A, B), a @ b.T, atol=1e-5)
    np.testing.assert_array_equal(wk.euclidean_distance(A, B), wk.cdist(A, B, "minkowski", p=2))


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
def test_equal_rows_are_at_zero_and_near_ones_keep_their_digits(metric):
    x = zipf(60, 200, dtype=np.float64).toarray()
    x[:, 7] = 1e9 + np.arange(60) % 4 * 1e-3
    x[30:40] = x[:10]
    assert_distances(wk.pdist(sparse.csr_array(x), metric), x, x, metric)
    narrow = sparse.csr_array(x[:30].astype(np.float32))
    assert not wk.knn(narrow, narrow, 1, metric).distances.any()


@pytest.mark.parametrize(
    ("metric", "scale"),
    [("euclidean", 1e30), ("euclidean", 1e-30), ("sqeuclidean", 1e-12), ("cosine", 1e30), ("cosine", 1e-200)],
)
def test_any_scale(metric, scale):
    x = zipf(40, 200, dtype=np.float64)
    scaled = (x * scale).astype(np.float32 if scale > 1e-38 else np.float64)
    dense = x.toarray() if metric == "cosine" else scaled.toarray()
    assert_distances(wk.pdist(scaled, metric), dense, dense, metric)


def test_products_that_overflow_and_cancel():
    x = sparse.csr_array(np.array([[3e30, 3e30, 0], [3e30, -3e30, 1]], np.float32))
    assert wk.pdist(x, "dot") == 0


@pytest.mark.parametrize("metric", METRICS)
def test_nan_and_inf(metric):
    x = A[:9].toarray()
    x[1, 150], x[2, 151] = np.nan, np.inf
    np.testing.assert_allclose(wk.pdist(sparse.csr_array(x), metric), wk.pdist(x, metric), 1e-5, 1e-6)
    with pytest.raises(ValueError, match="row 1 of vectors holds NaN or inf"):
        wk.knn(A, sparse.csr_array(x), 1, metric)
    with pytest.raises(ValueError, match="row 0 of queries holds NaN or inf"):
        wk.radius_search(sparse.csr_array(x[2:]), B, 1, metric)


@pytest.mark.parametrize("dim", [2**24, 2**40])
def test_memory_follows_the_non_zeros(open_device, monkeypatch, dim):
    monkeypatch.setenv("WGPUKERNELS_MEMORY", str(16 << 20))
    open_device()
    a, b = (
        sparse.csr_array((x.data, x.indices.astype(int) * (dim // 200), x.indptr), (x.shape[0], dim))
        for x in (A, B)
    )
    expected = wk.knn(A, B, 3, "cosine")
    tracemalloc.start()
    found = wk.knn(a, b, 3, "cosine")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 << 20
    assert_same_hits(found, expected)


@pytest.mark.parametrize("metric", ["cityblock", "cosine"])
def test_the_longest_rows(metric):
    x, rng = np.zeros((5, 2**18), np.float32), np.random.default_rng(0)
    x[0, ::2], x[1, 1::2], x[3, 5:9] = 0.1, rng.random(2**17), 1
    x[2], x[4, ::2] = x[0] * np.float32(1.01), rng.random(2**17)
    x[1, 1] = 1e20  # which makes that row's pairs merge
    found, expected = wk.cdist(sparse.csr_array(x), sparse.csr_array(x), metric), exact(x, x, metric)
    np.testing.assert_allclose(found, expected, rtol=2**18 * 2.0**-25, atol=1e-5 * (metric == "cosine"))
    x[0, 1] = 1
    with pytest.raises(ValueError, match="row 0 of X has 131,073 non-zeros, and the limit is 131,072"):
        wk.pdist(sparse.csr_array(x))


@pytest.mark.parametrize(("count", "step"), [(8192, 842), (131_072, 128)])
def test_evenly_spaced_columns(count, step):
    x = sparse.csr_array((np.ones(count, np.float32), np.arange(count) * step, [0, count]), (1, 2**24))
    assert wk.cdist(x, x, "dot") == -count


def test_empty_operands():
    nothing, zeros = sparse.csr_array((0, 200)), sparse.csr_array((3, 200))
    assert wk.cdist(A, nothing).shape == (150, 0) and wk.knn(nothing, B, 2).ids.shape == (0, 2)
    assert (wk.knn(A, nothing, 2).ids == -1).all() and not wk.radius_search(A, nothing, 1)[0].any()
    assert not wk.pdist(zeros).any() and not wk.pdist(zeros, "jaccard").any()
    assert not wk.radius_search(A, B, -1)[0].any()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: wk.pdist(A, "chebyshev"),
            ValueError,
            "need one of the metrics cosine, euclidean, .*jaccard",
        ),
        (lambda: wk.knn(A, B, 1, wk.Metric("a")), ValueError, "sparse rows need one of the metrics"),
        (lambda: wk.pdist(A, "minkowski", p=3), ValueError, "sparse rows need one of the metrics"),
        (lambda: wk.pdist(A, w=np.ones(200)), TypeError, "no argument 'w' for sparse rows"),
        (lambda: wk.cdist(A, B[:, :9]), ValueError, "same number of columns"),
        (lambda: wk.pdist(A * 1j), TypeError, "must hold real numbers"),
        (lambda: wk.pdist(A.astype(float) * 1e300), ValueError, "past float32"),
        (lambda: wk.pdist(sparse.coo_array(np.ones(3))), ValueError, "must be 2-D"),
        (lambda: wk.FlatIndex(200).add(A), TypeError, r"x.toarray\(\)"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_progress(capsys):
    wk.radius_search(A, B, 2, progress=True)
    wk.pdist(B, progress=True)
    assert capsys.readouterr().err.count("100%") >= 2


def test_scipy_is_not_imported():
    code = "import sys, wgpukernels as wk; wk.cdist([[1]], [[2]]); print('scipy' in sys.modules)"
    assert run_python("-c", code).stdout.strip() == "False"
