"""Seeded damage to index files. `python -m tests.faults.damage KIND CASES SEED FOLDER` tries it."""

import faulthandler
import io
import json
import struct
import sys
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import faiss
import numpy as np

import wgpukernels as wk

ROWS = np.random.default_rng(0).standard_normal((60, 6), np.float32)
ROWS[50:] = ROWS[3]
HEADROOM = 512 << 20
SECONDS_A_CASE = 120
FAISS_TYPES = ["HNSW4", "IDMap2,L2norm,HNSW4,SQ8", "SQfp16", "L2norm,IDMap,Flat", "IVF4,Flat"]

NUMBERS = [0, 1, -1, 2, 59, 60, 255, 65_535, 2**30, 2**31 - 1, 2**31, 2**32 - 1, 2**40, 2**62, 2**63 - 1]
SETTINGS = [
    *NUMBERS,
    2**64,
    -(2**70),
    True,
    None,
    1.5,
    [],
    {},
    "",
    "flat",
    "hnsw",
    "dot",
    "float16",
    "\ud800",
]
FLOATS = [np.nan, np.inf, -np.inf, 3e38, 1e-44, 1e15, 0]
DTYPES = ["<f2", ">f4", "<f8", "<c8", ">i8", "<i4", ">u4", "<u8", "|u1", "|b1", "<m8[s]", "<U3"]
DESCRIPTIONS = [
    *DTYPES,
    "<U0",
    "|V0",
    "|V4",
    "|O",
    "<U500000000",
    "(99999,9999)f4",
    "f4,,",
    (),
    [()],
    [("a", "f4")],
    7,
]


def pick(random, choices):
    return choices[random.integers(len(choices))]


def scramble(random, data):
    """Damage bytes as a disk or a transfer might. The formats have most tables near the ends."""
    at = int(pick(random, [random.integers(len(data)), random.integers(130), -random.integers(1, 400)]))
    at %= len(data)
    length = int(2 ** random.uniform(0, 10))
    word = struct.pack("<Q", pick(random, NUMBERS) % 2**64)[: pick(random, [2, 4, 8])]
    aligned = at - at % len(word)
    return pick(
        random,
        [
            data[:at],
            data[:at] + data[at + length :],
            data[:at] + random.bytes(length) + data[at:],
            data[:at] + bytes([data[at] ^ 1 << random.integers(8)]) + data[at + 1 :],
            data[:aligned] + word + data[aligned + len(word) :],
            *(
                (data[:at] + fill + data[at + length :])[: len(data)]
                for fill in (bytes(length), b"\xff" * length, random.bytes(length))
            ),
        ],
    )


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def npy_header(description, shape):
    text = repr({"descr": description, "fortran_order": False, "shape": shape}).encode()
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text


def zipped(members, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(f"{name}.npy", content)
    return file.getvalue()


def other_values(random, array):
    values = array.reshape(-1).view(np.uint8 if array.dtype == bool else array.dtype).copy()
    places = random.integers(len(values), size=int(2 ** random.uniform(0, 9)))
    odd = np.array(FLOATS if array.dtype.kind == "f" else NUMBERS).astype(values.dtype)
    values[places] = pick(random, [pick(random, odd), random.choice(values, len(places))])
    if array.dtype == np.uint32:
        values[places[::2]] ^= np.uint32(pick(random, [0, 1 << 30, 1 << 31]))
    return npy(values.view(array.dtype).reshape(array.shape))


def other_form(random, array):
    forms = [array[:0], array[1:], array[..., :0], array[..., 1:], array.T, array[None], array.flat[0]]
    return npy(pick(random, [*forms, array[::-1], np.asfortranarray(array)]))


def other_dtype(random, array):
    return npy(array.astype(pick(random, DTYPES)))


def other_header(random, array):
    shape = tuple(pick(random, [*array.shape, pick(random, NUMBERS)]) for _ in range(random.integers(4)))
    description = pick(random, [array.dtype.str, pick(random, DESCRIPTIONS)])
    return npy_header(description, shape) + pick(random, [array.tobytes(), b""])


def other_bytes(random, array):
    return scramble(random, npy(array))


def other_setting(random, array):
    settings = json.loads(str(array))
    return npy(json.dumps(settings | {pick(random, list(settings)): pick(random, SETTINGS)}))


def rewrite(random, data):
    """Damage the members of an archive, and give it valid checksums."""
    arrays = dict(np.load(io.BytesIO(data)))
    members = {name: npy(array) for name, array in arrays.items()}
    for _ in range(pick(random, [1, 1, 1, 2])):
        name = pick(random, ["settings", *arrays])
        edits = [other_values, other_values, other_values, other_form, other_dtype]
        edits = [other_setting] * 4 if name == "settings" else edits
        with warnings.catch_warnings(action="ignore"):
            members[name] = pick(random, [*edits, other_header, other_bytes])(random, arrays[name])
    return zipped(members)


def assert_usable(index):
    """Searches give distinct ids that the index holds, in order, before and after it grows."""
    state = index.__getstate__()
    held = state["ids"][state.get("live", slice(None))]
    assert len(index) == len(held)
    queries = index.get(held[:2]) if len(held) else np.ones((2, index.dim))
    for _ in range(2):
        (distances, ids), hits = index.search(queries, 5), min(len(held), 5)
        assert np.isin(ids[:, :hits], held).all() and (ids[:, hits:] == -1).all()
        assert all(len(set(row)) == hits for row in ids[:, :hits])
        assert (distances[:, :-1] <= distances[:, 1:]).all()
        rows = queries if state["shift"].any() else queries[:, ::-1]
        held = np.union1d(held, index.add(rows, [777, 778][: len(rows)], replace=True))


def limit_memory():
    """The cap is on data, not on addresses, of which a GPU's driver reserves far more than it uses."""
    import resource  # not on Windows

    used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (used + HEADROOM,) * 2)


def load(kind, path):
    return wk.HNSWIndex.from_hnswlib(path, "euclidean") if kind == "hnswlib" else wk.load_index(path)


def whole_file(kind, path):
    index = wk.FlatIndex(6) if kind == "flat" else wk.HNSWIndex(6, M=4, ef_construction=20)
    index.add(ROWS)
    index.remove([1, 20])
    (index.save_hnswlib if kind == "hnswlib" else index.save)(path)
    return path.read_bytes()


def faiss_file(description):
    index = faiss.index_factory(6, description)
    index.train(np.tile(ROWS, (3, 1)))
    index.add_with_ids(ROWS, np.arange(60) * 3) if "IDMap" in description else index.add(ROWS)
    return faiss.serialize_index(index).tobytes()


def outcome(kind, path):
    try:
        index = load(kind, path)
    except ValueError as error:
        assert str(path) in str(error) and len(str(error)) < 1000, error
        assert "bad_alloc" not in str(error), "Faiss met the cap"
        return "refused"
    assert_usable(index)
    return "opened"


def main(kind, cases, seed, folder):
    path, outcomes = Path(folder) / "damaged", Counter()
    wholes = [*map(faiss_file, FAISS_TYPES)] if kind == "faiss" else [whole_file(kind, path)]
    for whole in wholes:
        path.write_bytes(whole)
        assert outcome(kind, path) == "opened"
    limit_memory()
    warnings.filterwarnings("error", module="wgpukernels")
    for case in range(int(cases)):
        print(f"case {case}", file=sys.stderr)
        faulthandler.dump_traceback_later(SECONDS_A_CASE, exit=True)
        random = np.random.default_rng([int(seed), case])
        damage = rewrite if kind in ("flat", "hnsw") and case % 4 else scramble
        path.write_bytes(damage(random, wholes[case % len(wholes)]))
        outcomes[outcome(kind, path)] += 1
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
