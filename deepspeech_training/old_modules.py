"""Modules that are not here: ours that have moved, which still import, and DeepSpeech's, which say what to use."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, Dict, Iterator, List, NoReturn, Optional, Tuple

_TRAINING = "Give settings as flags, or use deepspeech_training.api.train."
_RUNNING = "Use deepspeech_training.api.load_recognizer, or evaluate.py."
_EVALUATING = "Use deepspeech_training.api.evaluate, or evaluate.py."
_AUGMENTING = "Use deepspeech_training.data.augment."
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
    "util.feeding": "Use deepspeech_training.data.loader.",
    "util.gpu": "Use `deepspeech-training doctor`.",
    "util.io": _FILES,
    "util.logging": _STANDARD,
    "util.sample_collections": "Use deepspeech_training.data.manifests, or `deepspeech-training convert`.",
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


_ROWS = (line.split() for line in Path(__file__).with_name("moved.txt").read_text("utf-8").splitlines())
MOVED = {f"deepspeech_training.{row[0]}": row[1:] for row in _ROWS if row[0] != "#"}


class _MovedModule(ModuleType):
    """Stands under a module's old name. Its attributes are those of the modules that took its place."""

    def _homes(self) -> Iterator[ModuleType]:
        names = (word for word in MOVED[self.__name__] if "=" not in word)
        return (importlib.import_module(f"deepspeech_training.{name}") for name in names)

    def _renamed(self) -> Dict[str, str]:
        return dict(word.split("=") for word in MOVED[self.__name__] if "=" in word)

    def _locate(self, name: str) -> Tuple[Optional[ModuleType], str]:
        """The module that has it now, if any, and its name there."""
        if name.startswith("__"):
            return None, name
        name = self._renamed().get(name, name)
        return next((home for home in self._homes() if name in vars(home)), None), name

    def __dir__(self) -> List[str]:
        return sorted({*self._renamed(), *(name for home in self._homes() for name in vars(home))})

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [each for each in dir(self) if not each.startswith("_")]
        home, new_name = self._locate(name)
        if home is None or f"{self.__name__}.{name}" in MOVED:  # A submodule is to be imported under its old name.
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(home, new_name)

    def __setattr__(self, name: str, value: Any) -> None:
        home, new_name = (None, name) if isinstance(value, _MovedModule) else self._locate(name)
        vars(home or self)[new_name] = value


class _OldModuleFinder:
    """Python asks it first, since a checkout may still hold the emptied folder of an old package."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> Optional[ModuleSpec]:
        _refuse_if_old(name)
        if name not in MOVED:
            return None
        return ModuleSpec(name, cls, is_package=any(old.startswith(f"{name}.") for old in MOVED))  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> ModuleType:
        return _MovedModule(spec.name)

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        """Its homes are imported when a name is first asked for."""


def explain_old_modules() -> None:
    if _OldModuleFinder not in sys.meta_path:
        sys.meta_path.insert(0, _OldModuleFinder)


def explain_old_names(module: str) -> Callable[[str], NoReturn]:
    """The `__getattr__` of a module that has only some of the names that it had in DeepSpeech."""

    def missing(name: str) -> NoReturn:
        _refuse_if_old(f"{module}.{name}")
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return missing
