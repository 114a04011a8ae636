"""CuPy's arrays and numba-cuda's kernels, or NumPy's and Python's under the CUDA simulator."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from types import FunctionType
from typing import Any

import numpy as np
from numba import cuda
from numba.extending import is_jitted

IS_SIMULATED = bool(cuda.config.ENABLE_CUDASIM)
xp: Any = import_module("numpy" if IS_SIMULATED else "cupy")
fft: Any = import_module("scipy.fft" if IS_SIMULATED else "cupyx.scipy.fft")
OutOfMemoryError: Any = MemoryError if IS_SIMULATED else xp.cuda.memory.OutOfMemoryError

Array = Any
_BLOCKS, _THREADS = 4096, 128
_MOST_REGISTERS = 128  # so that four blocks fit a multiprocessor
_LEAST_BLOCKS = 128  # numba warns of fewer


def device_function(function: Callable[..., Any]) -> Any:
    return cuda.jit(device=True)(function)


def kernel(function: Callable[..., None]) -> Any:
    if IS_SIMULATED:
        return cuda.jit(function)
    compiled = cuda.jit(function, max_registers=_MOST_REGISTERS)
    with suppress(RuntimeError):  # a read-only install without a home: compile in every process
        compiled.enable_caching()
    return compiled


def ported(function: Any, replaced: dict[Any, Any] | None = None) -> Any:
    """One of the CPU's compiled functions and all that it calls, compiled for the GPU, but for those replaced."""
    if replaced and function in replaced:
        return replaced[function]
    source = getattr(function, "variants", [function])[0].py_func
    names = {name: source.__globals__.get(name) for name in source.__code__.co_names}
    compiled = {name: callee for name, callee in names.items() if is_jitted(callee) or hasattr(callee, "variants")}
    callees = {name: ported(callee, replaced) for name, callee in compiled.items()}
    return device_function(FunctionType(source.__code__, source.__globals__ | callees))


def _each_array(convert: Callable[[Array], Any], kind: type, value: Any) -> Any:
    if isinstance(value, tuple):
        return type(value)(*(_each_array(convert, kind, field) for field in value))
    return convert(value) if isinstance(value, kind) else value


def uploaded(value: Any) -> Any:
    """A copy of an array, or of nested named tuples of arrays and numbers."""
    return _each_array(xp.array, np.ndarray, value)


def downloaded(array: Array) -> Any:
    return array if IS_SIMULATED else array.get()


def viewed(value: Any) -> Any:
    """With its arrays as numba's. Both libraries work on the default stream, so neither need wait for the other."""
    return value if IS_SIMULATED else _each_array(partial(cuda.as_cuda_array, sync=False), xp.ndarray, value)


def launch_blocks(function: Any, blocks: tuple[int, int], threads: int, *args: Any) -> None:
    """Run a kernel on these blocks, and perhaps on more along x."""
    function[blocks if IS_SIMULATED else (max(blocks[0], _LEAST_BLOCKS), blocks[1]), threads](*map(viewed, args))


def launch(function: Any, *args: Any) -> None:
    """Run a kernel that loops from `cuda.grid(1)` in steps of `cuda.gridsize(1)`."""
    launch_blocks(function, (1 if IS_SIMULATED else _BLOCKS, 1), 2 if IS_SIMULATED else _THREADS, *args)


def launch_by_row(function: Any, rows: int, width: int, *args: Any) -> None:
    """Run a kernel that takes row `cuda.blockIdx.x`, if there is one, at the columns of `columns_of_thread`."""
    if IS_SIMULATED:
        launch_blocks(function, (rows, 1), 1, *args)
    else:
        launch_blocks(function, (rows, min(-(-width // (2 * _THREADS)), _BLOCKS)), _THREADS, *args)


@device_function
def columns_of_thread() -> tuple[int, int]:
    """The first, and the step."""
    return cuda.blockIdx.y * cuda.blockDim.x + cuda.threadIdx.x, cuda.gridDim.y * cuda.blockDim.x


def memory() -> float:
    """Of the GPU in bytes, or what CuPy is limited to."""
    return np.inf if IS_SIMULATED else xp.get_default_memory_pool().get_limit() or xp.cuda.Device().mem_info[1]


@kernel
def _nothing() -> None:
    pass


@cache
def try_out() -> None:
    """Raise what a search would, for want of a GPU, a compiler or cuFFT."""
    fft.fft(xp.zeros(2, np.complex64))
    launch(_nothing)


def power_of_two(least: int) -> int:
    """Sizes are rounded up to these, since cuFFT makes a plan for each count of transforms."""
    return 2 ** (least - 1).bit_length()


def slide_minimum(values: Array, width: int) -> Array:
    """The least of each so many successive values, along the last axis."""
    covered = 1
    while covered < width:
        shift = min(covered, width - covered)
        values, covered = xp.minimum(values[..., shift:], values[..., :-shift]), covered + shift
    return values
