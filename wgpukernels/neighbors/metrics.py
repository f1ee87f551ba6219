"""The metrics that an index can be searched by."""

from typing import NamedTuple

from ..distance.metrics import Form, Invariance, metric_name

# Below this, no sum of products over the longest row overflows float32. Shared with wgsl/lib/notes.wgsl.
MAX_MAGNITUDE = 2.0**53
# If nothing reaches this, squared differences underflow and every Euclidean distance looks like zero.
MIN_PEAK = 2.0**-38


class SearchMetric(NamedTuple):
    """The last three are WGSL expressions: of vec4f `sum`, `a` and `b`; of f32 `sum`; of f32 `distance`."""

    prepare: Form
    invariance: Invariance
    accumulate: str
    finish: str
    score: str


SEARCH_METRICS = {
    "cosine": SearchMetric(
        "unit", "row scale", "fma(a, b, sum)", "clamp(1.0 - sum, 0.0, 2.0)", "1.0 - distance"
    ),
    "euclidean": SearchMetric(
        "plain", "none", "fma(a - b, a - b, sum)", "root(sum)", "1.0 / (1.0 + distance)"
    ),
    "dot": SearchMetric("plain", "none", "fma(a, b, sum)", "-sum", "(1.0 - distance) * 0.5"),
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
