"""Columns, tensors and masked arrays are read as their owners mean them, or refused by name."""

from collections import deque
from types import SimpleNamespace

import dask.array as da
import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from sklearn import neighbors

import wgpukernels as wk
from tests.support import gaussian
from wgpukernels.inputs.arrays import real_array
from wgpukernels.integrations.sklearn import NearestNeighbors
from wgpukernels.runtime.flags import flag

X = gaussian(5, 4)
ROUNDED = X.astype(ml_dtypes.bfloat16)
LISTS = [
    pa.list_(pa.float32()),
    pa.large_list(pa.float32()),
    pa.list_view(pa.float32()),
    pa.list_(pa.float32(), 4),
]


class Tensor:
    """As much of a PyTorch tensor as is needed, with the same refusals to become an array."""

    def __init__(self, values, requires_grad=False, device="cpu", layout="torch.strided"):
        self._values, self.requires_grad, self.layout = np.asarray(values), requires_grad, layout
        self.dtype, self.ndim = f"torch.{self._values.dtype}", self._values.ndim
        self.device = SimpleNamespace(type=device)

    def __array__(self, dtype=None, copy=None):
        if self.requires_grad:
            raise RuntimeError("the tensor requires grad")
        if self._values.dtype.isbuiltin == 2:
            raise TypeError("NumPy lacks this dtype")
        return self._values

    def detach(self):
        return Tensor(self._values)

    def float(self):
        return Tensor(self._values.astype(np.float32), self.requires_grad)

    def is_floating_point(self):
        return "float" in self.dtype

    def element_size(self):
        return self._values.itemsize

    def resolve_conj(self):
        return self

    resolve_neg = resolve_conj


class Unreadable:
    def __array__(self, dtype=None, copy=None):
        raise RuntimeError("it is elsewhere")


def flat_index():
    index = wk.FlatIndex(4)
    index.add(X)
    return index


def arrow_forms(rows, kind):
    """The slices hide a missing row and a null, which must not count."""
    padded = pa.array([None, [None] * 4, *rows, None], kind)
    chunked = pa.chunked_array([padded[2:4], padded[:0], padded[4:-1]])
    series = pd.Series(chunked, dtype=pd.ArrowDtype(kind))
    return [pa.array(rows, kind), padded[2:-1], chunked, series, series.array]


def assert_read_as(value, expected):
    np.testing.assert_array_equal(real_array("x", value), expected, strict=True)


@pytest.mark.parametrize("kind", LISTS, ids=str)
def test_arrow_columns(kind):
    for column in arrow_forms(X.tolist(), kind):
        assert_read_as(column, X)
    column = pa.array(X.tolist(), kind)
    assert_read_as(column[3], X[3])
    assert_read_as(list(column), X)
    assert real_array("x", column[:0]).shape == (0, getattr(kind, "list_size", 0))
    assert real_array("x", pa.chunked_array([], kind)).dtype == np.float32


def test_one_chunk_of_arrow_is_not_copied():
    values = pa.array(X.ravel())
    for column in (
        pa.FixedSizeListArray.from_arrays(values, 4),
        pa.chunked_array([pa.ListArray.from_arrays(range(0, 21, 4), values)]),
    ):
        assert np.shares_memory(real_array("x", column[1:]), X)


def test_arrow_keeps_dtypes_and_nesting():
    for values in (X.astype(np.float16), X.astype(np.float64), X > 0, np.arange(20).reshape(5, 4) + 2**60):
        assert_read_as(pa.array(list(values)), values)
    cube = gaussian(5, 24).reshape(5, 2, 3, 4)
    assert_read_as(pa.array(cube.tolist()), cube.astype(np.float64))
    assert_read_as(pa.FixedShapeTensorArray.from_numpy_ndarray(X)[1:], X[1:])
    storage = pa.FixedSizeListArray.from_arrays(cube.ravel(), 24)
    kind = pa.fixed_shape_tensor(pa.float32(), (2, 3, 4), permutation=(2, 0, 1))
    assert_read_as(pa.ExtensionArray.from_storage(kind, storage), cube.transpose(0, 3, 1, 2))


def test_pandas_columns():
    series = pd.Series(list(X), index=list("vwxyz"))
    for column in (series, series.to_numpy(), series.array, deque(X)):
        assert_read_as(column, X)
    assert_read_as(series[::-2], X[::-2])
    assert_read_as(pd.Series(X.tolist()), X.astype(np.float64))
    assert_read_as(pd.DataFrame({"a": [True, False], "b": [0.5, 2]}), np.array([[1, 0.5], [0, 2]]))


def test_columns_as_read_from_parquet(tmp_path):
    path = tmp_path / "rows.parquet"
    parquet.write_table(pa.table({"id": np.arange(5) * 10, "row": list(X)}), path, row_group_size=2)
    for table in (
        parquet.read_table(path),
        pd.read_parquet(path),
        pd.read_parquet(path, dtype_backend="pyarrow"),
    ):
        assert_read_as(table["row"], X)
        index = wk.FlatIndex(4)
        index.add(table["row"], table["id"])
        assert index.search(table["row"][3], 1, allow=table["id"]).ids == [30]
        np.testing.assert_array_equal(wk.cdist(table["row"], X), wk.cdist(X, X))


@pytest.mark.parametrize(
    ("row", "odd", "message"),
    [
        (3, None, "row 3 of XB is missing"),
        (0, None, "row 0 of XB is missing"),
        (3, [1.0, 2.0], "row 3 of XB has length 2, and row 0 of XB has length 4"),
        (0, [], "row 0 of XB has length 0, and row 1 of XB has length 4"),
        (3, [1.0, 2.0, None, 4.0], r"XB\[3, 2\]"),
    ],
)
def test_an_odd_row_is_named(row, odd, message):
    rows = X.tolist()
    rows[row] = odd
    kinds = LISTS if odd is None or len(odd) == 4 else LISTS[:-1]
    for column in (rows, pd.Series(rows), *(form for kind in kinds for form in arrow_forms(rows, kind))):
        with pytest.raises((ValueError, TypeError), match=message):
            wk.cdist(X, column)


@pytest.mark.parametrize("missing", [np.nan, pd.NA])
def test_pandas_marks_of_a_missing_row(missing):
    with pytest.raises(ValueError, match="row 1 of X is missing"):
        wk.pdist(pd.Series([X[0], missing, missing]))


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_small_floats_are_their_float32_values(dtype):
    small = X.astype(getattr(ml_dtypes, dtype))
    exact = small.astype(np.float32)
    for form in (small, list(small), pd.Series(list(small)), Tensor(small), Tensor(small, True)):
        assert_read_as(form, exact)
        np.testing.assert_array_equal(wk.cdist(form, X), wk.cdist(exact, X))


def test_squareform_keeps_bfloat16():
    assert wk.squareform(ROUNDED[0, :3]).dtype == ROUNDED.dtype


def test_tensors_that_require_grad():
    for values in (X, X.astype(np.float16), X.astype(np.float64)):
        tensor = Tensor(values, requires_grad=True)
        assert_read_as(tensor, values)
        assert_read_as([Tensor(row, requires_grad=True) for row in values], values)
        assert tensor.requires_grad


def test_a_number_may_come_in_any_0_d_form():
    for two in (np.array(2), np.ma.array(2), Tensor(2), wk.topk(wk.to_device([0, 0, 1]), 1)[1][0]):
        assert wk.FlatIndex(two).dim == 2
    for two in (ml_dtypes.bfloat16(2), Tensor(2.0, requires_grad=True), wk.to_device(2)):
        assert wk.filter_by_similarity([1, 2, 3], two).tolist() == [1, 2]
        with pytest.raises(TypeError, match="dim must be an integer"):
            wk.FlatIndex(two)


def test_a_flag_is_anything_with_a_truth_value():
    assert [flag("checks", value) for value in (None, 0, np.True_, "yes")] == [False, False, True, True]
    with pytest.raises(TypeError, match="checks must be True or False, got ndarray"):
        flag("checks", X)


def test_a_masked_value_is_never_summed():
    with pytest.raises(ValueError, match=r"x\[2\] is masked"):
        wk.sum(np.ma.array([1, 2, 1e6], mask=[0, 0, 1]))


def test_a_mask_is_found_in_any_container():
    masked = np.ma.array(X, mask=np.arange(20).reshape(5, 4) == 14)
    for form in (
        masked,
        masked.astype(object),
        list(masked),
        (*X[:3].tolist(), *masked[3:]),
        [list(row) for row in masked],
        pd.Series(list(masked)),
        da.from_array(masked),
    ):
        with pytest.raises(ValueError, match=r"X\[3, 2\] is masked"):
            wk.pdist(form)


@pytest.mark.parametrize(
    ("name", "value", "call"),
    [
        ("XB", X, lambda a: wk.cdist(X, a)),
        ("w", np.ones(4), lambda a: wk.cdist(X, X, w=a)),
        ("V", np.ones(4), lambda a: wk.cdist(X, X, "seuclidean", V=a)),
        ("out", np.zeros((5, 5)), lambda a: wk.cdist(X, X, out=a)),
        ("out", np.zeros((5, 4)), lambda a: wk.normalize(X, out=a)),
        ("out", np.zeros((3, 3)), lambda a: wk.squareform(np.ones(3), out=a)),
        ("X", X[0, :3], wk.squareform),
        ("x", X, wk.to_device),
        ("minimum", np.array(0.0), lambda a: wk.filter_by_similarity(X[0], a)),
        ("k", np.array(2), lambda a: wk.topk(X, a)),
        ("q", X[0], lambda a: flat_index().search(a, 2)),
        ("allow", np.array([1, 3]), lambda a: flat_index().search(X, 2, allow=a)),
        ("ids", np.arange(5), lambda a: wk.FlatIndex(4).add(X, a)),
        ("ids", np.array([1, 3]), lambda a: flat_index().get(a)),
        ("ids", np.array([1, 3]), lambda a: flat_index().remove(a)),
    ],
)
def test_only_masked_entries_are_refused(name, value, call):
    with pytest.raises(ValueError, match=rf"^{name}(\[0(, 0)?\])? is masked"):
        call(np.ma.array(value, mask=True))
    expected = np.asarray(call(value.copy()))
    for mask in (np.ma.nomask, False):
        np.testing.assert_array_equal(np.asarray(call(np.ma.array(value.copy(), mask=mask))), expected)


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        (Tensor(X, device="cuda"), TypeError, r"pass X.cpu\(\)"),
        (Tensor(X, layout="torch.sparse_csr"), TypeError, r"pass X.to_dense\(\)"),
        (Unreadable(), TypeError, "X, a Unreadable, cannot be read as an array: it is elsewhere"),
        ([X[0], Unreadable()], TypeError, r"X\[1\], a Unreadable"),
        (pd.Series(["[1, 2]"]), TypeError, r"X must hold real numbers, got str at X\[0\]"),
        (pd.DataFrame({"id": range(5), "row": list(X)}), ValueError, r"X\[0, 0\] is a single value"),
        (pa.array([["a"]]), TypeError, "X must hold real numbers, got str"),
        ([[np.datetime64(1, "s"), 1.5]], TypeError, "X must hold real numbers, got datetime64"),
        (np.zeros((2, 2), "m8[s]"), TypeError, "X must hold real numbers, got dtype timedelta64"),
        (np.zeros((2, 2), "V2"), TypeError, "X must hold real numbers, got dtype"),
        (iter(X), TypeError, "X must hold real numbers"),
        ([X, X.T], ValueError, r"row 1 of X has shape \(4, 5\)"),
    ],
)
def test_what_cannot_be_read_is_named(value, error, message):
    with pytest.raises(error, match=message):
        wk.pdist(value)


class ArrayView(np.ndarray):
    """As a subset of an AnnData holds its dense values."""

    def toarray(self):
        return self.copy()


class PolarsFrame:
    """As much of a polars frame as is needed."""

    def __init__(self, **columns):
        self._table = pd.DataFrame(columns)
        self.columns, self.shape = list(columns), self._table.shape

    def __getitem__(self, name):
        return self._table[name].to_numpy()


@pytest.mark.parametrize(
    "value",
    [
        X.view(ArrayView),
        pd.DataFrame({"embedding": list(X)}, index=range(10, 15)),
        pd.DataFrame({0: pd.Series(X.tolist(), dtype=pd.ArrowDtype(LISTS[0]))}),
        pa.table({"embedding": list(X)}),
        PolarsFrame(embedding=list(X)),
    ],
    ids=["AnnData", "pandas", "pandas on Arrow", "Arrow", "polars"],
)
def test_dense_rows_in_a_wrapper(value):
    assert_read_as(value, X)
    ours, theirs = (
        NearestNeighbors(n_neighbors=2).fit(value),
        neighbors.NearestNeighbors(n_neighbors=2).fit(X),
    )
    np.testing.assert_array_equal(ours.kneighbors(value)[1], theirs.kneighbors(X)[1])


def test_a_frame_of_one_column_names_a_missing_row_and_keeps_a_features_name():
    with pytest.raises(ValueError, match="row 1 of X is missing"):
        NearestNeighbors().fit(pd.DataFrame({"embedding": [X[0], None, X[1]]}))
    heights = pd.DataFrame({"height": X[:, 0]})
    assert_read_as(heights, X[:, :1])
    assert NearestNeighbors().fit(heights).feature_names_in_.tolist() == ["height"]


def test_an_estimator_names_embeddings_among_other_columns():
    with pytest.raises(ValueError, match=r"X\[0, 1\] has length 4"):
        NearestNeighbors().fit(pd.DataFrame({"id": range(5), "embedding": list(X)}))
