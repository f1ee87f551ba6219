"""`maxsim`, against float64 NumPy."""

import numpy as np
import pandas as pd
import pytest

import wgpukernels as wk
from tests.support import gaussian

LENGTHS = np.append(np.random.default_rng(0).integers(0, 30, 60), [700, 0])


def expected_scores(query, tokens, lengths):
    products = np.asarray(query, float) @ np.asarray(tokens, float).T
    documents = np.split(products, np.cumsum(lengths)[:-1], axis=1)
    return np.array([each.max(axis=1, initial=-np.inf).sum() for each in documents])


@pytest.mark.parametrize(("rows", "dim"), [(32, 20), (5, 7), (70, 20)])
def test_one_query(profile, rows, dim):
    query, tokens = gaussian(rows, dim), gaussian(LENGTHS.sum() + 1, dim, 1)
    found = wk.maxsim(query, wk.to_device(tokens)[1:], LENGTHS)
    assert isinstance(found, wk.DeviceArray) and found.shape == LENGTHS.shape
    np.testing.assert_allclose(found, expected_scores(query, tokens[1:], LENGTHS), 1e-5, 1e-4)


@pytest.mark.parametrize(
    "fields", [{"unpacked_rows": 0}, {"light_threads": (8, 16), "nests_stages": True, "unrolled": True}]
)
def test_other_tunings(tune, fields):
    tune(**fields)
    query, tokens = gaussian(9, 20), gaussian(LENGTHS.sum(), 20, 1)
    np.testing.assert_allclose(
        wk.maxsim(query, tokens, LENGTHS), expected_scores(query, tokens, LENGTHS), 1e-5, 1e-4
    )


def test_queries_of_any_lengths_against_more_documents_than_fit(tiny):
    queries = [gaussian(rows, 20, rows) for rows in (3, 200, 1, 64, 17)]
    lengths = np.tile(LENGTHS[:60], 3)
    tokens = gaussian(lengths.sum(), 20)
    expected = [expected_scores(query, tokens, lengths) for query in queries]
    np.testing.assert_allclose(wk.maxsim(queries, tokens, lengths), expected, 1e-5, 1e-4)


def test_every_form_of_several_queries():
    queries, tokens = gaussian(6, 20).reshape(2, 3, 20), gaussian(LENGTHS.sum(), 20, 1)
    expected = [wk.maxsim(query, tokens, LENGTHS) for query in queries]
    listed = list(queries)
    for form in (
        queries,
        queries.tolist(),
        queries.astype(float),
        wk.to_device(queries),
        pd.Series(listed),
        tuple(map(wk.to_device, listed)),
    ):
        np.testing.assert_array_equal(wk.maxsim(form, tokens, LENGTHS.tolist()), expected)
    np.testing.assert_array_equal(
        wk.maxsim(queries[0].tolist(), tokens, wk.to_device(LENGTHS, "int64")), expected[0]
    )


def test_nothing_to_score():
    tokens = gaussian(5, 20)
    assert wk.maxsim([], tokens, [2, 3]).shape == (0, 2)
    assert wk.maxsim(tokens, tokens[:0], []).shape == (0,)
    assert wk.maxsim(tokens, tokens[:0], [0]).tolist() == [-np.inf]
    assert wk.maxsim([tokens[:0]], tokens, [2, 3]).tolist() == [[0, 0]]


def test_nan_stays_in_its_document_and_large_products_are_rescued():
    tokens = np.float32([[1, 0], [np.nan, 0], [2e19, -2e19], [0, 2]])
    np.testing.assert_array_equal(
        wk.maxsim(np.float32([[2e19, 2e19]]), tokens, [2, 1, 1]), np.float32([np.nan, 0, 4e19])
    )


@pytest.mark.parametrize(
    ("queries", "lengths", "message"),
    [
        (np.ones((2, 3)), [2, 2], "lengths must add up to the 5 rows of tokens, got 4"),
        (np.ones((2, 3)), [6, -1], r"lengths\[1\] is -1"),
        (np.ones((2, 4)), [5], "same number of columns"),
        ([np.ones((2, 3)), np.ones((2, 4))], [5], r"queries\[1\] must have 3 columns"),
        (np.ones(3), [5], "queries must be 2-D"),
        (np.ones((40_000, 3)), [5], "a query has 40,000 rows, and the limit is 32,768"),
    ],
)
def test_mistakes_are_named(queries, lengths, message):
    with pytest.raises(ValueError, match=message):
        wk.maxsim(queries, np.ones((5, 3)), lengths)
