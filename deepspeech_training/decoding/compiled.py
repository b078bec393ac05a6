"""The decorators for this package's inner loops."""

from pathlib import Path

from deepspeech_training.jit import entry_compiler, inner

__all__ = ["entry", "inner"]

_SOURCES = ("kenlm_layout.py", "ngram_lookup.py", "unit_scores.py", "beam_step.py")
entry = entry_compiler(Path(__file__).with_name(name) for name in _SOURCES)
