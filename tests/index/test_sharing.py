"""Saves and loads outlast the moments in which Windows refuses a file. Here every system refuses."""

import builtins
import itertools
import os

import faiss
import pytest

import wgpukernels as wk
from tests.support import faiss_index, gaussian
from wgpukernels.index.files import sharing


@pytest.fixture
def refuse(monkeypatch):
    """Give a function that makes a call fail on a file so many times before each success."""
    monkeypatch.setattr(sharing, "_NAPS", (0,) * 3)

    def patch(module, name, path, times):
        real, turns = getattr(module, name), itertools.cycle([True] * times + [False])

        def refusing(*arguments, **options):
            if str(path) in map(str, arguments) and next(turns):
                raise PermissionError(13, "Permission denied")
            return real(*arguments, **options)

        monkeypatch.setattr(module, name, refusing)

    return patch


@pytest.fixture(scope="module")
def index():
    return wk.load_index(faiss_index(gaussian(50, 8)))


@pytest.mark.parametrize("kind", ["save", "save_hnswlib", "faiss"])
def test_a_save_and_a_load_wait(kind, index, refuse, tmp_path):
    path = tmp_path / "index"
    refuse(os, "replace", path, 3)
    refuse(builtins, "open", path, 3)
    faiss.write_index(index.to_faiss(), str(path)) if kind == "faiss" else getattr(index, kind)(path)
    assert len(wk.load_index(path, "euclidean")) == 50


def test_a_lasting_refusal_is_reported(index, refuse, tmp_path):
    refuse(os, "replace", tmp_path / "index", 4)
    with pytest.raises(PermissionError, match="cannot save the index"):
        index.save(tmp_path / "index")
    assert not os.listdir(tmp_path)
