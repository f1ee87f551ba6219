"""Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017; MIT licence), from Debian's `dataset-fashion-mnist`."""

import gzip
import os
from pathlib import Path

import numpy as np

DEBIAN_FOLDER = "/usr/share/datasets/fashion-mnist"
FOLDER = Path(os.environ.get("FASHION_MNIST_DIR", DEBIAN_FOLDER))
CLASSES = [
    "T-shirt",
    "Trousers",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
]
_HEADER_BYTES = 16


def images(split: str) -> np.ndarray:
    """Give the "train" or "t10k" images as uint8 rows of 784. FASHION_MNIST_DIR names another folder."""
    data = gzip.decompress((FOLDER / f"{split}-images-idx3-ubyte.gz").read_bytes())
    return np.frombuffer(data, np.uint8, offset=_HEADER_BYTES).reshape(-1, 784)


def labels(split: str) -> np.ndarray:
    """Give each image's class, from 0 to 9."""
    data = gzip.decompress((FOLDER / f"{split}-labels-idx1-ubyte.gz").read_bytes())
    return np.frombuffer(data, np.uint8, offset=_HEADER_BYTES // 2).astype(np.int64)
