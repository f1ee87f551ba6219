"""Putting a switch in front of each call of the table, in its library's own module or class.

No class is replaced, and a fitted model holds only its library's own state. So `isinstance`, `clone` and
pickles are untouched, and any call can go to the original whatever ran before it.
"""

import os
import sys
import threading
from collections.abc import Callable
from functools import cache, partial, wraps
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any

from .imports import Action, Watcher
from .policy import described, policy
from .table import CALLS, Call

_FAISS_STAND_IN = "wgpukernels.integrations.faiss"
_WORKER_STARTERS = ("multiprocessing.spawn", "joblib.externals.loky.backend.spawn")

# The switch that has taken each original function's place.
_switches: dict[Any, Any] = {}
# Two threads that import a package and its submodule at once can deadlock.
_importing = threading.RLock()


@cache
def patch_libraries() -> None:
    """Patch the modules that are loaded, and each of the others when it is imported."""
    actions: dict[str, Action] = {name: partial(_patch, calls) for name, calls in CALLS.items()}
    actions |= {_FAISS_STAND_IN: _replace_faiss, "faiss": _import_faiss_stand_in}
    actions |= dict.fromkeys(_WORKER_STARTERS, _install_in_workers)
    sys.meta_path.insert(0, Watcher(actions))
    for name, action in actions.items():
        if module := sys.modules.get(name):
            action(module)
    if _switches:
        _rebind_imported_names()


def _patch(calls: list[Call], module: ModuleType) -> None:
    for call in calls:
        owner_name, _, name = call.target.rpartition(".")
        owner = getattr(module, owner_name, None) if owner_name else module
        if original := getattr(owner, name, None):
            _switches[original] = _switch(call, original)
            setattr(owner, name, _switches[original])
        else:
            policy.report(call.name, f"this version of {module.__name__} has no {call.target}")


def _rebind_imported_names() -> None:
    """Update the names that `from module import function` bound before `install`."""
    for module in list(sys.modules.values()):
        # `vars` would make a lazily loaded module load.
        names = object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
        for name, value in list(names.items()):
            if type(value) is FunctionType and value in _switches:
                names[name] = _switches[value]


def _switch(call: Call, original: Callable[..., Any]) -> Callable[..., Any]:
    """Give a function that runs the call on the GPU if it should and can, and otherwise runs `original`."""
    estimate = call.estimate

    @wraps(original)
    def switch(*args: Any, **kwargs: Any) -> Any:
        try:
            saving = estimate(*args, **kwargs)
            if saving is not None and saving >= policy.least_asking and not _is_spared(call):
                refusal = policy.refusal(call.name, saving, varies=call.varies)
                if not refusal:
                    module, _, function = call.on_gpu.partition(".")
                    with _importing:
                        on_gpu = getattr(import_module(f"{__package__}.calls.{module}"), function)
                    result = on_gpu(original, *args, **kwargs)
                    policy.report(call.name, None)
                    return result
                policy.report(call.name, refusal)
        except Exception as error:
            # If the arguments are at fault, the original raises its own error below.
            if not _is_spared(call):
                policy.report(call.name, described(error))
        return original(*args, **kwargs)

    return switch


def _is_spared(call: Call) -> bool:
    """Tell whether the code that called the switch is library code that needs the original's float64."""
    # Frame 1 is the switch.
    return str(sys._getframe(2).f_globals.get("__name__")).startswith(call.spared)


def _import_faiss_stand_in(_: ModuleType) -> None:
    # If the stand-in is what imports Faiss, it must get the real one. It takes that place once it is whole.
    if _FAISS_STAND_IN not in sys.modules:
        import_module(_FAISS_STAND_IN)


def _replace_faiss(stand_in: ModuleType) -> None:
    real, sys.modules["faiss"] = sys.modules["faiss"], stand_in
    program = vars(sys.modules["__main__"])  # a notebook may have imported Faiss already
    program.update({name: stand_in for name, value in program.items() if value is real})


def _install_in_workers(spawn: Any) -> None:
    """Add an entry to the data that a new worker unpickles first, before it imports the program."""
    prepare = spawn.get_preparation_data
    spawn.get_preparation_data = wraps(prepare)(
        lambda *args, **kwargs: prepare(*args, **kwargs) | {__package__: _InstalledByUnpickling()}
    )


class _InstalledByUnpickling:
    def __reduce__(self) -> tuple[Any, ...]:
        # The worker does not have the program's `sys.path` yet, and may not find this package without it.
        home = os.path.dirname(sys.modules["wgpukernels"].__path__[0])
        code = "import sys; sys.path.append(home); from wgpukernels import accel; accel.install(*options)"
        return exec, (code, {"home": home, "options": (policy.always, policy.verbose)})
