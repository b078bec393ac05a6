"""How inner loops are compiled by numba, and cached between runs."""

import hashlib
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Tuple

import numba
from numba.core import caching

# The loops allocate nothing, so they do without reference counts (`_nrt`): they compile sooner and run faster.
_OPTIONS: Dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_DIGEST_BYTES = 32


class _CheckedFiles(caching.IndexDataCacheFile):
    """A function's files in numba's cache. What cannot be read whole is compiled again, and saving may fail.

    Damaged machine code could crash the process or compute nonsense, so each data file ends in a digest. It covers the
    key too: numba writes the index first, and on a full disk that can then point to another signature's code.
    """

    def _digest(self, key: Any, content: bytes) -> bytes:
        return hashlib.sha256(repr((self._version, self._source_stamp, key)).encode() + content).digest()

    def load(self, key: Any) -> Any:
        try:
            name = self._load_index().get(key)
            if name is None:
                return None
            stored = Path(self._data_path(name)).read_bytes()
            content = stored[:-_DIGEST_BYTES]
            if stored[-_DIGEST_BYTES:] == self._digest(key, content):
                return pickle.loads(content)
        except Exception:  # Unpickling a damaged index can raise anything.
            with suppress(OSError):
                self.flush()
        return None

    def save(self, key: Any, data: Any) -> None:
        with suppress(Exception):  # as above, if the index could not be replaced
            super().save(key, (key, data))

    def _save_data(self, name: str, entry: Tuple[Any, Any]) -> None:
        key, data = entry
        content = self._dump(data)
        with self._open_for_write(self._data_path(name)) as file:
            file.write(content + self._digest(key, content))  # numba alone can still read it


class _Cache(caching.FunctionCache):
    """numba's cache of one function, in checked files."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # The folder may have gone, or filled, since the start.
            super().save_overload(signature, compiled)


def check_other_caches() -> None:
    """Give the same checks to libraries that are imported from here on and use numba's cache, as librosa does."""
    caching.IndexDataCacheFile = _CheckedFiles


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only other compiled functions call."""
    return numba.njit(**{**_OPTIONS, "no_cpython_wrapper": True})(function)


def inlined(function: Callable[..., Any]) -> Any:
    """The same, where passing the arguments would take longer than the work: a tuple of arrays is passed by value."""
    return numba.njit(**{**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True})(function)


def entry_compiler(sources: Iterable[Path]) -> Callable[[Callable[..., Any]], Any]:
    """A decorator for functions that Python calls. numba caches them beside the source, or in the user's cache folder.

    numba notices a change to a function's own file only, so the cache is named after all the `sources` it may call.
    """
    version = hashlib.sha256(b"".join(path.read_bytes() for path in [Path(__file__), *sorted(sources)])).hexdigest()

    def entry(function: Callable[..., Any]) -> Any:
        function.__qualname__ += f"_{version[:8]}"
        dispatcher = numba.njit(**_OPTIONS)(function)
        with suppress(RuntimeError):  # Neither folder is writable.
            dispatcher._cache = _Cache(function)
        return dispatcher

    return entry
