"""A storage type is one row of the codec table and one WGSL part. These tests add two by that recipe."""

import math
import pickle
from functools import partial

import jinja2
import numpy as np
import pytest

import wgpukernels as wk
from tests.support import QUICK, assert_nearest, assert_same_index, gaussian, nearest, recall
from wgpukernels.index.codecs import CODECS, Codec
from wgpukernels.inputs.chunk import Encoding
from wgpukernels.inputs.row_checks import ValueRange
from wgpukernels.runtime import shaders

# Signed integers of `bits` bits, in steps of a power of two for each row.
PART = """
const CODE = {bits}u;
const TOP = f32(1u << (CODE - 1u)) - 1.0;

fn scale_for(peak: u32) -> f32 {{
    return times_pow2(1.0, max(exponent(from_bits(peak)), -100) - i32(CODE - 2u));
}}

fn encode(bits: u32, scale: f32) -> u32 {{
    return bitcast<u32>(i32(clamp(round(times_pow2(from_bits(bits), -exponent(scale))), -TOP, TOP)));
}}

fn decode(word: u32, place: u32, scale: f32) -> u32 {{
    return bitcast<u32>(f32(extractBits(bitcast<i32>(word), place * CODE, CODE)) * scale);
}}
"""


def encode(bits, rows):
    peaks = np.maximum(np.abs(rows).max(axis=1, keepdims=True, initial=0), 2.0**-100)
    powers, top = np.frexp(peaks)[1] + 1 - bits, 2 ** (bits - 1) - 1
    return np.hstack([np.clip(np.round(np.ldexp(rows, -powers)), -top, top), powers]).astype(np.int8)


def decode(encoded, dim):
    return np.ldexp(encoded[:, :dim].astype(np.float32), encoded[:, dim:])


@pytest.fixture(params=[8, 4])
def codec(request, monkeypatch):
    bits = request.param
    encoding, values = (
        Encoding(f"trial{bits}.wgsl", bits, scaled=True),
        ValueRange(2.0**-100, math.inf, math.inf),
    )
    row = Codec(f"trial{bits}", encoding, partial(encode, bits), decode, values, 2.0 ** (2 - bits), 2.0**4)
    part = jinja2.DictLoader({f"lib/encodings/{encoding.part}": PART.format(bits=bits)})
    monkeypatch.setattr(shaders._TEMPLATES, "loader", jinja2.ChoiceLoader([shaders._TEMPLATES.loader, part]))
    monkeypatch.setitem(CODECS, row.name, row)
    return row


def uneven(rows, dim):
    return gaussian(rows, dim) * np.exp2(np.arange(rows, dtype=np.float32) % 3)[:, None]


@pytest.mark.parametrize("host_copy", ["1", "0"])
def test_a_flat_index(codec, host_copy, monkeypatch, tmp_path):
    monkeypatch.setenv("WGPUKERNELS_HOST_COPY", host_copy)
    x, queries = uneven(3000, 37), gaussian(40, 37, 1)
    index, stored = wk.FlatIndex(37, "cosine", storage=codec.name), codec.rounded(x)
    ids = np.concatenate([index.add(x[:2000]), index.add(wk.to_device(x[2000:]))])
    assert index.storage == codec.name and index.nbytes < x.nbytes * 0.75
    np.testing.assert_array_equal(index.get(ids), stored)
    index.remove(ids[:5])
    for _ in range(2):
        for count in (1, len(queries)):
            assert_nearest(index.search(queries[:count], 5), queries[:count], stored[5:], "cosine", ids[5:])
        index.compact()
    index.save(tmp_path / "index")
    assert_same_index(wk.load_index(tmp_path / "index"), index)


def test_a_graph(codec):
    x, queries = uneven(400, 37), gaussian(30, 37, 1)
    index, stored = wk.hnsw_build(x, "cosine", storage=codec.name, **QUICK), codec.rounded(x)
    copy = pickle.loads(pickle.dumps(index))
    assert_same_index(copy, index)
    found = copy.search(queries, 5)
    assert recall(found.ids, nearest(queries, stored, 5, "cosine")) >= 0.95
    np.testing.assert_array_equal(index.search(queries, 5), found)
    expected = np.take_along_axis(wk.cdist(queries, stored, "cosine"), found.ids, 1)
    np.testing.assert_allclose(found.distances, expected, atol=1e-5)


def test_giving_up_a_shift_cannot_merge_the_other_columns(codec):
    x = gaussian(200, 8).astype(np.float64)
    x[:, 0] = 1024
    index = wk.FlatIndex(8, storage=codec.name)
    stored = index.get(index.add(x))
    with pytest.raises(ValueError, match="cannot keep both apart"):
        index.add(np.full(8, 0.01))
    np.testing.assert_array_equal(index.get(range(200)), stored)


@pytest.mark.parametrize("name", CODECS)
def test_the_largest_value_taken_stays_finite(name):
    with np.errstate(over="ignore"):
        largest = np.nextafter(np.float32(CODECS[name].values.overflow), np.float32(0))
    index = wk.FlatIndex(2, storage=name)
    assert np.isfinite(index.get(index.add(np.float32([largest, -largest])))).all()


@pytest.mark.parametrize("name", CODECS)
@pytest.mark.parametrize("dim", [1, 6, 37])
def test_the_host_and_the_device_round_alike(name, dim, monkeypatch):
    monkeypatch.setenv("WGPUKERNELS_HOST_COPY", "0")
    codec, x = CODECS[name], gaussian(2000, dim) * np.logspace(-6, 3, 2000, dtype=np.float32)[:, None]
    index = wk.FlatIndex(dim, storage=name)
    np.testing.assert_array_equal(index.get(index.add(x)), codec.rounded(x))
    np.testing.assert_array_equal(codec.encode(codec.rounded(x)), codec.encode(np.asfortranarray(x)))
