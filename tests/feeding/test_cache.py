import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from deepspeech_training.errors import UserError
from deepspeech_training.feeding import cache
from deepspeech_training.feeding.cache import FeatureCache

pytestmark = pytest.mark.usefixtures("roomy_disk")
VALUES = np.arange(50_000, dtype=np.float32)

ENDLESS_WRITER = """
import itertools, sys, numpy
from deepspeech_training.feeding import cache
cache.RESERVED_BYTES = 0
store = cache.FeatureCache(sys.argv[1])
for number in itertools.count():
    store.put(f"{sys.argv[2]} {number % 60}", "v", numpy.full(50_000, number % 60))
    print(number, flush=True)
"""


def test_new_versions_take_the_room_of_old_ones(tmp_path):
    with closing(FeatureCache(str(tmp_path))) as store:
        for version in range(30):
            store.put("clip", str(version), VALUES + version)
        assert store.get("clip", "28") is None
        assert np.array_equal(store.get("clip", "29"), VALUES + 29)
    assert (tmp_path / "features.sqlite").stat().st_size < 3 * VALUES.nbytes


def test_what_two_killed_writers_finished_is_all_there(tmp_path):
    command = [sys.executable, "-c", ENDLESS_WRITER, str(tmp_path)]
    writers = [subprocess.Popen([*command, name], stdout=subprocess.PIPE) for name in "ab"]
    try:
        lines = [[writer.stdout.readline() for _ in range(50)][-1] for writer in writers]
    finally:
        for writer in writers:
            writer.kill()
            writer.communicate()
    assert lines == [b"49\n", b"49\n"]
    with closing(FeatureCache(str(tmp_path))) as store:
        for name in "ab":
            assert all(np.array_equal(store.get(f"{name} {n}", "v"), np.full(50_000, n)) for n in range(50))


def test_damaged_data_is_never_served(tmp_path):
    with closing(FeatureCache(str(tmp_path))) as store:
        store.put("clip", "v", VALUES)
    path = Path(store.path)
    path.write_bytes(path.read_bytes().replace(VALUES[20_000:20_002].tobytes(), bytes(8)))
    with closing(FeatureCache(str(tmp_path))) as store:
        assert store.get("clip", "v") is None
        store.put("clip", "v", VALUES)
        assert np.array_equal(store.get("clip", "v"), VALUES)


def test_a_nearly_full_disk_stops_the_cache_with_one_warning(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(cache, "RESERVED_BYTES", 1 << 62)
    with closing(FeatureCache(str(tmp_path))) as store:
        store.put("a", "v", VALUES)
        store.put("b", "v", VALUES)
        assert store.get("a", "v") is None
    assert caplog.text.count("has stopped growing") == 1


@pytest.mark.parametrize("is_database", [False, True])
def test_another_file_in_its_place_is_left_alone(tmp_path, is_database):
    path = tmp_path / "mine.features.sqlite"
    if is_database:
        with closing(sqlite3.connect(str(path))) as database:
            database.execute("CREATE TABLE notes (text)")
    else:
        path.write_text("precious " * 100)
    before = path.read_bytes()
    with pytest.raises(UserError, match="mine.features.sqlite"):
        FeatureCache(str(tmp_path / "mine"))
    assert path.read_bytes() == before


def test_a_remote_cache_is_refused():
    with pytest.raises(UserError, match="local disk"):
        FeatureCache("memory://bucket/cache")
