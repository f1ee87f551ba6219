"""Keeping an error that a user holds, as a notebook holds its last one, from holding an index's memory."""

import sys
from collections.abc import Callable, Coroutine, Iterator
from functools import wraps
from traceback import walk_tb
from types import FunctionType, TracebackType
from typing import Any, ParamSpec, TypeAlias, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Coroutine: TypeAlias = Callable[_Arguments, Coroutine[Any, Any, _Result]]


def frees_on_error(method: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Give a method's errors tracebacks that show the same lines, but refer to nothing that the call used."""

    @wraps(method)
    def call(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        earlier = sys.exception()
        try:
            return method(*arguments, **options)
        except BaseException as error:
            _free(error, earlier)
            raise

    return call


def frees_on_async_error(method: _Coroutine[_Arguments, _Result]) -> _Coroutine[_Arguments, _Result]:
    """Do for a coroutine what `frees_on_error` does for a plain method."""

    @wraps(method)
    async def call(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        earlier = sys.exception()
        try:
            return await method(*arguments, **options)
        except BaseException as error:
            _free(error, earlier)
            raise

    return call


def _free(error: BaseException | None, earlier: BaseException | None) -> None:
    """Blank the frames of an error and of its causes, back to one that the caller was already handling."""
    while error and error is not earlier:
        error.__traceback__ = _with_blank_frames(error.__traceback__)
        error = error.__context__


def _with_blank_frames(traceback: TracebackType | None) -> TracebackType | None:
    """Copy a traceback, with frames that have only the place and the module of the real ones.

    Clearing the real ones is not enough: a cleared frame still holds its function, and so any closure.
    """
    copy = None
    for frame, line in reversed(list(walk_tb(traceback))):
        real = frame.f_code
        code = _blank.__code__.replace(
            co_filename=real.co_filename, co_name=real.co_name, co_firstlineno=line
        )
        next(paused := FunctionType(code, frame.f_globals)())
        copy = TracebackType(copy, paused.gi_frame, tb_lasti=0, tb_lineno=line)
    return copy


def _blank() -> Iterator[None]:
    """Supply a blank frame. It is a generator's, because any other would refer to its caller's."""
    yield
