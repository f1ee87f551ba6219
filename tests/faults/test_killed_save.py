"""A process that is killed while it saves leaves the earlier file whole, and the next save tidies up."""

import io
import multiprocessing
import os
import signal

import pytest

import wgpukernels as wk
from tests.support import QUICK, gaussian
from wgpukernels.index.files import writing

# On Windows, `os.kill` ends a process at once, and the signal's number is its exit status.
KILL, KILLED = (signal.SIGKILL, -signal.SIGKILL) if os.name == "posix" else (signal.SIGTERM, signal.SIGTERM)


def save_and_die(index, method, path, size):
    """Die once `size` bytes are written."""

    class FatalFile(io.FileIO):
        def write(self, data):
            written = super().write(bytes(data)[: size - self.tell()])
            if self.tell() == size:
                os.kill(os.getpid(), KILL)
            return written

    writing.open = FatalFile
    getattr(index, method)(path)


@pytest.mark.parametrize(
    ("kind", "method", "share"), [("flat", "save", 0.5), ("hnsw", "save", 1), ("hnsw", "save_hnswlib", 0.5)]
)
def test_the_earlier_file_survives(kind, method, share, tmp_path):
    path, x = tmp_path / "index", gaussian(300, 12)
    index = wk.FlatIndex(12) if kind == "flat" else wk.HNSWIndex(12, **QUICK)
    index.add(x[:200])
    save = getattr(index, method)
    save(path)
    earlier = path.read_bytes()
    index.add(x[200:])
    save(tmp_path / "later")
    size = int(share * (tmp_path / "later").stat().st_size)

    child = multiprocessing.get_context("spawn").Process(
        target=save_and_die, args=(index, method, path, size), daemon=True
    )
    child.start()
    child.join(300)
    assert child.exitcode == KILLED
    assert path.read_bytes() == earlier
    assert [each.stat().st_size for each in tmp_path.glob(".*.tmp")] == [size]

    save(path)
    assert sorted(os.listdir(tmp_path)) == ["index", "later"]
    assert len(wk.load_index(path) if method == "save" else wk.HNSWIndex.from_hnswlib(path, "l2")) == 300
