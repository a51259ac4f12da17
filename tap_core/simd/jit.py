"""How kernels are compiled: cached on disk, free of the GIL, and single-threaded."""

import hashlib
import re
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
Record = Any
"""One item of a NumPy structured type. Kernels get it as a pointer, and may change its fields."""

# Everything but the promises of no NaN and no infinity, which would defeat the input checks.
_FAST_MATH = {"afn", "arcp", "contract", "nsz", "reassoc"}
_OWN_IMPORT = re.compile(r"^from (tap_core(?:\.\w+)+) import", re.MULTILINE)
_ROOT = Path(__file__).parents[2]


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    return _compile(function)


def refusing(function: Function) -> Function:
    """Like `kernel`, for one that raises. It cannot allocate: Numba leaks every array that such a kernel holds."""
    return _compile(function, _nrt=False)


def inner(function: Function) -> Function:
    """Compile a function that only kernels call. It cannot allocate, and so counts no references."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True)


def inline(function: Function) -> Function:
    """Like `inner`, for a few lines that must melt into their caller's loop."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True, forceinline=True)


def _compile(function: Function, **options: bool) -> Function:
    jit: Any = numba.njit
    compiled = jit(function, nogil=True, fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True, **options)
    # Numba would compile a callee again for each constant, and each width of integer, that it is passed.
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda kinds, named: resolve(tuple(map(_general, kinds)), named)
    try:
        compiled.enable_caching()
    except RuntimeError:
        _warn_of_no_cache()
    else:
        # It would also keep a cached kernel after a change to one that it calls in another file.
        # The version is checked before the rest of the index is unpickled, which an older source could break.
        index = compiled._cache._cache_file
        index._version = index._version, _digest(Path(function.__code__.co_filename))
    return cast(Function, compiled)


@cache
def _warn_of_no_cache() -> None:
    problem = "tap-csi has no writable folder for its kernels, so each process compiles them for a minute"
    warnings.warn(f"{problem}: set NUMBA_CACHE_DIR to one", RuntimeWarning, stacklevel=2)


def _general(kind: Any) -> Any:
    types: Any = numba.types
    if type(kind) in (types.Tuple, types.UniTuple):
        return types.Tuple([_general(each) for each in kind])
    return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)


@cache
def _digest(source: Path) -> bytes:
    """A hash of this file and of all that it imports from the package, in turn."""
    text = source.read_text(encoding="utf-8")
    imported = (_ROOT.joinpath(*module.split(".")).with_suffix(".py") for module in _OWN_IMPORT.findall(text))
    return hashlib.sha256(text.encode() + b"".join(_digest(path) for path in imported if path.exists())).digest()
