"""Naming the part of an argument that is at fault."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, SupportsIndex

from ..runtime.errors import DeviceError


class Place(NamedTuple):
    """An argument, or one of its rows or values. It prints as `x` or `x[3, 1]`."""

    name: str
    subscripts: tuple[SupportsIndex, ...] = ()

    def at(self, *subscripts: SupportsIndex) -> "Place":
        return Place(self.name, self.subscripts + subscripts)

    @property
    def as_row(self) -> str:
        return f"row {self.subscripts[0]} of {self.name}" if len(self.subscripts) == 1 else str(self)

    def __str__(self) -> str:
        return f"{self.name}[{', '.join(map(str, self.subscripts))}]" if self.subscripts else self.name


@contextmanager
def reading(place: Place, value: object) -> Iterator[None]:
    """Name the argument in an error of the library that `value` comes from."""
    try:
        yield
    except (DeviceError, MemoryError):
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"{place}, a {type(value).__name__}, cannot be read as an array: {error}") from error


def missing_row(place: Place) -> ValueError:
    return ValueError(f"{place.as_row} is missing; fill it in or leave it out")


def uneven_rows(odd: Place, odd_shape: tuple[int, ...], usual: Place, shape: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"{odd.name} must be a rectangular array, but {odd.as_row} {_size(odd_shape)}, "
        f"and {usual.as_row} {_size(shape)}"
    )


def _size(shape: tuple[int, ...]) -> str:
    if not shape:
        return "is a single value"
    return f"has length {shape[0]}" if len(shape) == 1 else f"has shape {shape}"
