"""The CRC-32 of a large buffer, on several cores."""

import zlib

from ...runtime.host import Array, in_parallel

_POLYNOMIAL = 0xEDB88320
_ONE = 1 << 31  # the lowest power is the highest bit


def crc32(data: Array) -> int:
    parts: dict[int, tuple[int, int]] = {}

    def check(some: slice) -> None:
        parts[some.start] = zlib.crc32(data[some].data), some.stop - some.start

    in_parallel(check, len(data), len(data))
    whole = 0
    for _, (checksum, size) in sorted(parts.items()):
        whole = _shifted(whole, 8 * size) ^ checksum
    return whole


def _shifted(checksum: int, bits: int) -> int:
    """Multiply by x to this power, which is what appending that many bits does to a checksum."""
    power = _ONE >> 1
    while bits and checksum:
        checksum = _product(checksum, power) if bits & 1 else checksum
        power, bits = _product(power, power), bits >> 1
    return checksum


def _product(first: int, second: int) -> int:
    product = 0
    for degree in range(32):
        product ^= second if first & _ONE >> degree else 0
        second = second >> 1 ^ _POLYNOMIAL * (second & 1)
    return product
