"""The `selftest` command: every kernel against float64 NumPy, on this machine's GPU."""

import numpy as np

from .. import DeviceError
from .checks import arrays, density, distances, fits, maps, pairs, searches
from .checks.oracles import Check
from .info import info


def all_checks() -> list[Check]:
    return [
        check
        for topic in (distances, searches, pairs, arrays, fits, density, maps)
        for check in topic.checks()
    ]


def selftest() -> int:
    """Check every kernel against NumPy, and print a table for a bug report."""
    info()
    print(f"\n| {'Check':31} | Error   | Limit   | Result |\n|{'-' * 33}|---------|---------|--------|")
    failures = []
    for name, measure, limit in all_checks():
        try:
            error, detail = measure(), ""
        except (DeviceError, ValueError, IndexError) as fault:
            error, detail = np.nan, f": {fault}"
        passed = error <= limit
        print(f"| {name:31} | {error:7.1e} | {limit:7.1e} | {'ok' if passed else 'FAILED':6} |", flush=True)
        if not passed:
            failures.append(name + detail)
    print("\n" + ("\n".join(f"FAILED {each}" for each in failures) or "All checks passed."))
    return 1 if failures else 0
