"""Lloyd's algorithm a step at a time, for a caller that reports on each step or moves the centres."""

import copy
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ..inputs.chunk import Chunk
from ..runtime.device import current_device
from ..runtime.submit.launcher import Batch
from .dataset import span_of
from .dense_data import DenseData, check_dense_size
from .lloyd import Lloyd
from .means import Report


class Step(NamedTuple):
    """What a step found before it moved the centres. Weights do not count here."""

    inertia: float
    sizes: NDArray[Any]


class Steps(Lloyd):
    """Holds float32 rows and their centres on the device. `weights` are at most 1."""

    def __init__(self, x: NDArray[Any], weights: NDArray[Any] | None, start: NDArray[Any]) -> None:
        batch, k = Batch(current_device()), len(start)
        check_dense_size(batch.device, x, k, cosine=False)
        data = DenseData(batch, x, weights, k, cosine=False)
        data.keep()
        data.fit_scale(start)
        super().__init__(data, k)
        unweighted = copy.copy(data)
        unweighted.weights = None
        self._unweighted = None if weights is None else Lloyd(unweighted, k)
        self._centres = data.centres_of(start)

    @property
    def centres(self) -> NDArray[Any]:
        return self._data.values_of(self._centres)

    @centres.setter
    def centres(self, values: NDArray[Any]) -> None:
        self._batch.copy(span_of(self._data.centres_of(values)), span_of(self._centres))

    def step(self) -> Step:
        self.run(self._centres, 1, -1, lambda _: None)
        return self._last

    def _step(self, centres: Chunk) -> Report:
        report = super()._step(centres)
        counted = self._unweighted.measure(centres) if self._unweighted else report
        self._last = Step(float(counted.squares.sum()) / self._data.scale**2, counted.weights)
        return report
