import resource
import runpy
import sys

import pytest

from deepspeech_training.runtime import cores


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
        ("0::/", {"memory.max": 300 << 20}, {resource.RLIMIT_AS: 250 << 20}, 200),
        ("0::/", {"memory.max": "max"}, {resource.RLIMIT_DATA: 250 << 20}, 230),
        ("", {}, {resource.RLIMIT_AS: 1 << 20}, 0),
    ],
)
def test_the_tightest_cap_less_what_is_in_use_is_the_memory(tmp_path, monkeypatch, groups, caps, ulimits, expected):
    status = "Name:\tpython\nVmSize:\t 51200 kB\nVmRSS:\t 10240 kB\nVmData:\t 20480 kB\n"
    for name, content in {"cgroup": groups, "status": status, **caps}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content))
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "_PROCESS", tmp_path)
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (ulimits.get(kind, resource.RLIM_INFINITY),) * 2)
    assert cores.usable_memory() == expected << 20


def test_cores_are_counted_on_a_system_without_ulimits(monkeypatch):
    monkeypatch.setitem(sys.modules, "resource", None)
    assert runpy.run_path(cores.__file__)["usable_cores"]() == cores.usable_cores()
