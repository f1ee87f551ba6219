"""Rows from `np.packbits`, against SciPy on the same rows as bools."""

import numpy as np
import pytest
from scipy import sparse

import wgpukernels as wk
from tests.support import COUNTING, KINDS, assert_distances, assert_nearest, exact, fingerprints

METRICS = (*COUNTING, "dice")


def packed(bits):
    return np.packbits(bits, axis=-1)


@pytest.mark.parametrize("metric", METRICS)
def test_every_boolean_metric(metric):
    a, b = fingerprints(70, 203), fingerprints(1500, 203, 1)
    left, right = packed(a), packed(b)
    got = wk.cdist(left, right, metric, packed=203)
    np.testing.assert_allclose(got, wk.cdist(a.astype(np.float32), b.astype(np.float32), metric), rtol=1e-6)
    assert_distances(got, a, b, metric)
    assert_distances(wk.pdist(left, metric, packed=203), a, a, metric)
    for count in (2, 70):
        assert_nearest(wk.knn(left[:count], right, 5, metric, packed=203), a[:count], b, metric)


@pytest.mark.parametrize("bits", [1, 8, 31, 32, 33, 64, 128, 1024, 2049])
@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_any_width_is_exact_with_ties_in_order(bits, metric):
    a, b = fingerprints(70, bits), fingerprints(2500, bits, 1)
    expected = exact(a, b, metric).astype(np.float32)
    order = np.argsort(expected, axis=1, kind="stable")[:, :7]
    for count in (1, 70):
        found = wk.knn(packed(a[:count]), packed(b), 7, metric, packed=bits)
        np.testing.assert_array_equal(found.ids, order[:count])
        np.testing.assert_array_equal(found.distances, np.take_along_axis(expected, order, 1)[:count])


@pytest.mark.parametrize("count", [3, 70])
@pytest.mark.parametrize("metric", ["hamming", "tanimoto"])
def test_a_radius_includes_its_boundary(profile, count, metric):
    a, b = fingerprints(count, 256), fingerprints(3000, 256, 1)
    expected = exact(a, b, metric.replace("tanimoto", "jaccard")).astype(np.float32)
    radius = np.sort(expected[0])[20]
    offsets, distances, ids = wk.radius_search(packed(a), packed(b), radius, metric, packed=True)
    np.testing.assert_array_equal(np.diff(offsets), (expected <= radius).sum(axis=1))
    np.testing.assert_array_equal(distances, expected[np.repeat(np.arange(count), np.diff(offsets)), ids])


@pytest.mark.parametrize(
    "form", [np.asfortranarray, np.ndarray.tolist, wk.to_device, lambda x: np.repeat(x, 2, axis=1)[:, ::2]]
)
def test_other_forms_of_the_same_bytes(form):
    a = fingerprints(20, 64)
    got = wk.cdist(form(packed(a)), packed(a), "hamming", packed=True)
    assert isinstance(got, wk.DeviceArray) == (form is wk.to_device)
    assert_distances(got, a, a, "hamming")


def test_bools_meet_resident_floats():
    a = fingerprints(20, 75)
    assert_distances(wk.cdist(a, wk.to_device(a), "jaccard"), a, a, "jaccard")
    assert_nearest(wk.knn(wk.to_device(a), a, 3, "jaccard"), a, a, "jaccard")


@pytest.mark.parametrize("metric", ["hamming", "jaccard", "dice"])
def test_weights_count_bits(metric):
    a, w = fingerprints(20, 43), np.linspace(0.5, 2, 43)
    assert_distances(wk.cdist(packed(a), packed(a), metric, packed=43, w=w), a, a, metric, w=w)


@pytest.mark.parametrize(
    ("rows", "options", "kind", "text"),
    [
        (np.zeros((2, 16), np.uint8), {"packed": 200}, ValueError, "16 bytes, and packed=200 needs 25"),
        (np.zeros((2, 16), np.uint8), {"packed": 0}, ValueError, "packed must be at least 1"),
        (np.zeros((2, 16), np.uint8), {"packed": "yes"}, TypeError, "packed must be an integer"),
        (np.zeros((2, 16), np.uint8), {"metric": "cosine"}, ValueError, "hamming, dice, jaccard.*'cosine'"),
        (np.zeros((2, 20_000), np.uint8), {}, ValueError, "160,000 bits, and the limit is 131,072"),
        (np.zeros((2, 16), bool), {}, TypeError, "X holds bools"),
        ([[1, 2], [3, -4]], {}, ValueError, r"X\[1, 1\] is -4.*np.int8"),
        (np.uint64([[1, 2], [300, 4]]), {}, ValueError, r"X\[1, 0\] is 300.*np.uint8"),
    ],
)
def test_refusals(rows, options, kind, text):
    with pytest.raises(kind, match=text):
        wk.pdist(rows, **{"metric": "hamming", "packed": True} | options)


def test_unequal_widths_are_both_named():
    for call in (wk.cdist, lambda a, b, **options: wk.knn(a, b, 1, **options)):
        with pytest.raises(ValueError, match=r"16.*17|17.*16"):
            call(np.zeros((2, 16), np.uint8), np.zeros((2, 17), np.uint8), metric="hamming", packed=True)


def searched(kind, metric, bits, queries, rows):
    index = KINDS[kind](bits, metric)
    index.add(rows)
    return index.search(queries, 3)


def test_low_bit_first_is_refused_where_the_padding_shows_it():
    bits = np.zeros((2, 167), bool)
    bits[:, 3] = bits[1, 160] = True
    good, bad = packed(bits), np.packbits(bits, axis=1, bitorder="little")
    for call in (
        lambda: wk.cdist(good, bad, "tanimoto", packed=167),
        lambda: wk.pdist((bad - 128).view(np.int8), "hamming", packed=167),
        lambda: wk.knn(wk.to_device(bad), good, 1, "jaccard", packed=167),
        lambda: wk.radius_search(good, bad.tolist(), 1, "dice", packed=167),
        lambda: wk.hnsw_build(bad, "tanimoto", packed=167),
        lambda: searched("flat", "tanimoto", 167, good, bad),
        lambda: searched("flat", "tanimoto", 167, bad, good),
    ):
        with pytest.raises(ValueError, match=r"row 1 of \w+ has padding that is not zero.*bit order"):
            call()
    cured = np.packbits(np.unpackbits(bad, -1, count=167, bitorder="little"), -1)
    assert wk.pdist(cured, "tanimoto", packed=167) == 0.5


@pytest.mark.parametrize("kind", KINDS)
def test_a_repeated_search_still_checks_the_padding(kind):
    index = KINDS[kind](12, "hamming")
    index.add(fingerprints(20, 12))
    for _ in range(3):
        index.search(np.uint8([1, 16]), 1)
    with pytest.raises(ValueError, match="row 0 of q has padding"):
        index.search(np.uint8([1, 8]), 1)


@pytest.mark.parametrize(("metric", "bits"), [("hamming", 64), ("jaccard", 203)])
def test_int8_bytes_are_less_128(metric, bits):
    a = fingerprints(20, bits)
    signed = (packed(a).astype(int) - 128).astype(np.int8)
    for other in (signed, packed(a)):
        assert_distances(wk.cdist(signed, other, metric, packed=bits), a, a, metric)
        assert_nearest(searched("flat", metric, bits, other, signed), a, a, metric)


@pytest.mark.parametrize("form", [np.asarray, wk.to_device, sparse.csr_array])
def test_tanimoto_takes_only_bits(profile, form):
    bits = fingerprints(300, 75).astype(np.float32)
    bits[0, 0] = -0.0
    assert_distances(wk.cdist(form(bits[:3]), form(bits), "tanimoto"), bits[:3], bits, "jaccard")
    counts = bits.copy()
    counts[299, 74] = 9
    x = form(counts)
    for call in (
        lambda: wk.cdist(bits[:3], x, "tanimoto"),
        lambda: wk.pdist(x, "Tanimoto"),
        lambda: wk.knn(x, bits, 1, "tanimoto"),
        lambda: wk.radius_search(bits[0], x, 0.5, "tanimoto"),
    ):
        with pytest.raises(ValueError, match=r"\[299, 74\] is 9.0, and must be 0 or 1, since tanimoto"):
            call()
    assert_distances(wk.pdist(x[:9], "tanimoto"), bits[:9], bits[:9], "jaccard")
    assert_distances(wk.cdist(x[297:], x, "jaccard"), counts[297:], counts, "jaccard")


@pytest.mark.parametrize("value", [9, -1, 0.5, np.nan, 1 + 1e-12])
def test_weighted_tanimoto_takes_only_bits(value):
    with pytest.raises(ValueError, match=r"XB\[0, 0\] is .* must be 0 or 1"):
        wk.cdist([[1, 1, 0]], [[value, 1, 0]], "tanimoto", w=[1, 2, 3])
