"""SciPy's distances, vector search, clustering, UMAP and NMF on any GPU.

Only the names in `__all__` are public. They are imported on first use, so that a program that never reaches
the GPU, such as a small one under `wgpukernels.accel`, does not wait for them.
"""

import importlib.util as _import_tools
import sys as _sys
import typing as _typing

from . import pickling
from .version import __version__ as __version__

if _typing.TYPE_CHECKING:
    from .public import *  # noqa: F403
    from .public import __all__ as __all__
else:

    def __getattr__(name: str) -> object:
        # `from wgpukernels import accel` asks for the attribute before it imports the subpackage.
        could_be_public = name.isidentifier() and (name == "__all__" or not name.startswith("_"))
        if could_be_public and not _import_tools.find_spec(f"{__name__}.{name}"):
            _import_public_names()
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        _import_public_names()
        return list(globals())


def _import_public_names() -> None:
    from . import public

    pickling.pickle_by_public_names(public, __name__)
    globals().update({name: getattr(public, name) for name in ["__all__", *public.__all__]})


pickling.accept_released_pickles(_sys.modules[__name__])
