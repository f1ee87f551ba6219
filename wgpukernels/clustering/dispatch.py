"""Which kernels take dense rows, and which sparse ones."""

from collections.abc import Callable
from functools import partial

from .dense_assignment import DenseAssigner, DenseTrials
from .dense_data import DenseData
from .means import Means
from .shortlisting import plan_shortlists
from .sparse_assignment import SparseAssigner, SparseTrials
from .sparse_data import SparseData
from .sparse_means import SparseMeans

Data = DenseData | SparseData


def assigners_for(data: Data, k: int) -> list[Callable[[], DenseAssigner | SparseAssigner]]:
    """Give the ways to try, cheapest first."""
    if isinstance(data, SparseData):
        return [partial(SparseAssigner, data, k)]
    plans = plan_shortlists(data.batch.device.limits, data.batch.tuning, k, data.dim)
    return [partial(DenseAssigner, data, plan) for plan in plans]


def means_for(data: Data, k: int) -> Means:
    return SparseMeans(data, k) if isinstance(data, SparseData) else Means(data, k)


def trials_for(data: Data, trials: int) -> DenseTrials | SparseTrials:
    return SparseTrials(data, trials) if isinstance(data, SparseData) else DenseTrials(data)
