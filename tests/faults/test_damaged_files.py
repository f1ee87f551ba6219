"""A damaged index file gives an error that names it, or else a usable index."""

import json
import re
import sys
import zipfile

import numpy as np
import pytest

import wgpukernels as wk
from tests.faults.damage import npy, npy_header, zipped
from tests.support import ROOT, assert_same_index, run_python

FLAT = ROOT / "tests/fixtures/flat-v1.npz"
HNSW = ROOT / "tests/fixtures/hnsw-float16-shifted-twins-v2.npz"
both_kinds = pytest.mark.parametrize("source", [FLAT, HNSW], ids=["flat", "hnsw"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "damaged.npz"


def arrays_of(source):
    with np.load(source) as file:
        return dict(file)


def members_of(source):
    return {name: npy(array) for name, array in arrays_of(source).items()}


def assert_refused(path, content, message=""):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"cannot load {re.escape(str(path))}: .*{message}"):
        wk.load_index(path)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on data")
@pytest.mark.parametrize("kind", ["flat", "hnsw", "hnswlib", "faiss"])
@pytest.mark.slow
def test_seeded_damage_under_a_memory_cap(kind, tmp_path):
    done = run_python("-m", "tests.faults.damage", kind, "300", "0", tmp_path)
    assert done.returncode == 0, done.stderr[-3000:]
    outcomes = json.loads(done.stdout)
    assert outcomes["refused"] > 150 and outcomes["opened"] > 20


@both_kinds
def test_a_cut_or_zeroed_file_is_refused(source, path):
    whole = source.read_bytes()
    zeroed = [whole[:at] + bytes(512) + whole[at + 512 :] for at in range(0, len(whole) - 100, 512)]
    for content in (b"", b"some text", whole[:-1], whole[: len(whole) // 2], *zeroed):
        assert_refused(path, content)


@both_kinds
def test_a_changed_byte_is_refused_or_changes_nothing(source, path):
    whole, expected = source.read_bytes(), wk.load_index(source)
    for at in [*range(200), *range(200, len(whole) - 300, 17), *range(len(whole) - 300, len(whole))]:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x5B]) + whole[at + 1 :])
        try:
            index = wk.load_index(path)
        except ValueError as error:
            assert str(path) in str(error)
        else:
            assert_same_index(index, expected)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        pytest.param("vectors", npy_header("<f2", (2**40, 5)), "not the size", id="huge shape"),
        pytest.param("vectors", npy_header("<f2", (0, 2**70)), "damaged", id="huge empty shape"),
        pytest.param("settings", npy_header("<U0", (2,) * 32), "not the size", id="empty items"),
        pytest.param("ids", npy_header((), (40,)), "no valid .npy header", id="no dtype"),
        pytest.param("settings", npy("[" * 100_000), "no readable settings", id="nested settings"),
        pytest.param("settings", npy_header("<U1", ()) + b"\xff" * 4, "code point", id="no text"),
        pytest.param("shift", npy(np.full(5, np.nan)), "finite real", id="NaN shift"),
        pytest.param("shift", npy(np.full(5, 1j)), "finite real", id="complex shift"),
    ],
)
def test_members_with_valid_checksums_are_checked(name, content, message, path):
    assert_refused(path, zipped(members_of(HNSW) | {name: content}), message)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"seed": True}, "setting 'seed'"), ({"metric": "dot"}, "only a Euclidean index")],
)
def test_odd_settings_are_refused(changes, message, path):
    settings = json.loads(str(arrays_of(HNSW)["settings"])) | changes
    assert_refused(path, zipped(members_of(HNSW) | {"settings": npy(json.dumps(settings))}), message)


def test_levels_whose_sum_wraps_round_are_refused(path):
    arrays = arrays_of(HNSW)
    levels, settings = np.zeros(40, np.int64), json.loads(str(arrays["settings"])) | {"entry": 0}
    levels[:3] = 2**63 - 1, 2**63 - 1, 2 + len(arrays["upper_links"])
    changes = {"levels": npy(levels), "settings": npy(json.dumps(settings))}
    assert_refused(path, zipped(members_of(HNSW) | changes), "too few link lists")


@pytest.mark.parametrize(
    ("compression", "message"),
    [(zipfile.ZIP_DEFLATED, "would expand"), (zipfile.ZIP_BZIP2, "other than deflate")],
)
def test_a_zip_bomb_is_refused(compression, message, path):
    bomb = {"vectors": npy(np.zeros((1 << 19, 5), np.float32))}
    assert_refused(path, zipped(members_of(FLAT) | bomb, compression), message)


@both_kinds
def test_a_file_that_numpy_has_compressed_opens(source, path):
    np.savez_compressed(path, **arrays_of(source))
    assert_same_index(wk.load_index(path), wk.load_index(source))
