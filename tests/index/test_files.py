import errno
import json
import os
import pickle
import re
import sys
from contextlib import suppress

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import assert_same_index, gaussian, hnswlib_index

QUERIES = gaussian(20, 9, 1)


def flat(metric="cosine", storage="float32", offset=0):
    index = wk.FlatIndex(9, metric, storage=storage)
    index.add(gaussian(2500, 9).astype(np.float64) + offset, np.arange(2500) * 2**33)
    index.remove([0, 2499 * 2**33])
    return index


def graph(metric="cosine"):
    peer = hnswlib_index(gaussian(600, 9), metric, np.arange(600) * 2**33, M=6)
    peer.mark_deleted(0)
    index = wk.HNSWIndex.from_hnswlib(peer)
    index.ef = 23
    return index


def built(metric="cosine", storage="float32", offset=0):
    x = np.tile(gaussian(150, 9), (2, 1)).astype(np.float64) + offset
    index = wk.hnsw_build(x, metric, ids=np.arange(300) * 2**33, M=4, ef_construction=20, storage=storage)
    index.remove([0, 299 * 2**33])
    return index


INDEXES = {
    "flat": flat,
    "flat float16": lambda: flat("dot", "float16"),
    "flat shifted": lambda: flat("euclidean", "float16", 1e9),
    "flat empty": lambda: wk.FlatIndex(9, "dot"),
    "hnsw": graph,
    "hnsw dot": lambda: graph("dot"),
    "hnsw built": built,
    "hnsw built, float16, shifted": lambda: built("euclidean", "float16", 1e9),
    "hnsw empty": lambda: wk.HNSWIndex(9, M=5, ef_construction=33, ef=7),
}


@pytest.mark.parametrize("name", INDEXES)
def test_a_copy_is_the_same_index(profile, name, tmp_path):
    index = INDEXES[name]()
    index.save(tmp_path / "index")
    assert os.listdir(tmp_path) == ["index"]
    queries = QUERIES.astype(np.float64) + 1e9 * ("shifted" in name)
    for copy in (wk.load_index(str(tmp_path / "index")), pickle.loads(pickle.dumps(index))):
        assert repr(copy) == repr(index)
        for got, expected in zip(copy.search(queries, 9), index.search(queries, 9), strict=True):
            np.testing.assert_array_equal(got, expected)
        assert_same_index(copy, index)
        if len(index):
            np.testing.assert_array_equal(copy.get(2**33), index.get(2**33))
            assert copy.add(queries[0]).tolist() == [{2498: 2499, 599: 599, 298: 299}[len(index)] * 2**33 + 1]


@pytest.mark.parametrize(
    ("make", "settings", "arrays", "message"),
    [
        (flat, {"format_version": 99}, {}, "version 99.*upgrade"),
        (flat, {"kind": "tree"}, {}, "unknown kind 'tree'"),
        (flat, {"dim": "9"}, {}, "setting 'dim'"),
        (flat, {}, {"settings": np.zeros(3)}, "cannot load"),
        (flat, {}, {"ids": np.zeros(2498, np.int64)}, "more than once"),
        (flat, {}, {"ids": np.arange(3)}, "array 'ids'"),
        (flat, {}, {"shift": np.array([None] * 9)}, "pickle"),
        (graph, {"entry": 600}, {}, "entry node"),
        (graph, {}, {"base_links": np.full((600, 12), 600, np.uint32)}, "links to node 600"),
        (built, {}, {"base_links": np.full((300, 8), 2**30, np.uint32)}, "links to node"),
        (built, {}, {"base_links": np.full((300, 8), 2**31 + 300, np.uint32)}, "links to node 300"),
        (built, {}, {"base_links": np.empty((300, 0), np.uint32)}, "links a node"),
        (built, {"storage": "float16"}, {}, "array 'vectors'"),
        (built, {"seed": -1}, {}, "seed must be"),
    ],
)
def test_contents_are_checked(make, settings, arrays, message, tmp_path):
    path = tmp_path / "index.npz"
    make().save(path)
    with np.load(path, allow_pickle=False) as file:
        saved = dict(file)
    saved["settings"] = json.dumps(json.loads(str(saved["settings"])) | settings)
    np.savez(path, **saved | arrays)
    with pytest.raises(ValueError, match=message):
        wk.load_index(path)


def test_missing_files_and_folders(tmp_path):
    path = tmp_path / "absent" / "index.npz"
    for call in (flat().save, wk.load_index):
        with pytest.raises(FileNotFoundError, match=re.escape(repr(str(path)))):
            call(path)
    with pytest.raises(ValueError, match="must name a file"):
        flat().save(f"{path.parent}/")


def test_a_failed_save_keeps_the_older_file(tmp_path, monkeypatch):
    path = tmp_path / "index.npz"
    flat().save(path)
    before = path.read_bytes()

    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space left.*index\.npz"):
        graph().save(path)
    assert path.read_bytes() == before and os.listdir(tmp_path) == ["index.npz"]


def test_saving_again_keeps_a_link_and_the_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    with suppress(OSError):
        link.symlink_to(target)
    if sys.platform == "win32" and not link.is_symlink():
        pytest.skip("Windows makes links only with a privilege, and Wine never")
    mode = target.stat().st_mode
    flat().save(link)
    assert link.is_symlink() and target.stat().st_mode == mode
    assert len(wk.load_index(target)) == 2498
