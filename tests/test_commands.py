"""`python -m wgpukernels`, the installed package and the examples in the docs."""

import os
import re
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

import pytest

import wgpukernels as wk
from tests.support import KERNELS, ROOT, doc_examples, run_python
from wgpukernels.__main__ import main
from wgpukernels.diagnostics.checks import distances
from wgpukernels.runtime.shaders.pipelines import PipelineCache


def run(command, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["wgpukernels", command])
    return main()


def test_info_lists_adapters(monkeypatch, capsys):
    assert run("info", monkeypatch) == 0
    assert f"0: {wk.devices()[0].name}" in capsys.readouterr().out


def test_the_version_is_the_installed_one():
    assert re.fullmatch(r"\d+\.\d+\.\d+", wk.__version__)
    assert all(each.version == wk.__version__ for each in distributions(name="wgpukernels"))


def test_demo(monkeypatch, capsys):
    assert run("demo", monkeypatch) == 0
    assert "recall@10" in capsys.readouterr().out


def test_selftest_runs_every_kernel(defaults, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "scipy.sparse", None)  # it must work without SciPy
    used, get = set(), PipelineCache.get
    monkeypatch.setattr(PipelineCache, "get", lambda *args: used.add(args[1].path) or get(*args))
    assert run("selftest", monkeypatch) == 0
    assert "All checks passed" in capsys.readouterr().out
    # Every submission runs the tick, and a user's kernel has no file.
    assert used ^ {path.removesuffix(".wgsl") for path in KERNELS} == {"runtime/tick", "user/kernel"}


@pytest.mark.slow
def test_selftest_reports_a_wrong_kernel(defaults, monkeypatch, capsys):
    monkeypatch.setattr(distances, "pdist", lambda x: wk.pdist(x) * 1.001)
    assert run("selftest", monkeypatch) == 1
    assert "FAILED pdist euclidean" in capsys.readouterr().out


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(
            f"docs/{name}.md"
            for name in ("input", "precision", "distances", "scoring", "search", "hnsw", "devices", "sklearn")
        ),
        "docs/compression.md",
        "docs/faiss.md",
        "docs/files.md",
        "docs/scipy.md",
        "docs/serving.md",
        "docs/clustering.md",
        "docs/kmeans.md",
        "docs/umap.md",
        "docs/pairs.md",
        "docs/sparse.md",
        "docs/wgsl.md",
    ],
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(doc_examples(page), {})


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_works_outside_the_checkout(source, tmp_path):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        assert run_python("-m", "pip", "wheel", "--no-deps", "-w", tmp_path, ROOT).returncode == 0
        (requirement,) = tmp_path.glob("*.whl")
    assert run_python("-m", "venv", tmp_path / "env").returncode == 0
    python = tmp_path / "env" / Path("Scripts/python" if os.name == "nt" else "bin/python")
    subprocess.run([python, "-m", "pip", "install", "--quiet", requirement], check=True)
    done = subprocess.run(
        [python, "-I", "-m", "wgpukernels", "demo"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "recall@10" in done.stdout
