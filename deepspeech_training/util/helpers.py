"""What importers take from DeepSpeech's module of this name."""

from deepspeech_training.util.replacements import explain_old_names

__getattr__ = explain_old_names(__name__)


def secs_to_hours(secs: float) -> str:
    """H:MM:SS, rounded down, with any number of hours."""
    whole = int(secs // 1)
    return f"{whole // 3600}:{whole // 60 % 60:02}:{whole % 60:02}"
