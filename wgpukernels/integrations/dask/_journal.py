"""The client's copy of what it has sent to the shards, from which a lost shard is made again."""

import pickle
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Record:
    """A value in a journal, which keeps it for as long as this object lives."""

    row: int
    size: int


class Journal:
    """Keeps pickled values on the client's disk, since together they may be larger than its memory.

    It is a temporary SQLite database: one file with no name, which shrinks as values go and ends with the
    process. A small one never reaches the disk.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._unused: list[int] = []
        self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._database.executescript(
            "PRAGMA auto_vacuum = FULL; CREATE TABLE records (row INTEGER PRIMARY KEY, value BLOB)"
        )
        weakref.finalize(self, self._database.close).atexit = False

    def write(self, value: object) -> Record:
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        self.shrink()
        with self._lock, _explained():
            row = self._database.execute("INSERT INTO records (value) VALUES (?)", [data]).lastrowid
        assert row
        weakref.finalize(record := Record(row, len(data)), self._unused.append, row)
        return record

    def shrink(self) -> None:
        """Delete the values whose records have gone."""
        with self._lock, _explained():
            while self._unused:
                self._database.execute("DELETE FROM records WHERE row = ?", [self._unused.pop()])

    def read(self, record: Record) -> bytes:
        with self._lock, _explained():
            ((data,),) = self._database.execute("SELECT value FROM records WHERE row = ?", [record.row])
        return bytes(data)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OSError(
            f"{error}: a ShardedIndex keeps the rows that it loads or is given in a temporary file on the "
            "client, to recover from a worker's death (TMPDIR names the folder)"
        ) from error
