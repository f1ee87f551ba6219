"""The FastAPI service of docs/serving.md, which must keep every write that it has acknowledged."""

import json
import os
import re
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from itertools import count
from urllib.parse import quote

import numpy as np
import pytest

from tests.support import ROOT

WRITERS, KEYS_EACH = 3, 8
AWKWARD = {"seed": 10**6, "_sample_rate": 44100, "title": "half an emoji \ud83d"}


@contextmanager
def service(folder):
    """Yield the server's process, and a function that sends it a request."""
    page = (ROOT / "docs/serving.md").read_text(encoding="utf-8")
    (folder / "service.py").write_text(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address, descriptor = listener.getsockname(), listener.fileno()
        server = subprocess.Popen(
            [sys.executable, "-m", "uvicorn", "service:app", "--fd", str(descriptor), "--no-access-log"],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
            pass_fds=[descriptor],
        )

    def send(method, path, **body):
        with closing(HTTPConnection(*address, timeout=200)) as client:
            client.request(method, quote(path), json.dumps(body), {"Content-Type": "application/json"})
            response = client.getresponse()
            return json.load(response) if response.status == 200 else response.status

    try:
        yield server, send
    finally:
        server.kill()
        server.wait()


def vector(seed):
    return np.random.default_rng(seed).standard_normal(384).tolist()


def contents(send):
    hits = send("POST", "/search", vector=vector(0), k=100)
    return {hit["key"]: hit["metadata"]["seed"] for hit in hits}


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="the server inherits its socket")
def test_a_killed_service_keeps_what_it_acknowledged(tmp_path):
    # For each key, its acknowledged seed and that of any write under way. None is no item.
    possible, seeds, acknowledged = {}, count(1), threading.Semaphore(0)

    def write(send, writer):
        rng = np.random.default_rng(writer)
        with suppress(OSError, HTTPException):
            while True:
                key = f"café/{writer} {rng.integers(KEYS_EACH)}"
                seed = next(seeds) if rng.random() < 0.8 else None
                possible.setdefault(key, {None}).add(seed)
                if seed:
                    assert send("PUT", f"/items/{key}", vector=vector(seed), metadata={"seed": seed}) is None
                else:
                    assert send("DELETE", f"/items/{key}") is None
                possible[key] = {seed}
                acknowledged.release()

    with service(tmp_path) as (server, send), ThreadPoolExecutor(WRITERS) as pool:
        assert contents(send) == {}
        assert send("PUT", "/items/kept", vector=vector(10**6), metadata=AWKWARD) is None
        for bad in (
            [1.0],
            [],
            [1e39] * 384,
            [1e-40] * 384,
        ):  # each would stop the next start, if it were kept
            assert send("PUT", "/items/kept", vector=bad, metadata={"seed": -1}) == 422
        writers = [pool.submit(write, send, writer) for writer in range(WRITERS)]
        went_on = all(acknowledged.acquire(timeout=100) for _ in range(60))
        server.kill()
    assert went_on and not any(writer.result() for writer in writers)

    with service(tmp_path) as (_, send):
        kept, possible["kept"] = contents(send), {10**6}
        assert kept.keys() <= possible.keys() and all(kept.get(key) in possible[key] for key in possible)
        assert send("POST", "/search", vector=vector(10**6), k=1)[0]["metadata"] == AWKWARD
        for key, seed in kept.items():
            (hit,) = send("POST", "/search", vector=vector(seed), k=1)
            assert hit["key"] == key and hit["distance"] < 1e-6
