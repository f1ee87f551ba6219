"""Loading opens no GPU, so servers may fork afterwards, and a mapped file cannot end the process."""

import json
import os
import pickle
import re
import socket
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from unittest.mock import MagicMock

import faiss
import numpy as np
import pytest

import wgpukernels as wk
from tests.support import KINDS, ROOT, assert_same_index, faiss_index, filled, gaussian, run_python
from wgpukernels.runtime import device as device_module
from wgpukernels.runtime.device import current_device

X = gaussian(300, 32)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere fork is missing or unsafe")
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows refuses to cut a mapped file short")

LOAD_THEN_FORK = """
import io, multiprocessing, pickle, sys
from pathlib import Path
import numpy as np
import wgpukernels as wk

indexes = [
    pickle.loads(path.read_bytes()) if path.suffix else wk.load_index(path, mmap="mapped" in path.name)
    for path in Path(sys.argv[1]).iterdir()
]
for index in indexes:
    assert 3 in index and len(index) == len(index.ids) and index.nbytes and repr(index) and index.filter([3])
    index.remove([0])
    index.save(io.BytesIO())

def serve(_):
    for index in indexes:
        assert index.search(index.get(7), 1).ids == 7
        assert index.search(index.get(7) + 1, 1).ids != index.add(index.get(7) + 1)
    return len(indexes)

with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
    print(*pool.map(serve, range(2), 1))
"""


@linux_only
def test_children_search_what_their_parent_loaded(tmp_path):
    filled("flat", gaussian(20_000, 64)).save(tmp_path / "large enough to start threads")
    filled("flat", X, storage="int8", refine="float16").save(tmp_path / "mapped")
    (tmp_path / "graph.pickle").write_bytes(pickle.dumps(filled("hnsw", X)))
    flat = faiss.IndexFlatL2(32)
    flat.add(X)
    for name, index in (("faiss flat", flat), ("faiss graph", faiss_index(X))):
        faiss.write_index(index, str(tmp_path / name))
    result = run_python("-c", LOAD_THEN_FORK, tmp_path)
    assert (result.returncode, result.stdout.split()) == (0, ["5", "5"]), result.stderr


FORKED_POOL = """
import multiprocessing, operator
import numpy as np
import wgpukernels as wk

index = wk.FlatIndex(64)
index.add(np.ones((20_000, 64), np.float32))
with multiprocessing.get_context("fork").Pool(1) as pool:
    try:
        pool.map_async(operator.methodcaller("search", np.ones(64), 1), [index]).get(60)
    except wk.DeviceError as error:
        print(error)
"""


@linux_only
def test_an_index_sent_to_a_late_fork_is_an_error_in_the_caller():
    assert 'get_context("spawn")' in run_python("-c", FORKED_POOL).stdout


@linux_only
def test_the_documented_gunicorn_server(tmp_path):
    page = (ROOT / "docs/serving.md").read_text(encoding="utf-8").partition("## Forking servers")[2]
    (tmp_path / "app.py").write_text(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1])
    (tmp_path / "gunicorn.conf.py").write_text(re.findall(r"```py\n(.*?)```", page, re.DOTALL)[1])
    filled("hnsw", X, "cosine").save(tmp_path / "index.npz")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address, descriptor = listener.getsockname(), listener.fileno()
        command = [
            sys.executable,
            "-m",
            "gunicorn",
            "--pythonpath",
            ROOT,
            "--bind",
            f"fd://{descriptor}",
            "app:app",
        ]
        environment = os.environ | {"HOME": str(tmp_path)}  # where gunicorn keeps its control socket
        server = subprocess.Popen(
            command, cwd=tmp_path, env=environment, pass_fds=[descriptor], stderr=subprocess.PIPE
        )
    try:
        for row in range(8):
            with closing(HTTPConnection(*address, timeout=200)) as client:
                client.request("POST", "/", json.dumps(X[row].tolist()))
                assert json.load(client.getresponse())[0] == row
    finally:
        server.terminate()
        print(log := server.communicate(timeout=200)[1].decode())
    assert server.returncode == 0 and log.count("Booting worker") == 2 and "ERROR" not in log


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_index_goes_to_the_device_of_its_load(tiny, monkeypatch, kind):
    index = pickle.loads(pickle.dumps(filled(kind, X)))
    monkeypatch.undo()
    assert device_module.opened_device() is not tiny
    assert index.search(X[7], 1).ids == 7 and index._contents.rows.storage.device is tiny


@pytest.mark.parametrize("kind", KINDS)
def test_the_hosts_copy_goes_at_the_upload_if_it_is_turned_off(monkeypatch, kind):
    original = filled(kind, X)
    monkeypatch.setenv("WGPUKERNELS_HOST_COPY", "0")
    used = current_device().buffers.used_bytes
    index = pickle.loads(pickle.dumps(original))
    assert current_device().buffers.used_bytes <= used
    assert index.search(X[7], 1).ids == 7 and not index._contents.rows.host
    assert_same_index(index, original)


@pytest.fixture(params=[{}, {"storage": "int4", "refine": "float16"}], ids=["float32", "refined"])
def mapped(request, tmp_path):
    filled("flat", X, **request.param).save(path := tmp_path / "index.npz")
    return wk.load_index(path, mmap=True), path


@posix_only
def test_a_mapped_file_that_was_emptied_is_an_error(mapped):
    index, path = mapped
    with open(path, "wb") as file, pytest.raises(ValueError, match=r"index\.npz mapped"):
        index.save(file)
    for call in (lambda: index.get(7), lambda: index.search(X[7], 1), lambda: pickle.dumps(index)):
        with pytest.raises(ValueError, match=r"index\.npz mapped"):
            call()


def test_a_mapped_file_is_not_written_into(mapped):
    (index, path), before = mapped, mapped[1].read_bytes()
    index.remove([0])
    with open(path, "r+b") as file, pytest.raises(ValueError, match="pass the path to `save`"):
        index.save(file)
    os.utime(path, (0, 0))
    assert path.read_bytes() == before and index.search(X[7], 1).ids == 7


def test_another_programs_write_into_a_mapped_file_is_an_error(mapped):
    index, path = mapped
    with open(path, "r+b") as file:
        file.write(bytes(path.stat().st_size))
    with pytest.raises(ValueError, match=r"index\.npz mapped"):
        index.get(7)


def test_our_file_opens_beside_a_stand_in_for_faiss(monkeypatch, tmp_path):
    filled("flat", X).save(tmp_path / "index")
    monkeypatch.setitem(sys.modules, "faiss", MagicMock())
    assert len(wk.load_index(tmp_path / "index")) == len(X)


def test_an_unknown_format_is_told_the_known_ones(tmp_path):
    """It starts as USearch's files do: with the shape of the rows, and the rows."""
    (tmp_path / "index").write_bytes(np.array([300, 128], np.uint32).tobytes() + X.tobytes() + b"usearch")
    with pytest.raises(ValueError, match=r"formats are wgpukernels' own \.npz, Faiss's and hnswlib's"):
        wk.load_index(tmp_path / "index")
