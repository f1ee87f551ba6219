"""Deciding whether a call that was written for another library runs on the GPU, or in that library."""

from collections.abc import Callable

# `wgpukernels.accel` puts its own rule here.
rule: Callable[[str, float, str | None], bool] | None = None


def runs_on_gpu(name: str, work: float, lacking: str | None = None) -> bool:
    """Tell whether the call `name` goes to the GPU. Without `accel`, it does unless something is lacking.

    `work` is the multiply-adds that the CPU would need, and `lacking` names an argument that we lack.
    """
    return rule(name, work, lacking) if rule else lacking is None
