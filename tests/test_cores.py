import pytest

from deepspeech_training import cores


@pytest.mark.parametrize(
    "quota, expected", [("max 100000\n", 8), ("250000 100000\n", 3), ("1600000 100000\n", 8), (None, 8)]
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, quota, expected):
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(cores, "_QUOTA", tmp_path / "cpu.max")
    if quota:
        (tmp_path / "cpu.max").write_text(quota)
    assert cores.usable_cores() == expected
