"""Places on a sphere, as haversine takes them."""

import numpy as np

from ..runtime.host import Array

_POLE = float(np.float32(np.pi / 2))  # float32 rounds it up


def check_places(name: str, places: Array) -> None:
    if places.shape[-1] != 2:
        raise ValueError(
            f"haversine needs 2 columns, latitude and longitude, but {name} has shape {places.shape}"
        )
    latitudes = np.atleast_2d(places)[:, 0]
    if (outside := np.flatnonzero(np.abs(latitudes, dtype=np.float64, casting="same_kind") > _POLE)).size:
        raise ValueError(
            f"row {outside[0]} of {name} has the latitude {latitudes[outside[0]]}, which is outside ±π/2; "
            "haversine takes (latitude, longitude) in radians, so convert degrees with np.radians"
        )


def unit_vectors(places: Array) -> Array:
    latitudes, longitudes = places.T
    with np.errstate(invalid="ignore"):
        radii = np.cos(latitudes)
        return np.column_stack([radii * np.cos(longitudes), radii * np.sin(longitudes), np.sin(latitudes)])
