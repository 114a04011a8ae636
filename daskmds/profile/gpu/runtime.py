"""CuPy's arrays and numba-cuda's kernels, or NumPy's and Python's under the CUDA simulator."""

from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any

from numba import cuda
from numba.extending import is_jitted

IS_SIMULATED = bool(cuda.config.ENABLE_CUDASIM)
if IS_SIMULATED:
    import numpy as xp
    from scipy import fft
else:
    import cupy as xp  # type: ignore[no-redef]
    from cupyx.scipy import fft

__all__ = ["Array", "device", "fft", "kernel", "launch", "launch_by_row", "ported", "viewed", "xp"]

Array = Any
_BLOCKS, _THREADS = 4096, 128
_EACH, _LEAST_BLOCKS = 8, 128  # elements of a row for each thread; numba warns of fewer blocks


def device(function: Callable[..., Any]) -> Any:
    return cuda.jit(device=True)(function)


def kernel(function: Callable[..., None]) -> Any:
    compiled = cuda.jit(function)
    if not IS_SIMULATED:
        with suppress(RuntimeError):  # a read-only install without a home: compile in every process
            compiled.enable_caching()
    return compiled


def ported(function: Any, **replaced: Any) -> Any:
    """One of the CPU's compiled functions and all that it calls, compiled for the GPU, but for the names replaced."""
    source = function.py_func
    names = {name: source.__globals__.get(name) for name in source.__code__.co_names}
    callees = {name: replaced.get(name) or ported(own, **replaced) for name, own in names.items() if is_jitted(own)}
    return device(FunctionType(source.__code__, source.__globals__ | callees))


def viewed(value: Any) -> Any:
    """With its arrays as numba's. Both libraries work on the default stream, so neither need wait for the other."""
    if isinstance(value, tuple):
        return type(value)(*map(viewed, value))
    return cuda.as_cuda_array(value, sync=False) if isinstance(value, xp.ndarray) and not IS_SIMULATED else value


def launch(function: Any, *args: Any) -> None:
    """Run a kernel that loops from `cuda.grid(1)` in steps of `cuda.gridsize(1)`."""
    function[(1, 2) if IS_SIMULATED else (_BLOCKS, _THREADS)](*map(viewed, args))


def launch_by_row(function: Any, rows: int, width: int, *args: Any) -> None:
    """Run a kernel in which `cuda.grid(2)` is a row, perhaps past the last, and the first of its columns to take."""
    threads = min(-(-width // _EACH // 32) * 32, _THREADS)
    blocks = max(rows, _LEAST_BLOCKS), -(-width // (_EACH * threads))
    function[(rows, 1) if IS_SIMULATED else (blocks, (1, threads))](*map(viewed, args))
