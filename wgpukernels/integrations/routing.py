"""Deciding whether a call that was written for another library runs on the GPU, or in that library."""


def runs_on_gpu(name: str, work: float, lacking: str | None = None) -> bool:
    """Tell whether the call `name` goes to the GPU.

    `work` is the multiply-adds that the CPU would need, and `lacking` names an argument that we lack.
    """
    return lacking is None
