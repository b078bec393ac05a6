"""DeepSpeech's modules that are not here. Importing one says what to use in its place."""

import sys
from typing import Any, Callable, NoReturn

_TRAINING = "Give settings as flags, or use deepspeech_training.api.train."
_RUNNING = "Use deepspeech_training.api.load_recognizer, or evaluate.py."
_EVALUATING = "Use deepspeech_training.api.evaluate, or evaluate.py."
_AUGMENTING = "Use deepspeech_training.feeding.augment."
_FILES = "Use deepspeech_training.io.storage."
_STANDARD = "Use Python's own modules."

# Each module of DeepSpeech's, or name in a module that is here, with what takes its place.
_REPLACEMENTS = {
    "evaluate": _EVALUATING,
    "deepspeech_model": "The network is in deepspeech_training.network.",
    "training_graph_inference": _RUNNING,
    "util.audio": "Use deepspeech_training.runtime.audio.reading.",
    "util.augmentations": _AUGMENTING,
    "util.signal_augmentations": _AUGMENTING,
    "util.spectrogram_augmentations": _AUGMENTING,
    "util.sparse_image_warp": _AUGMENTING,
    "util.checkpoints": _RUNNING,
    "util.config": _TRAINING,
    "util.flags": _TRAINING,
    "util.evaluate_tools": _EVALUATING,
    "util.feeding": "Use deepspeech_training.feeding.loader.",
    "util.gpu": "Use `deepspeech-training doctor`.",
    "util.io": _FILES,
    "util.logging": _STANDARD,
    "util.sample_collections": "Use deepspeech_training.corpus.manifests, or `deepspeech-training convert`.",
    "util.stm": "Convert the STM file to Kaldi's segments and text, and use `deepspeech-training import kaldi`.",
    "util.taskcluster": "Mozilla's build servers are gone; the clients are on PyPI.",
    "util.helpers.check_ctcdecoder_version": "The built-in decoder needs no such check.",
    "util.helpers.ExceptionBox": _STANDARD,
    "util.helpers.LimitingPool": _STANDARD,
    "util.helpers.ValueRange": _AUGMENTING,
    "util.helpers.get_value_range": _AUGMENTING,
    "util.helpers.pick_value_from_range": _AUGMENTING,
    "util.text.UTF8Alphabet": "Use deepspeech_training.runtime.alphabet.Alphabet.utf8_bytes().",
    "train.train": _TRAINING,
    "train.early_training_checks": _TRAINING,
    "train.create_model": _RUNNING,
    "train.create_inference_graph": _RUNNING,
    "train.create_overlapping_windows": _RUNNING,
}
_BY_FULL_NAME = {f"deepspeech_training.{name}": advice for name, advice in _REPLACEMENTS.items()}


def _refuse_if_old(name: str) -> None:
    if name in _BY_FULL_NAME:
        # Python would swallow a ModuleNotFoundError, and its message, in `from package import module`.
        raise ImportError(
            f"{name} was internal to Mozilla's DeepSpeech, and is not in this package. {_BY_FULL_NAME[name]} "
            'See "Python modules" in docs/migrating.md.',
            name=name,
        )


class _LastFinder:
    """Python asks it only for a module that no other finder has."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        _refuse_if_old(name)


def explain_old_modules() -> None:
    sys.meta_path.append(_LastFinder)


def explain_old_names(module: str) -> Callable[[str], NoReturn]:
    """The `__getattr__` of a module that has only some of the names that it had in DeepSpeech."""

    def missing(name: str) -> NoReturn:
        _refuse_if_old(f"{module}.{name}")
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return missing
