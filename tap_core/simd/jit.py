"""How kernels are compiled: cached on disk, free of the GIL, and single-threaded."""

import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from tap_core.simd.sources import source_digest

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything but the promises of no NaN and no infinity, which would defeat the input checks.
_FAST_MATH = {"afn", "arcp", "contract", "nsz", "reassoc"}
INNER = {"_nrt": False, "no_cpython_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    return _cached(function)


def in_place(function: Function) -> Function:
    """Like `kernel`, but it cannot allocate. One that raises must be such, or Numba leaks its arrays."""
    return _cached(function, _nrt=False)


def inner(function: Function) -> Function:
    """Compile a function that only kernels call. It cannot allocate, and so counts no references."""
    return _cached(function, **INNER)


def allocating(function: Function) -> Function:
    """Like `inner`, for one that makes arrays."""
    return _cached(function, **INNER | {"_nrt": True})


def stage(function: Function) -> Function:
    """Like `inner`, for a short step above much other code. Numba pastes it into its callers.

    LLVM optimises each function anew with all that it calls, so every level of calls adds seconds to the first run.
    """
    return cast(Function, _compile(function, **INNER, inline="always"))


def inline(function: Function) -> Function:
    """Like `inner`, for a few lines that must melt into their caller's loop."""
    return _cached(function, **INNER, forceinline=True)


def _cached(function: Function, **options: Any) -> Function:
    # Numba would keep a cached kernel after a change to one that it calls in another file. This names the cache file.
    digest = source_digest(function.__module__, Path(function.__code__.co_filename))
    function.__qualname__ += f"_{digest.hex()[:12]}"
    compiled = _compile(function, **options)
    try:
        compiled.enable_caching()
    except RuntimeError:
        _warn_of_no_cache()
    return cast(Function, compiled)


def _compile(function: Function, **options: Any) -> Any:
    jit: Any = numba.njit
    compiled = jit(function, nogil=True, fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True, **options)
    # Numba would compile a callee again for each constant, and each width of integer, that it is passed.
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda kinds, named: resolve(tuple(map(_general, kinds)), named)
    return compiled


@cache
def _warn_of_no_cache() -> None:
    problem = "tap-csi has no writable folder for its kernels, so each process compiles them for a minute"
    warnings.warn(f"{problem}: set NUMBA_CACHE_DIR to one", RuntimeWarning, stacklevel=2)


def _general(kind: Any) -> Any:
    types: Any = numba.types
    if type(kind) in (types.Tuple, types.UniTuple):
        return types.Tuple([_general(each) for each in kind])
    return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)
