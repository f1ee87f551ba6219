"""What a save does to the file, link or FIFO that is there already, and to other saves."""

import errno
import os
import stat
import struct
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import gaussian, hnswlib_index
from wgpukernels.index.files import writing
from wgpukernels.index.files.writing import write_whole

posix_only = pytest.mark.skipif(os.name != "posix", reason="owners, modes and FIFOs are POSIX's")


def put(path, content=b"new"):
    write_whole(path, lambda file: file.write(content))


@posix_only
@pytest.mark.parametrize("code", [0, errno.ENOTSUP, errno.EIO], ids=["done", "a network drive", "failed"])
def test_on_macos_the_data_reaches_the_disk_before_the_rename(tmp_path, monkeypatch, code):
    put(path := tmp_path / "file", b"old")
    flushes = []

    def full_sync(descriptor, command):
        flushes.append((command, os.fstat(descriptor).st_size, path.read_bytes()))
        if code:
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr("fcntl.fcntl", full_sync)
    with pytest.raises(OSError, match="cannot save") if code == errno.EIO else nullcontext():
        put(path, b"newer")
    assert flushes == [(51, 5, b"old")]
    assert path.read_bytes() == (b"old" if code == errno.EIO else b"newer")


def permissions(path):
    status = path.stat()
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)


@pytest.fixture
def older(tmp_path):
    """A file of another owner and group, as far as this user may make one."""
    path = tmp_path / "index"
    path.write_bytes(b"older")
    if os.name == "posix":
        os.chown(path, *((-1, max([os.getgid(), *os.getgroups()])) if os.getuid() else (12345, 23456)))
    return path


@posix_only
@pytest.mark.parametrize("mode", [0o640, 0o666, 0o400])
def test_the_owner_group_and_mode_stay(older, mode):
    older.chmod(mode)
    before, while_writing = permissions(older), []
    write_whole(older, lambda _: while_writing.extend(map(permissions, older.parent.glob(".*.tmp"))))
    assert while_writing == [before] and permissions(older) == before and older.read_bytes() == b""


@posix_only
@pytest.mark.parametrize("may_set_group", [True, False])
def test_a_user_who_cannot_give_the_file_away_still_saves(older, may_set_group, monkeypatch):
    older.chmod(0o664)
    group, fchown = older.stat().st_gid, os.fchown

    def unprivileged(descriptor, new_owner, new_group):
        if new_owner != -1 or not may_set_group:
            raise PermissionError(errno.EPERM, "Operation not permitted")
        fchown(descriptor, new_owner, new_group)

    monkeypatch.setattr(os, "fchown", unprivileged)
    put(older)
    _, new_group, mode = permissions(older)
    assert older.read_bytes() == b"new" and (new_group == group or not may_set_group)
    assert mode == (0o664 if new_group == group else 0o644)


@pytest.mark.skipif(sys.platform != "linux", reason="the access list is in Linux's format")
def test_an_access_list_stays(older):
    name, nobody = "system.posix_acl_access", 2**32 - 1
    entries = [(1, 6, nobody), (2, 6, 34567), (4, 0, nobody), (16, 6, nobody), (32, 0, nobody)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    try:
        os.setxattr(older, name, access)
    except OSError:
        pytest.skip("this file system has no access lists")
    put(older)
    assert os.getxattr(older, name) == access


@posix_only
def test_a_new_file_gets_the_usual_mode(tmp_path):
    (tmp_path / "plain").write_bytes(b"")
    put(tmp_path / "index")
    assert permissions(tmp_path / "index") == permissions(tmp_path / "plain")


@posix_only
@pytest.mark.parametrize("method", ["save", "save_hnswlib"])
def test_an_index_passes_through_a_fifo(method, tmp_path):
    x, fifo, link = gaussian(900, 16), tmp_path / "fifo", tmp_path / "link"
    index = wk.load_index(hnswlib_index(x))
    os.mkfifo(fifo)
    link.symlink_to(fifo)
    threading.Thread(target=getattr(index, method), args=(link,), daemon=True).start()
    np.testing.assert_array_equal(wk.load_index(fifo, "l2").get(range(900)), x)
    assert fifo.is_fifo() and link.is_symlink() and len(os.listdir(tmp_path)) == 2


@posix_only
def test_links_that_lead_nowhere_stay_links(tmp_path):
    (tmp_path / "dangling").symlink_to("target")
    put(tmp_path / "dangling")
    assert (tmp_path / "target").read_bytes() == b"new"
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(OSError, match="cannot save the index"):
        put(tmp_path / "loop")
    assert (tmp_path / "dangling").is_symlink() and (tmp_path / "loop").is_symlink()


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(OSError, match="cannot save the index"):
        put(tmp_path)
    assert not os.listdir(tmp_path)


def test_an_interrupted_save_leaves_only_the_older_file(older):
    def interrupted(file):
        file.write(b"half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_whole(older, interrupted)
    assert older.read_bytes() == b"older" and os.listdir(older.parent) == ["index"]


def test_a_save_leaves_one_in_progress_alone(older):
    def slow(file):
        file.write(b"first ")
        put(older)
        assert older.read_bytes() == b"new"
        file.write(b"to start")

    write_whole(older, slow)
    assert older.read_bytes() == b"first to start" and os.listdir(older.parent) == ["index"]


def test_concurrent_saves_all_succeed(older):
    contents = [bytes([number]) * 5000 for number in range(200)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda content: put(older, content), contents))
    assert older.read_bytes() in contents and os.listdir(older.parent) == ["index"]


def test_only_abandoned_files_are_removed(tmp_path, monkeypatch):
    ours = writing._host_prefix()
    with monkeypatch.context() as patch:
        patch.setattr(writing.platform, "node", lambda: "another host")
        theirs = writing._host_prefix()
    kept = [f"{theirs}{0:016x}.tmp", f"{theirs}{0:016x}.lock", ".wgpukernels-notes.tmp", f".{0:016x}.tmp"]
    old = [f"{theirs}{1:016x}.tmp", f"{theirs}{1:016x}.lock"]
    for name in (*kept, *old, f"{ours}{2:016x}.tmp", f"{ours}{3:016x}.lock"):
        (tmp_path / name).touch()
    for name in (*old, *kept[2:]):
        os.utime(tmp_path / name, (0, 0))
    put(tmp_path / "index")
    assert set(os.listdir(tmp_path)) == {"index", *kept}
