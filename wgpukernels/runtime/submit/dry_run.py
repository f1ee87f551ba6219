"""Proving that the device really runs a pipeline, before its first use.

Metal allows each pipeline only as many threads a workgroup as its registers leave room for, and skips a
larger dispatch with no error (gfx-rs/wgpu#9176). The tick after it would still count, and stale memory would
pass for the result. So each pipeline first has a dry run, in which it only clears a word (`with_dry_run`).
"""

import numpy as np

from ..device import Device
from ..errors import KernelError, device_errors
from ..memory.buffers import UNIFORM, Buffer, Span
from ..shaders.pipelines import Pipeline
from .commands import Command, Copy, Dispatch


def prove_it_runs(device: Device, pipeline: Pipeline, buffers: list[Buffer], uniform_words: int) -> None:
    """Raise `KernelError` unless one workgroup of the pipeline runs. The buffers keep their contents."""
    pool, queue, epoch = device.buffers, device.queue, device.epoch
    word, staging = Span(buffers[pipeline.readonly], 0, 1), queue.staging(1)
    one, saved = (Span(pool.take(1), 0, 1) for _ in range(2))
    # A kernel does a dry run when its `zero` parameter is 1. Filling every uniform with ones sets that.
    ones, uniform = np.ones(uniform_words, np.uint32), pool.take(uniform_words, UNIFORM)
    bound = buffers + [uniform] * pipeline.uniforms
    with device_errors(f"start {pipeline.path}.wgsl"):
        pool.set_uniform(uniform, ones.tobytes())
        group = pool.bind_group(pipeline.group_layout, bound)
    queue.write(one, ones[:1])
    commands: list[Command] = [
        Copy(device.copy_pace, 1, word, saved),
        Copy(device.copy_pace, 1, one, word),
        Dispatch(pipeline.paces[0], 1, 1, False, pipeline, group, (1, 1), bound, b""),
        Copy(device.copy_pace, 1, word, staging),
        Copy(device.copy_pace, 1, saved, word),
    ]
    if queue.run(commands, epoch, staging)[0]:
        name, cure = (
            ("this Kernel", "give it a smaller @workgroup_size")
            if pipeline.is_given
            else (f"{pipeline.path}.wgsl", "please report this with `python -m wgpukernels selftest`")
        )
        raise KernelError(
            f"the GPU ({device.info.name}) skips {name}, as Metal does when a workgroup's threads "
            f"need more registers than it has; {cure}"
        )
    pipeline.has_run.set()
