"""The file in which `tune` keeps its results: a JSON list with an entry for each device."""

import hashlib
import json
import os
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import platformdirs

from ...version import __version__
from ..backend.adapters import DeviceInfo
from ..backend.library import runtime
from .table import SelectionShape, Tuning

_VARIABLE = "WGPUKERNELS_TUNING"
_FORMAT = "wgpukernels tuning"
_LARGEST_BYTES = 1 << 20

Entry = dict[str, Any]


def _identity(info: DeviceInfo) -> dict[str, str]:
    identity = {"adapter": info.name, "backend": info.backend, "driver": info.driver, "version": __version__}
    # An entry that names no runtime is wgpu's, so that files from before there was a choice still apply.
    return identity if runtime.NAME == "wgpu" else identity | {"runtime": runtime.NAME}


def tuning_path(info: DeviceInfo) -> Path:
    """Give the path of this device's tuning file.

    By default each adapter, driver, runtime and library version has its own, so none finds a stale tuning.
    """
    if named := os.environ.get(_VARIABLE):
        return Path(named).expanduser()
    digest = hashlib.sha256(json.dumps(_identity(info)).encode()).hexdigest()[:16]
    return platformdirs.user_config_path("wgpukernels", appauthor=False) / f"tuning-{digest}.json"


def read_entries(path: Path) -> list[Entry]:
    """Read the devices' entries from a tuning file. Any other kind of file is a `ValueError`."""
    if path.exists() and not path.is_file():  # reading a pipe could wait for ever
        raise OSError(f"{path} is not a regular file")
    with path.open("rb") as file:
        try:
            contents = json.loads(file.read(_LARGEST_BYTES))
        except (ValueError, RecursionError):
            raise ValueError("it is damaged, or is not a tuning file") from None
    match contents:
        case {"format": str(name), "tunings": list(entries)} if name == _FORMAT:
            if all(isinstance(entry, dict) for entry in entries):
                return entries
    raise ValueError("it is not a tuning file")


def _tuning_in(entries: list[Entry], info: DeviceInfo) -> Tuning:
    fields = next((entry.get("tuning") for entry in entries if entry.get("for") == _identity(info)), None)
    if fields is None:
        raise ValueError("it is for another adapter, driver or version of wgpukernels, or another runtime")
    defaults = asdict(Tuning())
    if not isinstance(fields, dict) or not fields.keys() <= defaults.keys():
        raise ValueError("it is damaged: its fields are not a tuning's")
    fields = {
        name: tuple(each) if isinstance(each, list) else each for name, each in (defaults | fields).items()
    }
    fields["selection_shapes"] = tuple(SelectionShape(*each) for each in fields["selection_shapes"])
    return Tuning(**fields)


def stored_tuning(info: DeviceInfo) -> Tuning | None:
    path = tuning_path(info)
    try:
        return _tuning_in(read_entries(path), info)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, TypeError) as error:
        warnings.warn(
            f"ignoring the tuning file {path}: {error}. `python -m wgpukernels tune` writes a new one",
            stacklevel=2,
        )
        return None


def encoded(entries: list[Entry], info: DeviceInfo, tuning: Tuning) -> bytes:
    """Give the bytes of a tuning file that has `tuning` for this device, and keeps the others' entries."""
    others = [entry for entry in entries if entry.get("for") != _identity(info)]
    tunings = [*others, {"for": _identity(info), "tuning": asdict(tuning)}]
    return json.dumps({"format": _FORMAT, "tunings": tunings}, indent=1).encode() + b"\n"
