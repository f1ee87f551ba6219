"""Switches that last for one test. `install` would stay, and spoil the oracles of other tests."""

import math
import sys
from functools import reduce

import pytest

from wgpukernels.accel import patching
from wgpukernels.accel.policy import Policy
from wgpukernels.accel.table import CALLS


class Listening(Policy):
    """A policy that keeps its reports."""

    def __init__(self):
        super().__init__()
        self.reports = []

    def report(self, name, refusal):
        self.reports.append((name, refusal))

    def plain(self, call):
        """Give what a call returns when no switch acts."""
        least, self.least_asking = self.least_asking, math.nan
        try:
            return call()
        finally:
            self.least_asking = least

    def both(self, call, *on_gpu):
        """Give a call's result under the switches and without them, and check what ran on the GPU."""
        expected = self.plain(call)
        self.reports.clear()
        found = call()
        assert {name for name, refusal in self.reports if not refusal} == set(on_gpu), self.reports
        return found, expected


@pytest.fixture
def accel(monkeypatch):
    """Put switches into the modules that are loaded, with `always`, and give their policy."""
    policy = Listening()
    policy.configure(always=True, verbose=False)
    monkeypatch.setattr(patching, "policy", policy)
    for module in CALLS.keys() & sys.modules.keys():
        for call in CALLS[module]:
            *path, name = call.target.split(".")
            owner = reduce(getattr, path, sys.modules[module])
            monkeypatch.setattr(owner, name, patching._switch(call, getattr(owner, name)))
    return policy
