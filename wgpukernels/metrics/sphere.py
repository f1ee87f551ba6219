"""Places on a sphere, as haversine takes them."""

import numpy as np

from ..runtime.host import Array

_POLE = float(np.float32(np.pi / 2))  # float32 rounds it up
# An angle past these limits is taken to be in degrees. Longitudes from 0 to 2π may stray a little.
_RANGES = (("latitude", _POLE, "±π/2"), ("longitude", 6.3, "±2π"))


def check_places(name: str, places: Array) -> None:
    if places.shape[-1] != 2:
        raise ValueError(
            f"haversine needs 2 columns, latitude and longitude, but {name} has shape {places.shape}"
        )
    for angles, (angle, limit, in_words) in zip(np.atleast_2d(places).T, _RANGES, strict=True):
        if (outside := np.flatnonzero(np.abs(angles, dtype=np.float64, casting="same_kind") > limit)).size:
            raise ValueError(
                f"row {outside[0]} of {name} has the {angle} {angles[outside[0]]}, which is outside "
                f"{in_words}; haversine takes (latitude, longitude) in radians, "
                "so convert degrees with np.radians"
            )


def unit_vectors(places: Array) -> Array:
    latitudes, longitudes = places.T
    with np.errstate(invalid="ignore"):
        radii = np.cos(latitudes)
        return np.column_stack([radii * np.cos(longitudes), radii * np.sin(longitudes), np.sin(latitudes)])
