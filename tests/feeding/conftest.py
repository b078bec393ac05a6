import pytest

from deepspeech_training.feeding import cache


@pytest.fixture
def roomy_disk(monkeypatch):
    """Let the feature cache grow, however little of the disk is free."""
    monkeypatch.setattr(cache, "RESERVED_BYTES", 0)
