"""Run a program that was written for SciPy, scikit-learn, umap-learn, hdbscan or Faiss on the GPU, unchanged.

Use `python -m wgpukernels.accel script.py`, `install()`, or `%load_ext wgpukernels.accel` in IPython.
"""

from ..integrations import routing
from . import patching
from .policy import policy

__all__ = ["install"]


def install(always: bool = False, verbose: bool = False) -> None:
    """Send those libraries' large calls to the GPU from now on, here and in workers that start later.

    It imports none of the libraries, and does not open the GPU. A second call only changes the options.

    Parameters
    ----------
    always : bool
        Use the GPU even for small calls, and even if the adapter is a software one.
    verbose : bool
        Say on the standard error stream where each call ran, and why.

    Examples
    --------
    >>> from wgpukernels import accel
    >>> accel.install()
    >>> from scipy.spatial.distance import cdist
    >>> cdist([[0, 0]], [[3, 4]]).tolist()
    [[5.0]]
    """
    policy.configure(bool(always), bool(verbose))
    routing.rule = policy.runs_on_gpu
    patching.patch_libraries()


def load_ipython_extension(shell: object) -> None:
    """Serve `%load_ext wgpukernels.accel`, keeping the options of any earlier `install`."""
    install(policy.always, policy.verbose)
