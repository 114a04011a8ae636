"""numba's options, in one place."""

import gc
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import overload

F = TypeVar("F", bound=Callable[..., Any])
_KERNELS: list[Any] = []


class _Uncollected(event.Listener):
    """Pause the garbage collector while one of our kernels compiles, of which it would take a seventh."""

    def __init__(self) -> None:
        self._paused_by: list[Any] = []  # numba compiles on one thread at a time

    def on_start(self, compiling: Any) -> None:
        dispatcher = compiling.data["dispatcher"]
        if gc.isenabled() and dispatcher in _KERNELS:
            gc.disable()
            self._paused_by.append(dispatcher)

    def on_end(self, compiling: Any) -> None:
        if compiling.data["dispatcher"] in self._paused_by:
            self._paused_by.clear()
            gc.enable()


event.register("numba:compile", _Uncollected())


def _compile(function: F, **options: Any) -> F:
    # Serial and nogil: Dask supplies the threads, and parallel=True under them aborts or hangs.
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = numba.njit(**options)(function)
    _KERNELS.append(compiled)
    if options.get("no_cpython_wrapper"):  # its callers' cache holds it
        return cast(F, compiled)
    try:
        compiled.enable_caching()
    except RuntimeError:  # a read-only install without a home: compile in every process
        pass
    return cast(F, compiled)


def inner(function: F) -> F:
    """Compile with strict IEEE arithmetic. It may allocate nothing, so that calls need not count references."""
    return _compile(function, _nrt=False)


def callee(function: F) -> F:
    """Compile as `inner`, but sooner, for compiled callers only: a call from Python would crash."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True)


def inlined(function: F) -> F:
    """Compile as `callee`, always into the caller, so that vectors stay in registers."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True, forceinline=True)


def pasted(function: F) -> F:
    """Compile as part of its one caller. Otherwise numba optimises all that it calls once more, which takes seconds."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True, inline="always")


def reduction(function: F) -> F:
    """Compile as `inner`, letting sums be reordered so that they vectorise."""
    return _compile(function, _nrt=False, fastmath={"reassoc", "contract"})


def unreordered(function: F) -> F:
    """Compile as `inlined`, for a `reduction` to call: otherwise it would inherit the leave to reorder."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True, forceinline=True, fastmath=False)


def either(normalised: F, euclidean: Callable[..., Any]) -> F:
    """One name for two compiled functions: the first where the first argument's `sizes` is None, else the second.

    Only the one that is called is compiled.
    """
    variants: Any = normalised, euclidean

    def chosen(*args: Any) -> Any:
        return variants[args[0].sizes is not None](*args)

    options = {name: value for name, value in variants[0].targetoptions.items() if name != "nopython"}

    @overload(chosen, jit_options=options, strict=False)
    def _(*args: Any) -> Any:
        return variants[args[0][args[0].fields.index("sizes")] != numba.types.none].py_func

    vars(chosen)["variants"] = variants
    return cast(F, chosen)
