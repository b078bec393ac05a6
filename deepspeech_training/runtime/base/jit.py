"""How inner loops are compiled by numba, and cached between runs."""

import copy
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
from typing import Any, Callable, Dict, Iterable, Iterator

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import AppDirs

log = logging.getLogger(__name__)

# The loops allocate nothing, so they do without reference counts (`_nrt`): they compile sooner and run faster.
_OPTIONS: Dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_OWN_SOURCES = Path(__file__), Path(__file__).with_name("references.py")
_DIGEST_BYTES = 32
_MAY_LEAK_TUPLE_TYPES = numba.version_info.short < (0, 68)  # 0.56 and 0.60 do, and 0.68 does not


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


class _Cache(NullCache):
    """The cache of one function, with a file for each signature and processor.

    It reads from any folder that has the code, and writes to the first that takes it. numba's own reads only where it
    can write and goes by the source's time, so it fails in a container's image. It also runs damaged machine code.
    Here a file ends in its digest, and one that is damaged or half written is compiled again.
    """

    def __init__(self, function: Callable[..., Any], version: str) -> None:
        self._function = function
        self._version = version

    def _file_name(self, signature: Any, codegen: Any) -> str:
        module = self._function.__module__
        python = f"{sys.implementation.cache_tag}{getattr(sys, 'abiflags', '')}"
        key = module, self._version, signature, python, numba.__version__, codegen.magic_tuple(), int(numba.config.OPT)
        digest = hashlib.sha256(repr(key).encode()).hexdigest()
        return f"{module.rpartition('.')[2]}.{self._function.__name__}-{digest[:32]}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context.codegen())
        for folder in _cache_folders(self._function, for_writing=False):
            stored_signature = None
            with suppress(Exception):  # Unpickling can raise anything if a class that it names has changed.
                stored = (folder / name).read_bytes()
                content = stored[:-_DIGEST_BYTES]
                if stored[-_DIGEST_BYTES:] == hashlib.sha256(content).digest():
                    stored_signature, code = pickle.loads(content)
            if stored_signature == signature:
                # numba's own would import its whole compiler here. Code that allocates nothing needs only this.
                rtsys.initialize(context)
                return CompileResult._rebuild(context, *code)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses, which hold for this process alone
            return
        name = self._file_name(signature, compiled.codegen)
        content = dumps((signature, compiled._reduce()))
        for folder in _cache_folders(self._function, for_writing=True):
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content + hashlib.sha256(content).digest())
                return
        _warn_of_no_cache()


class _Library(JITCodeLibrary):
    """The code of an entry and of all that it calls, which is optimised as a whole.

    numba's own fully optimises each function and makes machine code of it, and then again in each of its callers.
    """

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":
                function.linkage = "internal"  # which lets LLVM drop the arguments that it does not use
        super()._optimize_final_module()


class _InnerLibrary(_Library):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Compiler(Compiler):
    def __init__(self, typing: Any, target: Any, _: Any, arguments: Any, result: Any, flags: Any, *rest: Any) -> None:
        if flags.no_cpython_wrapper:
            library = _InnerLibrary(copy.copy(target.codegen()), "inner")
            library.codegen.set_env = lambda name, environment: None  # It would write into machine code.
        else:
            library = _Library(target.codegen(), "entry")
            library.enable_object_caching()
        super().__init__(typing, target, library, arguments, result, flags, *rest)


def _compiled(function: Callable[..., Any], **options: Any) -> Any:
    """The trainer's kernels were tuned under numba's own way to optimise, and their start matters less."""
    is_runtime = function.__module__.startswith(__name__.rpartition(".base.")[0])
    return numba.njit(**_OPTIONS, **options, pipeline_class=_Compiler if is_runtime else Compiler)(function)


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only other compiled functions call."""
    return _compiled(function, no_cpython_wrapper=True)


def inlined(function: Callable[..., Any]) -> Any:
    """The same, where passing the arguments would take longer than the work: a tuple of arrays is passed by value."""
    return _compiled(function, no_cpython_wrapper=True, forceinline=True)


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
    contents = hashlib.sha256(b"".join(path.read_bytes() for path in [*_OWN_SOURCES, *sorted(sources)])).digest()

    def entry(function: Callable[..., Any]) -> Any:
        version = hashlib.sha256(contents + Path(function.__code__.co_filename).read_bytes()).hexdigest()
        function.__qualname__ += f"_{version[:8]}"
        _name_tuples_apart(function)
        dispatcher = _compiled(function)
        dispatcher._cache = _Cache(function, version)
        if _MAY_LEAK_TUPLE_TYPES:
            dispatcher.__class__ = _TupleDispatcher
            dispatcher.code_by_kinds = {}
        return dispatcher

    return entry
