"""Measuring the device memory that a call takes."""

from unittest.mock import patch

import wgpukernels as wk
from wgpukernels.runtime.device import current_device


def device_peak(call):
    """Give the most bytes that the call adds to the buffers in use. That includes its result."""
    wk.synchronize()
    pool = current_device().buffers
    take, used = pool.take, [pool.used_bytes]

    def take_and_measure(*arguments, **options):
        buffer = take(*arguments, **options)
        used.append(pool.used_bytes)
        return buffer

    with patch.object(pool, "take", take_and_measure):
        call()
    return max(used) - used[0]
