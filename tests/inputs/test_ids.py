"""A mask is not taken for ids, and ids are not taken for a mask."""

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import gaussian
from wgpukernels.inputs.ids import id_array

MASK = [0, 0, 1, 1, 0, 1]


def index_of(rows):
    index = wk.FlatIndex(4)
    index.add(gaussian(rows, 4))
    return index


def found(index, allow):
    return set(index.search(np.zeros(4), 6, allow=allow).ids.tolist()) - {-1}


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, np.int64])
@pytest.mark.parametrize("mask", [MASK, [1] * 6, [0] * 3])
def test_a_mask_is_refused_as_allow(mask, dtype):
    message = f"allow must be an array of integer ids, got dtype {np.dtype(dtype)}.*flatnonzero"
    with pytest.raises(TypeError, match=message):
        found(index_of(len(mask)), np.array(mask, dtype))


def test_a_mask_may_cover_removed_rows_or_not():
    index = index_of(6)
    index.remove([4])
    for _ in range(2):
        for length in (5, 6):
            with pytest.raises(TypeError, match="as a mask"):
                found(index, np.array(MASK[:length], np.uint8))
        index.compact()


@pytest.mark.parametrize(
    ("rows", "ids"),
    [(2, [0, 1]), (2, [1, 1]), (6, [0, 1]), (6, [0, 1, 1]), (3, [0, 1, 2]), (3, [-1, 0, 1]), (3, [])],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int64])
def test_real_ids_are_taken(rows, ids, dtype):
    assert found(index_of(rows), np.array(ids).astype(dtype)) == set(ids) - {-1}


@pytest.mark.parametrize("missing", ["raise", "ignore"])
def test_a_mask_in_a_list_removes_nothing(missing):
    index = index_of(6)
    with pytest.raises(TypeError, match=r"as a mask.*list each once"):
        index.remove(MASK, missing=missing)
    assert len(index) == 6


def test_other_ids_are_checked_only_against_given_lengths():
    mask = np.array(MASK, np.uint8)
    np.testing.assert_array_equal(index_of(6).get(mask), gaussian(6, 4)[mask])
    with pytest.raises(TypeError, match="ids must be an array of integer ids"):
        id_array("ids", mask, [6])


def test_no_ids_may_have_any_dtype():
    assert index_of(3).get(np.array([], str)).shape == (0, 4)
