from types import SimpleNamespace

import psutil
import pytest

from deepspeech_training.devices import memory
from deepspeech_training.runtime.base import cores


@pytest.mark.parametrize(
    "quota, expected", [("max 100000\n", 8), ("250000 100000\n", 3), ("1600000 100000\n", 8), (None, 8)]
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, quota, expected):
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(cores, "_QUOTA", tmp_path / "cpu.max")
    if quota:
        (tmp_path / "cpu.max").write_text(quota)
    assert cores.usable_cores() == expected


@pytest.mark.parametrize(
    "groups, caps, ulimits, expected",
    [
        ("0::/", {"memory.max": 300 << 20}, {}, 290),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": 200 << 20}, {}, 190),
        ("5:cpu:/x\n4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": 100 << 20}, {}, 90),
        ("4:memory:/docker/of/the/host", {"memory/memory.limit_in_bytes": 100 << 20}, {}, 90),
        ("0::/", {"memory.max": 300 << 20}, {psutil.RLIMIT_AS: 250 << 20}, 200),
        ("0::/", {"memory.max": "max"}, {psutil.RLIMIT_DATA: 250 << 20}, 230),
        ("", {}, {psutil.RLIMIT_AS: 1 << 20}, 0),
    ],
)
def test_the_tightest_cap_less_what_is_in_use_is_the_memory(tmp_path, monkeypatch, groups, caps, ulimits, expected):
    for name, content in {"cgroup": groups, **caps}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content))
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "cgroup")
    used = SimpleNamespace(vms=50 << 20, rss=10 << 20, data=20 << 20)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: used)
    monkeypatch.setattr(psutil.Process, "rlimit", lambda _, kind: (ulimits.get(kind, psutil.RLIM_INFINITY),) * 2)
    assert memory.usable_memory() == expected << 20


def test_memory_is_counted_on_a_system_without_ulimits(monkeypatch):
    monkeypatch.setattr(psutil, "LINUX", False)
    monkeypatch.delattr(psutil.Process, "rlimit")
    assert 0 < memory.usable_memory() < psutil.virtual_memory().total
