"""Encoding a submission's commands as compute passes that each end in a tick."""

from collections.abc import Sequence
from typing import Protocol

from ..backend.library import webgpu
from ..backend.native import Encoder
from ..memory.buffers import Span
from .commands import Command, Dispatch
from .ledger import Ledger


class Stamper(Protocol):
    def timestamps_for(self, command: Dispatch) -> tuple[webgpu.GPUQuerySet, int]:
        """Give where the first of a pass's two timestamps goes."""


def encode_passes(
    encoder: Encoder,
    commands: Sequence[Command],
    ledger: Ledger,
    ticks_before: int,
    staging: Span | None,
    stamper: Stamper | None,
) -> int:
    """Encode the commands, ending each compute pass with a tick, and give the number of the last tick.

    `staging` is the buffer that will get the submission's receipt, if it has one.
    """
    ticks, in_pass = ticks_before, False

    def end_pass() -> None:
        nonlocal ticks
        ticks += 1
        ledger.tick(encoder, ticks)
        encoder.end_pass()

    for command in commands:
        # WebGPU stamps only the ends of a pass, so a profile gives each dispatch its own.
        if in_pass and (stamper or not isinstance(command, Dispatch)):
            end_pass()
            in_pass = False
        if not in_pass and isinstance(command, Dispatch):
            encoder.begin_pass(stamper.timestamps_for(command) if stamper else None)
            in_pass = True
        command.encode(encoder)
    if in_pass:
        end_pass()
    # With no pass at the end, add an empty one for its tick. A receipt shows that its own download ran, but
    # only a tick can show that for any other write.
    elif not staging or (
        ticks == ticks_before and any(staging.buffer not in each.written for each in commands)
    ):
        encoder.begin_pass(None)
        end_pass()
    return ticks
