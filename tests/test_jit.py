"""numba's cache, damaged in each way that a power cut or a full disk leaves it."""

import errno
import importlib.util
import shutil
import sys

import numba
import pytest
from numba.core import caching

from deepspeech_training.runtime.jit import check_other_caches

OURS = "from deepspeech_training.runtime.jit import entry_compiler\n@entry_compiler([])\n"
ANOTHER_LIBRARYS = "import numba\n@numba.njit(cache=True)\n"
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

    def start(decorator=OURS):
        if not source.exists():
            source.write_text(f"{decorator}def triple(number):\n    return 3 * number\n")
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


def fill_disk(monkeypatch, suffix):
    open_for_write = caching.IndexDataCacheFile._open_for_write

    def refuse(self, path):
        if path.endswith(suffix):
            raise OSError(errno.ENOSPC, "No space left on device")
        return open_for_write(self, path)

    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", refuse)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_a_damaged_file_is_compiled_again(start, tmp_path, suffix, damage):
    start()(2)
    (path,) = tmp_path.rglob(f"*{suffix}")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert_compiles_once_more(start)


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_a_disk_that_fills_while_saving_never_gives_another_signatures_code(start, tmp_path, monkeypatch, suffix):
    assert start()(0.5) == 1.5
    next(tmp_path.rglob("*.nbi")).write_bytes(b"")
    with monkeypatch.context() as patch:
        fill_disk(patch, suffix)
        assert start()(2) == 6
    assert_compiles_once_more(start)


def test_a_folder_that_cannot_be_made_any_more(start, tmp_path):
    triple = start()
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").write_text("in the way")
    assert triple(2) == 6


def test_another_librarys_cache_is_mended_and_still_suits_numba_alone(start, tmp_path, monkeypatch):
    start(ANOTHER_LIBRARYS)(2)
    next(tmp_path.rglob("*.nbi")).write_bytes(b"")
    with monkeypatch.context() as patch:
        patch.setattr(caching, "IndexDataCacheFile", caching.IndexDataCacheFile)  # to be put back
        check_other_caches()
        assert_compiles_once_more(start)
    triple = start()
    assert triple(2) == 6 and triple.stats.cache_hits
