"""Which rows a search may return."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..runtime.buffers import Buffer
from ..runtime.device import Device
from ..runtime.host import Array
from ..runtime.storage import upload_table
from .ids import collected


class Eligible(NamedTuple):
    """A flag for each row, the same as bits on the device, and the number that are set."""

    mask: Array
    bits: Buffer
    total: int

    @classmethod
    def of(cls, device: Device, mask: Array) -> "Eligible":
        packed = np.packbits(np.pad(mask, (0, -len(mask) % 32)), bitorder="little")
        return cls(mask, upload_table(device, packed), int(np.count_nonzero(mask)))


def allowed_mask(ids: Array, allow: ArrayLike) -> Array:
    """Mark the rows whose ids are in `allow`. Unknown ids are ignored."""
    wanted = collected(allow)
    if wanted.size and wanted.dtype.kind not in "iu":
        raise TypeError(f"allow must be an array of integer ids, got dtype {wanted.dtype}")
    if wanted.ndim > 1:
        raise ValueError(f"allow must be 1-D, since it applies to every query, got shape {wanted.shape}")
    return np.isin(ids, wanted.astype(np.int64))
