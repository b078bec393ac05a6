"""Train, test and export DeepSpeech models."""

from deepspeech_training.util.replacements import explain_old_modules

__version__ = "1.0.0"

explain_old_modules()
