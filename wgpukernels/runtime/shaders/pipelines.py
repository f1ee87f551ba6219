"""Compiled kernels, kept for reuse."""

import threading
from collections import defaultdict
from functools import cache, lru_cache, partial
from typing import NamedTuple

from ..backend.library import runtime, webgpu
from ..errors import KernelError, raise_if_lost
from ..limits import Limits
from ..submit.pacing import Pace
from . import templates
from .barriers import with_firm_barriers
from .bindings import LayoutKey
from .templates import Kernel, ParamFields

MAX_PIPELINES = 256
# Whether trusted kernels are compiled with no bounds checks. The tests turn this off, so that a wrong index
# gives a wrong answer and not a crash.
TRUSTS_KERNELS = True


class CacheInfo(NamedTuple):
    """The counts of a device's cache of compiled kernels, as `cache_info` reports them.

    Attributes
    ----------
    hits : int
        The look-ups so far that found their kernel in the cache.
    misses : int
        Those that had to compile it.
    pipelines : int
        The compiled kernels that the cache holds now.
    layouts : int
        The bind group layouts that it holds, one for each `LayoutKey`.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> info = wk.cache_info()
    >>> info.pipelines <= info.misses
    True
    """

    hits: int
    misses: int
    pipelines: int
    layouts: int


class Pipeline(NamedTuple):
    """A compiled kernel, with what is needed to bind its buffers and to estimate its time."""

    handle: webgpu.GPUComputePipeline
    group_layout: webgpu.GPUBindGroupLayout
    buffers: tuple[str, ...]  # the names of its storage bindings, in order
    readonly: int  # how many of those, from the first, are read-only
    uniforms: int
    path: str
    is_given: bool  # whether its source came from a user
    has_run: threading.Event  # see runtime/submit/dry_run.py
    # A pace for each power of two of a workgroup's terms, since its time is only roughly proportional to
    # them.
    paces: defaultdict[int, Pace]


class _Slot:
    """One pipeline's place in the cache.

    It has its own lock, so threads that need this pipeline wait for one compile, and hold up no others.
    """

    def __init__(self, *_: object) -> None:
        self.lock = threading.Lock()
        self.pipeline: Pipeline | None = None


class PipelineCache:
    """Keeps one device's most recently used pipelines, and its layouts by `LayoutKey`. It is thread-safe."""

    def __init__(
        self, device: webgpu.GPUDevice, limits: Limits, capacity: int = MAX_PIPELINES, backend: str = "Vulkan"
    ) -> None:
        self._device = device
        self._backend = runtime.shader_target(backend)
        self._limits = limits
        self._lock = threading.Lock()
        self._layouts = cache(self._create_layout)
        self._pipelines = lru_cache(capacity)(_Slot)

    def get(self, kernel: Kernel, fields: ParamFields) -> Pipeline:
        with self._lock:
            slot = self._pipelines(kernel, fields)
        with slot.lock:
            slot.pipeline = slot.pipeline or self.compile(kernel, fields)
            return slot.pipeline

    def info(self) -> CacheInfo:
        pipelines = self._pipelines.cache_info()
        layouts = self._layouts.cache_info()
        return CacheInfo(pipelines.hits, pipelines.misses, pipelines.currsize, layouts.currsize)

    def _create_layout(self, key: LayoutKey) -> webgpu.GPUBindGroupLayout:
        kinds = (
            ["read-only-storage"] * key.num_readonly_storage
            + ["storage"] * (key.num_storage_buffers - key.num_readonly_storage)
            + ["uniform"] * key.num_uniform_buffers
        )
        return self._device.create_bind_group_layout(
            entries=[
                {"binding": binding, "visibility": webgpu.ShaderStage.COMPUTE, "buffer": {"type": kind}}
                for binding, kind in enumerate(kinds)
            ]
        )

    def compile(self, kernel: Kernel, fields: ParamFields) -> Pipeline:
        """Make a pipeline that the cache does not keep."""
        source, layout, buffers = kernel.given or templates.render(kernel, fields)
        if not kernel.given:
            source = with_firm_barriers(source, templates.BARRIER_ZERO, self._backend)
        try:
            with self._lock:
                group_layout = self._layouts(layout)
            if kernel.is_trusted and TRUSTS_KERNELS:
                module = runtime.unchecked_module(self._device, source)
            else:
                module = self._device.create_shader_module(code=source)
            handle = self._device.create_compute_pipeline(
                label=kernel.name,
                layout=self._device.create_pipeline_layout(bind_group_layouts=[group_layout]),
                compute={"module": module, "entry_point": "main"},
            )
        except webgpu.GPUError as error:
            raise_if_lost(error)
            raise KernelError(
                f"the GPU could not compile {kernel.path}.wgsl: {error}\n{templates.numbered(source)}"
            ) from error
        paces = defaultdict[int, Pace](partial(Pace, self._limits.first_terms, self._limits.least_groups))
        return Pipeline(
            handle,
            group_layout,
            buffers,
            readonly=layout.num_readonly_storage,
            uniforms=layout.num_uniform_buffers,
            path=kernel.path,
            is_given=bool(kernel.given),
            has_run=threading.Event(),
            paces=paces,
        )
