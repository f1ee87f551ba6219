"""`python -m wgpukernels.accel`: install, and then run a script or a module as `python` itself would."""

import builtins
import getopt
import os
import pkgutil
import runpy
import sys
from functools import partial
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType
from typing import Any

from . import install

_COMMAND = "python -m wgpukernels.accel"
_USAGE = f"""usage: {_COMMAND} [--always] [-v] (script.py | -m module) [argument ...]

Run a program with its large SciPy, scikit-learn, umap-learn, hdbscan and Faiss calls on the GPU.

  --always       use the GPU even for small calls, and even if the adapter is a software one
  -v, --verbose  say where each call ran, and why"""
_USAGE_ERROR = 2


def main() -> int:
    try:
        # getopt stops at the program's name, so the options after it stay the program's.
        pairs, arguments = getopt.getopt(sys.argv[1:], "hmv", ["always", "help", "verbose"])
    except getopt.GetoptError as error:
        return _refuse(f"{error}\n{_USAGE}")
    options = {name for name, _ in pairs}
    if options & {"-h", "--help"}:
        print(_USAGE)
        return 0
    if not arguments:
        return _refuse(f"name a script or a module\n{_USAGE}")
    if "-m" not in options and not os.path.exists(arguments[0]):
        return _refuse(f"can't open file {os.path.abspath(arguments[0])!r}: no such file or directory")
    install("--always" in options, bool(options & {"-v", "--verbose"}))
    sys.argv[:] = arguments
    try:
        _run(arguments[0], is_module="-m" in options)
    except BaseException:
        sys.excepthook = partial(_show_without_launcher, sys.excepthook)
        raise
    return 0


def _refuse(message: str) -> int:
    print(f"{_COMMAND}: {message}", file=sys.stderr)
    return _USAGE_ERROR


def _run(target: str, *, is_module: bool) -> None:
    # runpy's public functions put `__main__` back afterwards, though threads and exit handlers still need it.
    program = sys.modules["__main__"] = ModuleType("__main__")
    vars(program).update(__builtins__=builtins, __annotations__={})
    run_module = runpy._run_module_as_main  # type: ignore[attr-defined]
    if is_module:
        run_module(target)
        return
    path = os.path.abspath(target)
    if pkgutil.get_importer(path):  # a folder or a zip file, with a `__main__.py`
        sys.path[: not sys.flags.safe_path] = [path]
        run_module("__main__", alter_argv=False)
        return
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    loader = SourceFileLoader("__main__", path)
    vars(program).update(__file__=path, __cached__=None, __loader__=loader)
    exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(program))


def _show_without_launcher(
    show: Any, kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    """Show an uncaught error from the program's own first frame on."""
    while trace and trace.tb_frame.f_code is not _run.__code__:
        trace = trace.tb_next
    trace = trace and trace.tb_next
    show(kind, error.with_traceback(trace), trace)


if __name__ == "__main__" and (status := main()):
    sys.exit(status)
