"""How inner loops are compiled by numba, and cached between runs."""

import hashlib
import inspect
import logging
import os
import pickle
import stat
import sys
import tempfile
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Iterator, Tuple

import numba
import numpy as np
from numba.core import caching
from numba.core.compiler import CompileResult
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.misc.appdirs import AppDirs

log = logging.getLogger(__name__)

# The loops allocate nothing, so they do without reference counts (`_nrt`): they compile sooner and run faster.
_OPTIONS: Dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_DIGEST_BYTES = 32
_MAY_LEAK_TUPLE_TYPES = numba.version_info.short < (0, 68)  # 0.56 and 0.60 do, and 0.68 does not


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
        self.try_to_save(key, data)

    def try_to_save(self, key: Any, data: Any) -> bool:
        try:
            super().save(key, (key, data))
        except Exception:  # as above, if the index could not be replaced
            return False
        return True

    def _save_data(self, name: str, entry: Tuple[Any, Any]) -> None:
        key, data = entry
        content = self._dump(data)
        with self._open_for_write(self._data_path(name)) as file:
            file.write(content + self._digest(key, content))  # numba alone can still read it


def _cache_folders(function: Callable[..., Any], for_writing: bool) -> Iterator[Path]:
    """In order of preference. The last is for a container whose user has no home."""
    package = function.__module__.partition(".")[0]
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR, package)
    yield Path(function.__code__.co_filename).with_name("__pycache__")
    yield Path(AppDirs("numba", appauthor=False).user_cache_dir, package)
    if hasattr(os, "geteuid"):
        with suppress(OSError):
            folder = Path(tempfile.gettempdir(), f"numba-{os.geteuid()}")
            if for_writing:
                folder.mkdir(mode=0o700, exist_ok=True)
            # What is read from it is run, so it must not be one that another user has put there or can write to.
            facts = folder.lstat()
            if stat.S_ISDIR(facts.st_mode) and facts.st_uid == os.geteuid() and not facts.st_mode & 0o022:
                yield folder / package


@lru_cache(maxsize=1)
def _warn_of_no_cache() -> None:
    log.warning("No folder can hold compiled code, so every start compiles it. Set NUMBA_CACHE_DIR to one that can.")


class _Cache(caching.NullCache):
    """The cache of one function. It reads from any folder that has the code, and writes to the first that takes it.

    numba's own reads only where it can write and goes by the source's time, so it fails in a container's image.
    """

    def __init__(self, function: Callable[..., Any], version: str) -> None:
        self._function = function
        self._version = version
        python = f"{sys.implementation.cache_tag}{getattr(sys, 'abiflags', '')}"
        self._name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}-{python}-{numba.__version__}"

    def _files(self, folder: Path) -> _CheckedFiles:
        return _CheckedFiles(str(folder), f"{self._name}-{self._version[:8]}", self._version)

    def _key(self, signature: Any, codegen: Any) -> Any:
        return self._function.__module__, signature, codegen.magic_tuple(), int(numba.config.OPT)

    def load_overload(self, signature: Any, context: Any) -> Any:
        for folder in _cache_folders(self._function, for_writing=False):
            stored = self._files(folder).load(self._key(signature, context.codegen()))
            if stored is not None:
                # numba's own would import its whole compiler here. Code that allocates nothing needs only this.
                rtsys.initialize(context)
                return CompileResult._rebuild(context, *stored)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses, which hold for this process alone
            return
        for folder in _cache_folders(self._function, for_writing=True):
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
            if self._files(folder).try_to_save(self._key(signature, compiled.codegen), compiled._reduce()):
                return
        _warn_of_no_cache()


def check_other_caches() -> None:
    """Give the same checks to libraries that are imported from here on and use numba's cache, as librosa does."""
    caching.IndexDataCacheFile = _CheckedFiles


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only other compiled functions call."""
    return numba.njit(**{**_OPTIONS, "no_cpython_wrapper": True})(function)


def inlined(function: Callable[..., Any]) -> Any:
    """The same, where passing the arguments would take longer than the work: a tuple of arrays is passed by value."""
    return numba.njit(**{**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True})(function)


def _name_tuples_apart(function: Callable[..., Any]) -> None:
    """numba tells named tuples apart by name, so a second copy of the runtime would always take its slow path."""
    for kind in function.__annotations__.values():
        if hasattr(kind, "_fields"):
            kind.__name__ = f"{kind.__module__.partition('.')[0]}_{kind.__qualname__}"


def _kind_of(value: Any) -> Any:
    """All that numba's type depends on, for arrays, numbers, None and tuples of those."""
    if isinstance(value, (np.ndarray, np.generic)):
        return type(value), value.dtype, value.ndim, value.flags.num
    if isinstance(value, tuple):
        return (type(value), *map(_kind_of, value))
    return type(value)


class _TupleDispatcher(CPUDispatcher):
    """Finds the code for its arguments without numba's table of their types.

    That table's key for a long tuple starts with uninitialised bytes. So many calls miss it and add to it for good,
    which costs a stream some 18 MB an hour, and tuples that differ only at their start can be taken for each other.
    """

    code_by_kinds: Dict[Any, Callable[..., Any]]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if keywords or len(arguments) != self.py_func.__code__.co_argcount:
            bound = inspect.signature(self.py_func).bind(*arguments, **keywords)
            bound.apply_defaults()
            arguments = bound.args
        kinds = _kind_of(arguments)
        if kinds not in self.code_by_kinds:
            signature = tuple(map(numba.typeof, arguments))
            if signature not in self.overloads:
                self.compile(signature)
            self.code_by_kinds[kinds] = self.overloads[signature].entry_point
        return self.code_by_kinds[kinds](*arguments)


def entry_compiler(sources: Iterable[Path]) -> Callable[[Callable[..., Any]], Any]:
    """A decorator for functions that Python calls, which are cached. `sources` are the files of all that they call."""
    contents = hashlib.sha256(b"".join(path.read_bytes() for path in [Path(__file__), *sorted(sources)])).digest()

    def entry(function: Callable[..., Any]) -> Any:
        version = hashlib.sha256(contents + Path(function.__code__.co_filename).read_bytes()).hexdigest()
        function.__qualname__ += f"_{version[:8]}"
        _name_tuples_apart(function)
        dispatcher = numba.njit(**_OPTIONS)(function)
        dispatcher._cache = _Cache(function, version)
        if _MAY_LEAK_TUPLE_TYPES:
            dispatcher.__class__ = _TupleDispatcher
            dispatcher.code_by_kinds = {}
        return dispatcher

    return entry
