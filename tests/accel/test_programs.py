"""Whole programs under `python -m wgpukernels.accel`, `install` and `%load_ext`, each in its own process."""

import doctest
import multiprocessing
import os
import re
import subprocess
import sys
from textwrap import dedent

import pytest

from tests.support import ROOT, doc_examples
from wgpukernels import accel

ACCEL = ("-m", "wgpukernels.accel")
SEARCH_PATH = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
SMALL_CDIST = "from scipy.spatial.distance import cdist; print(cdist([[0, 0]], [[3, 4]]))"


@pytest.fixture
def python(tmp_path):
    """Give a function that writes `app/main.py` in an empty folder, and runs Python there."""

    def run(code, *arguments, **environment):
        (tmp_path / "app").mkdir(exist_ok=True)
        for name in ("main", "__main__"):
            (tmp_path / f"app/{name}.py").write_text(dedent(code))
        environment = os.environ | {"PYTHONPATH": SEARCH_PATH} | environment
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.fixture
def places(python):
    """Give a function that runs a script with `-v`, and gives the name and the place of each call."""

    def run(code, *options, **environment):
        status, _, errors = python(code, *ACCEL, "-v", *options, "app/main.py", **environment)
        assert status == 0, errors
        return re.findall(r"^wgpukernels.accel: (.*) ran on the (.PU): \w", errors, re.MULTILINE)

    return run


@pytest.mark.parametrize("program", [["app/main.py"], ["-m", "app.main"], ["app"], ["-m", "app"]])
def test_a_program_starts_as_under_python(python, program):
    code = """
        import atexit, pickle, sys
        class Mine: pass
        print(sys.argv, sys.path, __name__, __file__, __package__, __spec__ and __spec__.name)
        print(sorted(globals()))
        atexit.register(lambda: print(pickle.dumps(Mine())))
    """
    arguments = [*program, "-v", "--", "--always", "-m"]
    assert python(code, *ACCEL, *arguments) == python(code, *arguments)


@pytest.mark.parametrize(
    "code", ["raise SystemExit(3)", "exit('no')", "def f(): 1 / 0\nf()", "raise KeyboardInterrupt", "def"]
)
def test_a_program_ends_as_under_python(python, code):
    found = python(code, *ACCEL, "app/main.py")
    assert found == python(code, "app/main.py") and found[0]


@pytest.mark.parametrize("arguments", [[], ["--fast", "app/main.py"], ["missing.py"]])
def test_a_bad_command_says_why(python, arguments):
    status, _, errors = python("", *ACCEL, *arguments)
    assert status == 2 and errors.startswith("python -m wgpukernels.accel: ")


def test_small_calls_import_nothing_more(python):
    listing = "import sys; print(*sorted(sys.modules))"
    for code in (listing, f"{SMALL_CDIST}; {listing}"):
        (_, found, errors), (_, expected, _) = python(code, *ACCEL, "app"), python(code, "app")
        more = set(found.split()) - set(expected.split())
        assert {name.partition(".")[0] for name in more} - sys.stdlib_module_names == {"wgpukernels"}
        assert not errors and "wgpukernels.runtime.device" not in more


def test_verbose_says_where_a_call_ran(places):
    assert places(SMALL_CDIST) == [("cdist", "CPU")]
    assert places(SMALL_CDIST, "--always") == [("cdist", "GPU")]
    assert places(SMALL_CDIST, "--always", WGPUKERNELS_DEVICE="no such GPU") == [("cdist", "CPU")]


def test_install_reaches_what_was_imported_before_and_can_be_repeated(python):
    code = """
        import faiss, scipy.spatial.distance
        from scipy.spatial.distance import pdist
        from wgpukernels import accel
        accel.install()
        accel.install(always=True, verbose=True)
        pdist([[0], [1]])
        import faiss as again
        assert pdist is scipy.spatial.distance.pdist and not hasattr(pdist.__wrapped__, "__wrapped__")
        assert faiss is again and faiss.__name__ == "wgpukernels.integrations.faiss"
    """
    line = "wgpukernels.accel: pdist ran on the GPU: always is set\n"
    assert python(code, "app/main.py") == (0, "", line)


@pytest.mark.parametrize(
    "first", ["import faiss", "import faiss.contrib.datasets", "import wgpukernels.integrations.faiss"]
)
def test_faiss_is_the_stand_in(places, first):
    code = f"""
        {first}
        import faiss, faiss.contrib.datasets, numpy as np
        index = faiss.IndexFlatL2(2)
        index.add(np.array([[0, 0], [3, 4]], np.float32))
        assert index.search(np.zeros((1, 2), np.float32), 2)[0].tolist() == [[0, 25]]
        assert faiss.contrib.datasets and faiss.IndexIVFFlat
    """
    options, place = (["--always"], "GPU") if first == "import faiss" else ([], "CPU")
    assert [each for name, each in places(code, *options) if name.endswith("search")] == [place]


WORKERS = """
    import multiprocessing, sys
    from scipy.spatial.distance import pdist

    def work(length):
        return pdist([[0], [length]])[0]

    if __name__ == "__main__":
        assert work(1) == 1
        with multiprocessing.get_context("{}").Pool(1) as pool:
            assert pool.map(work, [2]) == [2]
"""


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_workers_use_the_gpu_unless_they_were_forked_from_its_user(places, method):
    in_worker = "CPU" if method == "fork" else "GPU"
    assert places(WORKERS.format(method), "--always") == [("pdist", "GPU"), ("pdist", in_worker)]


@pytest.mark.slow
def test_a_grid_search_in_joblibs_workers_pickles_without_us(places, python):
    code = """
        import pickle
        from sklearn import cluster, datasets, model_selection, neighbors, pipeline
        x, y = datasets.load_iris(return_X_y=True)
        steps = pipeline.make_pipeline(cluster.KMeans(4, random_state=0), neighbors.KNeighborsClassifier())
        grid = {"kneighborsclassifier__n_neighbors": [3, 5]}
        search = model_selection.GridSearchCV(steps, grid, cv=2, n_jobs=2).fit(x, y)
        open("model", "wb").write(pickle.dumps((search, x, y)))
    """
    found = places(code, "--always")
    assert found.count(("KMeans.fit", "GPU")) == 5 and found.count(("kneighbors", "GPU")) == 4
    code = """
        import pickle, sys
        sys.modules["wgpukernels"] = None
        search, x, y = pickle.load(open("model", "rb"))
        assert search.score(x, y) > 0.9
    """
    assert python(code, "app/main.py") == (0, "", "")


def test_the_ipython_extension(python, tmp_path):
    cell = f"%load_ext wgpukernels.accel\n{SMALL_CDIST}; print(cdist.__wrapped__.__name__)"
    assert python("", "-m", "IPython", "-c", cell, IPYTHONDIR=str(tmp_path))[:2] == (0, "[[5.]]\ncdist\n")


def test_the_examples_run(python):
    examples = doctest.DocTestParser().get_examples(accel.install.__doc__)
    code = "import doctest; from wgpukernels import accel; print(doctest.testmod(accel))"
    assert python(code, "app/main.py")[1] == f"TestResults(failed=0, attempted={len(examples)})\n"
    assert python(doc_examples("docs/accel.md"), "app/main.py")[0] == 0
