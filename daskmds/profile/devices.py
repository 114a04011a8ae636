"""The choice between the CPU and a GPU. The driver needs neither the GPU nor its libraries."""

import os
import socket

from daskmds import tasks
from daskmds.errors import GpuMemoryError, InputError, listing
from daskmds.profile.matches import Keys
from daskmds.profile.replay import Block
from daskmds.profile.rules import Rules

CUDA = "cuda"
_DEVICES = "cpu", CUDA
_VISIBLE = "CUDA_VISIBLE_DEVICES"


def check(device: str) -> None:
    """Ask where the tiles will run, before anything is stored."""
    if device not in _DEVICES:
        raise InputError(f"device must be one of {listing(_DEVICES)}, not {device!r}. {_VISIBLE} chooses among GPUs.")
    if device == CUDA:
        tasks.in_every_process(_require_gpu)


def _require_gpu() -> None:
    try:
        from daskmds.profile.gpu.runtime import try_out

        try_out()
    except Exception as error:  # each library has errors of its own, and none is a fault in daskmds
        seen = f" with {_VISIBLE}={os.environ[_VISIBLE]!r}" if _VISIBLE in os.environ else ""
        raise InputError(
            f"No GPU can be used on {socket.gethostname()}{seen}. The device 'cuda' needs daskmds[cuda] and an NVIDIA "
            f"GPU with a driver for CUDA 13, on a cluster for every worker. Mend that, or leave device out. ({error})"
        ) from None


def tile_on_gpu(rows: Block, columns: Block, rules: Rules) -> tuple[Keys, Keys]:
    _require_gpu()
    from daskmds.profile.gpu.runtime import OutOfMemoryError
    from daskmds.profile.gpu.tile import compute_tile

    try:
        return compute_tile(rows, columns, rules)
    except OutOfMemoryError as error:
        raise GpuMemoryError(
            f"The GPU of {socket.gethostname()} is out of memory. If other programs use it, set CUPY_GPU_MEMORY_LIMIT "
            f"to what they leave; else use a larger one, or leave device out. ({error})"
        ) from None
