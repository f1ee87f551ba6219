"""Compiled kernels, kept for reuse."""

import threading
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

import wgpu

from . import shaders
from .errors import DeviceError, raise_if_lost
from .shaders import Kernel, ParamFields

MAX_PIPELINES = 256


@dataclass(frozen=True)
class LayoutKey:
    """Names a bind group layout: storage buffers first, the read-only ones leading, then uniforms."""

    num_storage_buffers: int
    num_uniform_buffers: int
    num_readonly_storage: int

    def __post_init__(self) -> None:
        if self.num_uniform_buffers < 0 or not 0 <= self.num_readonly_storage <= self.num_storage_buffers:
            raise ValueError(
                f"{self} is no layout: counts cannot be negative, "
                "and num_readonly_storage is a part of num_storage_buffers"
            )


class CacheInfo(NamedTuple):
    """Pipeline look-ups so far, and what the cache holds now."""

    hits: int
    misses: int
    pipelines: int
    layouts: int


class Pipeline(NamedTuple):
    handle: wgpu.GPUComputePipeline
    group_layout: wgpu.GPUBindGroupLayout


class PipelineCache:
    """One device's layouts and its most recently used pipelines. Safe across threads."""

    def __init__(self, device: wgpu.GPUDevice, capacity: int = MAX_PIPELINES) -> None:
        self._device = device
        self._lock = threading.Lock()
        self._layouts = cache(self._create_layout)
        self._pipelines = lru_cache(capacity)(self._compile)

    def get(self, kernel: Kernel, fields: ParamFields, layout: LayoutKey) -> Pipeline:
        # Without the lock, threads that miss together would each compile.
        with self._lock:
            return self._pipelines(kernel, fields, layout)

    def info(self) -> CacheInfo:
        pipelines = self._pipelines.cache_info()
        layouts = self._layouts.cache_info()
        return CacheInfo(pipelines.hits, pipelines.misses, pipelines.currsize, layouts.currsize)

    def _create_layout(self, key: LayoutKey) -> wgpu.GPUBindGroupLayout:
        kinds = (
            ["read-only-storage"] * key.num_readonly_storage
            + ["storage"] * (key.num_storage_buffers - key.num_readonly_storage)
            + ["uniform"] * key.num_uniform_buffers
        )
        return self._device.create_bind_group_layout(
            entries=[
                {"binding": binding, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": kind}}
                for binding, kind in enumerate(kinds)
            ]
        )

    def _compile(self, kernel: Kernel, fields: ParamFields, layout: LayoutKey) -> Pipeline:
        source = shaders.render(kernel, fields)
        try:
            group_layout = self._layouts(layout)
            handle = self._device.create_compute_pipeline(
                label=kernel.name,
                layout=self._device.create_pipeline_layout(bind_group_layouts=[group_layout]),
                compute={"module": self._device.create_shader_module(code=source), "entry_point": "main"},
            )
        except wgpu.GPUError as error:
            raise_if_lost(error)
            raise DeviceError(
                f"the GPU could not compile {kernel.name}.wgsl: {error}\n{shaders.numbered(source)}"
            ) from error
        return Pipeline(handle, group_layout)
