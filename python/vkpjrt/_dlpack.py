"""Exports our arrays through DLPack as copies on the CPU, since no consumer can read a Vulkan buffer."""

import functools
from typing import Any


def export_through_the_cpu(array_type: Any, device_types: Any, platform: str) -> None:
    export, locate = array_type.__dlpack__, array_type.__dlpack_device__
    on_cpu = (device_types.kDLCPU, 0)

    def is_ours(array: Any) -> bool:
        devices = array.devices()
        return len(devices) == 1 and next(iter(devices)).client.platform == platform

    @functools.wraps(export)
    def __dlpack__(self: Any, **options: Any) -> Any:
        if is_ours(self):
            if options.get("copy") is False:
                raise BufferError(
                    "DLPack can export a Vulkan array only as a copy, and copy=False forbids that"
                )
            options["dl_device"] = options.get("dl_device") or on_cpu
        return export(self, **options)

    @functools.wraps(locate)
    def __dlpack_device__(self: Any) -> Any:
        return on_cpu if is_ours(self) else locate(self)

    array_type.__dlpack__, array_type.__dlpack_device__ = __dlpack__, __dlpack_device__
