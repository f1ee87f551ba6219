"""The `tune` command."""

import sys
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryFile

from tqdm import tqdm

from ..index.files.writing import write_whole
from ..runtime.device import Device, current_device
from ..runtime.tuning.files import encoded, read_entries, tuning_path
from ..runtime.tuning.table import Tuning
from .tuner import CANDIDATES, Tuner

# Measuring the gain takes a little more.
_SEARCH_SECONDS = 65


def tune() -> int:
    """Measure this GPU for about a minute, and store the tuning that suits it."""
    device = current_device()
    path, before = tuning_path(device.info), device.tuning
    _check_writable(path)
    print(f"Tuning {device.info.name} ({device.info.backend}). Keep it free of other work.", flush=True)
    tuner = Tuner(device, device.default_tuning)
    with tqdm(desc="candidates", total=CANDIDATES, file=sys.stderr) as bar:
        tuner.run(_SEARCH_SECONDS, bar.update)
    for reason in tuner.rejected:
        print(f"rejected {reason}")
    _print_gains(tuner, before)
    defaults = asdict(device.default_tuning)
    changed = [f"{name}={value}" for name, value in asdict(tuner.best).items() if value != defaults[name]]
    print(f"\nChanged from the defaults: {', '.join(changed) or 'nothing'}")
    _store(device, path, tuner.best)
    print(f"Stored in {path}")
    return 0


def _check_writable(path: Path) -> None:
    """So that a wrong path fails before the measuring."""
    path.parent.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=path.parent).close()
    if path.exists() and not path.is_file():
        raise OSError(f"WGPUKERNELS_TUNING must name a regular file, and {path} is not one")


def _print_gains(tuner: Tuner, before: Tuning) -> None:
    print(
        f"\n| {'Work':21} | Before, ms |  Tuned, ms |  Gain |\n|{'-' * 23}|-----------:|-----------:|------:|"
    )
    for workload in tuner.workloads:
        old, new = (tuner.time(workload, tuning) for tuning in (before, tuner.best))
        print(
            f"| {workload.name:21} | {old * 1e3:10.2f} | {new * 1e3:10.2f} | {old / new:4.2f}x |", flush=True
        )


def _store(device: Device, path: Path, tuning: Tuning) -> None:
    try:
        entries = read_entries(path) if path.exists() and path.stat().st_size else []
    except ValueError:  # it may be another program's
        entries, kept = [], path.with_name(path.name + ".old")
        while kept.exists():
            kept = kept.with_name(kept.name + ".old")
        print(f"Moved the unreadable file to {path.rename(kept)}")
    write_whole(path, lambda file: file.write(encoded(entries, device.info, tuning)))
