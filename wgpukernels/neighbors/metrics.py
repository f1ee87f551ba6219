"""The metrics that an index can be searched by."""

from typing import NamedTuple

from ..metrics.table import Form, metric_name
from ..selection.keys import key_of

# Below this, no sum of products over the longest row overflows float32. Shared with wgsl/lib/notes.wgsl.
MAX_MAGNITUDE = 2.0**53
# If nothing reaches this, squared differences underflow and every Euclidean distance looks like zero.
MIN_PEAK = 2.0**-38


class SearchMetric(NamedTuple):
    """The strings are WGSL expressions: of vec4f `sum`, `a` and `b`; of f32 `sum`; of f32 `distance`."""

    prepare: Form
    accumulate: str
    finish: str
    score: str
    coincident_key: int  # rows no further apart than this distance are the same point, up to rounding


SEARCH_METRICS = {
    "cosine": SearchMetric(
        "unit", "fma(a, b, sum)", "clamp(1.0 - sum, 0.0, 2.0)", "1.0 - distance", key_of(2.0**-22)
    ),
    "euclidean": SearchMetric(
        "plain", "fma(a - b, a - b, sum)", "root(sum)", "1.0 / (1.0 + distance)", key_of(0.0)
    ),
    "dot": SearchMetric("plain", "fma(a, b, sum)", "-sum", "(1.0 - distance) * 0.5", 0),
}


def search_metric_name(metric: object) -> str:
    """Give the table's name for a metric. hnswlib's names, l2 and ip, are accepted too."""
    try:
        name = "dot" if str(metric).lower() == "ip" else metric_name(metric)
    except ValueError:
        name = ""
    if name not in SEARCH_METRICS:
        raise ValueError(f"metric must be one of {', '.join(SEARCH_METRICS)}, got {metric!r}")
    return name
