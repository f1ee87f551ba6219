"""Checking arguments that are true or false."""

from typing import Any


def flag(name: str, value: Any) -> bool:
    """Read an argument as a bool. Anything that has a truth value is accepted."""
    try:
        return bool(value)
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"{name} must be True or False, got {type(value).__name__}") from None
