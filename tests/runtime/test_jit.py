"""numba's cache: where it goes, and damaged in each way that a power cut or a full disk leaves it."""

import errno
import importlib
import importlib.util
import os
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest

from deepspeech_training.runtime.base import jit

DECORATOR = "from deepspeech_training.runtime.base.jit import entry_compiler\n@entry_compiler([])\n"
FOLDERS = ["cache", "__pycache__", "user", "temporary"]
DAMAGE = {
    "empty": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "garbage": lambda content: bytes(range(256)) * 9,
    "holed": lambda content: content[:200] + bytes(100) + content[300:],
}


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Gives a function that triples, as a new process would find it."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    source = tmp_path / "tripling.py"

    def start():
        if not source.exists():
            source.write_text(f"{DECORATOR}def triple(number):\n    return 3 * number\n")
        spec = importlib.util.spec_from_file_location("tripling", source)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "tripling", module)
        spec.loader.exec_module(module)
        return module.triple

    return start


def assert_compiles_once_more(start):
    for hits in (0, 1):
        triple = start()
        assert triple(2) == 6 and len(triple.stats.cache_hits) == hits


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_compiled_again(start, tmp_path, damage):
    start()(2)
    (path,) = tmp_path.rglob("*.nbc")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert_compiles_once_more(start)


def test_a_disk_that_fills_while_saving_never_gives_another_signatures_code(start, block, monkeypatch):
    assert start()(0.5) == 1.5
    write_bytes = Path.write_bytes

    def write_half(path, content):
        write_bytes(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_half)
        assert start()(2) == 6
    assert_compiles_once_more(start)
    assert start()(0.5) == 1.5


@pytest.fixture
def block(tmp_path, monkeypatch):
    """Closes the first few of the cache's folders to writing. Unlike a permission, that stops root too."""
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setattr(jit, "AppDirs", lambda *names, **options: SimpleNamespace(user_cache_dir=tmp_path / "user"))
    write_bytes = Path.write_bytes

    def block(count):
        def refuse(path, content):
            if path.relative_to(tmp_path).parts[0] in FOLDERS[:count]:
                raise OSError(errno.EROFS, "Read-only file system")
            return write_bytes(path, content)

        monkeypatch.setattr(Path, "write_bytes", refuse)

    return block


def holders(tmp_path):
    return [path.relative_to(tmp_path).parts[0] for path in tmp_path.rglob("*.nbc")]


@pytest.mark.parametrize("count", range(len(FOLDERS)))
def test_code_goes_to_the_first_folder_that_takes_it(start, block, tmp_path, count):
    block(count)
    assert_compiles_once_more(start)
    assert holders(tmp_path) == [FOLDERS[count]]
    assert any((tmp_path / "temporary").iterdir()) == (FOLDERS[count] == "temporary")


def test_a_file_in_the_place_of_a_folder(start, tmp_path):
    (tmp_path / "cache").write_text("in the way")
    assert_compiles_once_more(start)


def test_an_image_serves_when_it_is_read_only_and_its_times_have_changed(start, block, tmp_path):
    block(1)
    start()(2)
    block(len(FOLDERS))
    os.utime(tmp_path / "tripling.py", (0, 0))
    triple = start()
    assert triple(2) == 6 and triple.stats.cache_hits


def test_a_changed_source_is_compiled_again(start, tmp_path):
    start()(2)
    source = tmp_path / "tripling.py"
    source.write_text(source.read_text().replace("3 *", "30 *"))
    assert start()(2) == 60


@pytest.mark.parametrize("fault", ["open to all", "another user's", "a link"])
def test_a_temporary_folder_that_is_not_private_is_not_used(start, block, tmp_path, monkeypatch, caplog, fault):
    block(len(FOLDERS) - 1)
    start()(2)
    (folder,) = (tmp_path / "temporary").iterdir()
    if fault == "open to all":
        folder.chmod(0o777)
    elif fault == "a link":
        folder.rename(folder.with_name("elsewhere"))
        folder.symlink_to("elsewhere")
    else:
        other = os.geteuid() + 1
        folder.rename(folder.with_name(f"numba-{other}"))
        monkeypatch.setattr(os, "geteuid", lambda: other)
    jit._warn_of_no_cache.cache_clear()
    monkeypatch.setattr(jit.log, "handlers", [caplog.handler])
    triple = start()
    assert triple(2) == 6 and not triple.stats.cache_hits
    assert "NUMBA_CACHE_DIR" in caplog.text


def test_two_copies_of_a_named_tuple_both_take_the_quick_way_into_compiled_code(tmp_path, monkeypatch):
    source = (
        "from typing import NamedTuple\n"
        "from deepspeech_training.runtime.base.jit import entry_compiler\n"
        "class Pair(NamedTuple):\n    one: int\n    other: int\n"
        "@entry_compiler([])\n"
        "def total(pair: Pair):\n    return pair.one + pair.other\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    names = "first_copy", "second_copy"
    for name in names:
        (tmp_path / f"{name}.py").write_text(source)
    for module in map(importlib.import_module, names):
        assert module.total(module.Pair(1, 2)) == 3
        module.total._compile_for_args = None  # the slow way
        assert module.total(module.Pair(3, 4)) == 7


TAKES_A_LONG_TUPLE = """
import collections
from deepspeech_training.runtime.base.jit import entry_compiler
Arrays = collections.namedtuple("Arrays", [f"array_{number}" for number in range(12)])
@entry_compiler([])
def second(arrays: Arrays, factor):
    return arrays.array_0[1] * factor
"""


@pytest.fixture
def long_tuples(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "long_tuples.py").write_text(TAKES_A_LONG_TUPLE)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("long_tuples")
    del sys.modules["long_tuples"]


def test_calls_with_a_long_tuple_add_nothing_to_numbas_table_of_types(long_tuples):
    arrays = long_tuples.Arrays(*np.ones((12, 2)))
    long_tuples.second(arrays, 1)
    misses = []
    long_tuples.second.typeof_pyval = lambda value: misses.append(value) or numba.typeof(value)
    for number in range(100):
        np.full(161, number, np.uint8).tobytes(), bytearray([number] * 160)  # which leaves other bytes in freed memory
        long_tuples.second(arrays, 1)
    assert misses == []


def test_each_kind_of_array_in_a_tuple_gets_its_own_code(long_tuples):
    numbers = np.arange(6.0)
    for array in numbers, numbers[::2], numbers.astype(np.int64), numbers.astype(np.float32), numbers:
        arrays = long_tuples.Arrays(array, *np.ones((11, 2)))
        assert long_tuples.second(arrays, 3) == long_tuples.second(arrays, factor=3) == 3 * array[1]
    assert long_tuples.second(arrays, 0.5) == 0.5
