"""How long work takes on a device, as measured there. It decides where submissions end, and nothing else."""

from ..limits import ceil_div

# The time that one submission should take. macOS can end a command buffer after a few hundred milliseconds,
# if the display needs the GPU.
SUBMISSION_SECONDS = 0.05
# The same while another thread is serving searches, so that they wait little behind other work.
COURTEOUS_SECONDS = 0.004
# Shorter work is not worth the round trips that timing it takes.
_LEAST_TIMED_SECONDS = 0.001
# A kernel is timed again after this much of its work, since heat and batteries slow a device down.
_TRUSTED_SECONDS = 1.0
# One timing moves an estimate by at most this factor: it may have included the driver's compiler.
_LARGEST_CHANGE = 8


class Pace:
    """A running estimate of how fast one kernel, or copying, goes on a device.

    Work is cut in whole units: workgroups for a kernel, and words for a copy.
    """

    __slots__ = ("_is_settled", "_least_units", "_trusted_seconds", "term_seconds")

    def __init__(self, first_terms: int, least_units: int) -> None:
        """Start from the guess that `first_terms` terms fill a submission.

        `least_units` is how many units it takes to keep the cores busy.
        """
        self.term_seconds = SUBMISSION_SECONDS / first_terms
        self._least_units = least_units
        self._is_settled = False
        self._trusted_seconds = 0.0

    def units_within(self, left: int, unit_terms: int, seconds: float) -> int:
        """Give how many units to run next, so that the `left` ones go in even parts of at most `seconds`."""
        most = max(int(seconds / (self.term_seconds * unit_terms)), self._least_units)
        return ceil_div(left, ceil_div(left, most))

    def wants_timing(self, seconds: float, *, is_first_part: bool) -> bool:
        """Note that `seconds` of work are about to run, and tell whether to time them.

        Once the estimate has settled, only a launch's first part is timed. Later parts are less typical, as
        many kernels end in padding.
        """
        self._trusted_seconds -= seconds
        is_due = seconds > _LEAST_TIMED_SECONDS and self._trusted_seconds < 0
        return is_due and (is_first_part or not self._is_settled)

    def learn(self, terms: int, seconds: float) -> None:
        ratio = seconds / (terms * self.term_seconds)
        self.term_seconds *= min(max(ratio, 1 / _LARGEST_CHANGE), _LARGEST_CHANGE)
        self._is_settled = 0.5 < ratio < 2
        self._trusted_seconds = _TRUSTED_SECONDS if self._is_settled else 0
