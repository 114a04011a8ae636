"""numba's options, in one place."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def _compile(function: F, **options: Any) -> F:
    # Serial and nogil: Dask supplies the threads, and parallel=True under them aborts or hangs.
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = numba.njit(**options)(function)
    try:
        compiled.enable_caching()
    except RuntimeError:  # a read-only install without a home: compile in every process
        pass
    return cast(F, compiled)


def inner(function: F) -> F:
    """Compile with strict IEEE arithmetic. It may allocate nothing, so that calls need not count references."""
    return _compile(function, _nrt=False)


def inlined(function: F) -> F:
    """Compile as `inner`, always into the caller, so that vectors stay in registers."""
    return _compile(function, _nrt=False, forceinline=True)


def reduction(function: F) -> F:
    """Compile as `inner`, letting sums be reordered so that they vectorise."""
    return _compile(function, _nrt=False, fastmath={"reassoc", "contract"})
