"""`import wgpukernels` loads nothing until a public name is used, and nobody can tell but by the time."""

import subprocess
import sys

import pytest

from tests.support import ROOT


def run(code, *arguments):
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, cwd=ROOT)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_importing_loads_no_dependency():
    run(
        "import sys, wgpukernels as wk; from wgpukernels.integrations import routing; wk.__version__\n"
        "assert not hasattr(wk, '__wrapped__') and not {'numpy', 'wgpu', 'jinja2'} & set(sys.modules)"
    )


@pytest.mark.parametrize(
    "use",
    [
        "from wgpukernels import *; assert cdist.__module__ == 'wgpukernels'",
        "assert {'cdist', 'FlatIndex', '__version__'} <= set(dir(wk))",
        "assert not hasattr(wk, 'cdsit') and callable(wk.umap)",
        "assert len(set(ThreadPool(8).map(lambda name: getattr(wk, name), ['knn'] * 8))) == 1",
        "import atexit; atexit.register(lambda: wk.cdist([[0]], [[1]]))",
    ],
)
def test_any_first_use_finds_the_names(use):
    run(f"from multiprocessing.pool import ThreadPool; import wgpukernels as wk; {use}")


@pytest.mark.parametrize("name", ["247f943/flat-v1", "247f943/hnsw-v1"])
def test_a_released_pickle_opens_as_the_first_use(name):
    code = "import pickle, sys; index = pickle.load(open(sys.argv[1], 'rb')); print(len(index), index.dim)"
    assert run(code, f"tests/fixtures/{name}.pickle").split() == ["39", "5"]
