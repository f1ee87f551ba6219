"""How long work takes on a device, as measured there. It decides where submissions end, and nothing else."""

from ..limits import ceil_div

# macOS can end a command buffer after a few hundred milliseconds, if the display needs the GPU.
SUBMISSION_SECONDS = 0.05
# While searches are being served, other work is cut this fine, so that they wait little behind it.
COURTEOUS_SECONDS = 0.004
# Shorter work is not worth the round trips that timing it takes.
_LEAST_TIMED_SECONDS = 0.001
# So much work runs between two timings, since heat and batteries slow a device down.
_TRUSTED_SECONDS = 1.0
# One timing moves an estimate by at most this factor: it may have included the driver's compiler.
_LARGEST_CHANGE = 8


class Pace:
    """The speed of one kernel, or of copies. A unit is a workgroup, or a word."""

    __slots__ = ("_is_settled", "_least_units", "_trusted_seconds", "term_seconds")

    def __init__(self, first_terms: int, least_units: int) -> None:
        """`first_terms` fill a submission until one is timed. With under `least_units`, cores would idle."""
        self.term_seconds = SUBMISSION_SECONDS / first_terms
        self._least_units = least_units
        self._is_settled = False
        self._trusted_seconds = 0.0

    def units_within(self, left: int, unit_terms: int, seconds: float) -> int:
        """Give the size of the next of some even parts, each of which takes at most `seconds`."""
        most = max(int(seconds / (self.term_seconds * unit_terms)), self._least_units)
        return ceil_div(left, ceil_div(left, most))

    def wants_timing(self, seconds: float, *, is_first_part: bool) -> bool:
        """Count work that is about to run. Later parts are less typical, as many kernels end in padding."""
        self._trusted_seconds -= seconds
        due = self._trusted_seconds < 0 and (is_first_part or not self._is_settled)
        return due and seconds > _LEAST_TIMED_SECONDS

    def learn(self, terms: int, seconds: float) -> None:
        ratio = seconds / (terms * self.term_seconds)
        self.term_seconds *= min(max(ratio, 1 / _LARGEST_CHANGE), _LARGEST_CHANGE)
        self._is_settled = 0.5 < ratio < 2
        self._trusted_seconds = _TRUSTED_SECONDS if self._is_settled else 0
