"""How inner loops are compiled by numba, and cached between runs."""

import hashlib
from pathlib import Path
from typing import Any, Callable, Dict, Iterable

import numba

# The loops allocate nothing, so they do without reference counts (`_nrt`): they compile sooner and run faster.
_OPTIONS: Dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only other compiled functions call."""
    return numba.njit(**{**_OPTIONS, "no_cpython_wrapper": True})(function)


def entry_compiler(sources: Iterable[Path]) -> Callable[[Callable[..., Any]], Any]:
    """A decorator for functions that Python calls. numba caches them beside the source, or in the user's cache folder.

    numba notices a change to a function's own file only, so the cache is named after all the `sources` it may call.
    """
    version = hashlib.sha256(b"".join(path.read_bytes() for path in [Path(__file__), *sorted(sources)])).hexdigest()

    def entry(function: Callable[..., Any]) -> Any:
        function.__qualname__ += f"_{version[:8]}"
        try:
            return numba.njit(cache=True, **_OPTIONS)(function)
        except RuntimeError:  # Neither folder is writable.
            return numba.njit(**_OPTIONS)(function)

    return entry
