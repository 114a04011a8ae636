"""The choice between the CPU and a GPU. The driver needs neither the GPU nor its libraries."""

import socket

from daskmds import tasks
from daskmds.errors import InputError, listing
from daskmds.profile.kernel import Rules
from daskmds.profile.matches import Keys
from daskmds.profile.replay import Block

CPU, CUDA = DEVICES = "cpu", "cuda"


def check(device: str) -> None:
    """Ask where the tiles will run, before anything is stored."""
    if device not in DEVICES:
        raise InputError(f"device must be one of {listing(DEVICES)}, not {device!r}.")
    if device == CUDA:
        tasks.gather([tasks.task(_require_gpu)])


def _require_gpu() -> None:
    try:
        from daskmds.profile.gpu.runtime import try_out

        try_out()
    except Exception as error:  # each library has errors of its own, and none is a fault in daskmds
        raise InputError(
            f"device='cuda' does not work on {socket.gethostname()}: {error}. It needs daskmds[cuda] and an NVIDIA GPU "
            "with a driver for CUDA 13, on a cluster for every worker. Mend that, or leave device out."
        ) from None


def tile_on_gpu(rows: Block, columns: Block, rules: Rules) -> tuple[Keys, Keys]:
    _require_gpu()
    from daskmds.profile.gpu.tile import compute_tile

    return compute_tile(rows, columns, rules)
