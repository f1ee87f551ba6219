"""Every check of `selftest`, as a test of its own so that two processes can share them."""

import pytest

from wgpukernels.diagnostics.selftest import all_checks


@pytest.mark.parametrize("check", all_checks(), ids=lambda check: check.name)
def test_check(check):
    assert check.measure() <= check.limit
