"""Choosing between the GPU and the original library, and saying why."""

import math
import os
import sys

from . import costs


class Policy:
    """The options of `install`, and what this process has learnt about the GPU's worth so far.

    Starting the GPU takes seconds, and so does compiling for each kind of call. A kind therefore stays on the
    CPU until one call, or all its calls so far, would have saved that much.
    """

    def __init__(self) -> None:
        # For each kind of call, the seconds that the GPU would have saved.
        self._missed: dict[str, float] = {}
        self._compiled: set[str] = set()
        self._first_pid = os.getpid()
        self.configure(always=False, verbose=False)

    def configure(self, always: bool, verbose: bool) -> None:
        self.always, self.verbose = always, verbose
        # A call that saves less than this need not even ask.
        self.least_asking = -math.inf if always or verbose else costs.LEAST_SAVING

    def runs_on_gpu(self, name: str, work: float, lacking: str | None) -> bool:
        """Answer a stand-in module, which measures its work in multiply-adds."""
        saving = work * costs.FAISS_TERM
        if saving < costs.LEAST_FAISS_SAVING and not (self.always or self.verbose):
            return False
        refusal = f"wgpukernels lacks {lacking}" if lacking else None
        refusal = refusal or self.refusal(name, saving, least=costs.LEAST_FAISS_SAVING)
        self.report(name, refusal)
        return not refusal

    def refusal(
        self, name: str, saving: float, *, varies: bool = False, least: float = costs.LEAST_SAVING
    ) -> str | None:
        """Give the reason why a call that would save this many seconds stays on the CPU, if there is one.

        A call whose result `varies` with the place by more than rounding is judged by its own size alone, so
        that it gives the same result whatever ran before it.
        """
        if self.always:
            return self._gpu_refusal()
        if saving < (costs.OPENING + costs.COMPILING if varies else least):
            return "it is too small to gain"
        if not varies and name not in self._compiled:
            self._missed[name] = self._missed.get(name, 0) + saving
            if self._missed[name] < costs.COMPILING + (0 if self._compiled else costs.OPENING):
                return "it is too small to repay starting the GPU"
        self._compiled.add(name)
        return self._gpu_refusal()

    def _gpu_refusal(self) -> str | None:
        if sys.platform == "darwin" and os.getpid() != self._first_pid:
            return "macOS can end a forked process that uses the GPU"
        try:
            from ..runtime.device import current_device

            info = current_device().info
        except Exception as error:
            return described(error)
        return f"{info.name} is a software adapter" if info.kind == "CPU" and not self.always else None

    def report(self, name: str, refusal: str | None) -> None:
        if self.verbose:
            why = refusal or ("always is set" if self.always else "it is large enough to gain")
            # One write, so that the lines of threads and workers do not mix.
            line = f"wgpukernels.accel: {name} ran on the {'CPU' if refusal else 'GPU'}: {why}\n"
            print(line, end="", file=sys.stderr)


def described(error: Exception) -> str:
    """Put an error that kept a call from the GPU in one line."""
    if isinstance(error, costs.Lacking):
        return f"wgpukernels lacks {error}"
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


policy = Policy()
