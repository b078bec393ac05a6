"""Prepare data, train, test, export and transcribe from Python. docs/api.md is the reference.

Every function takes the flags of its command as keywords, with the command line's defaults and checks. A mistake
raises `UserError`. Nothing is printed but progress; messages go to the `deepspeech_training` logger.
"""

import contextlib
import inspect
import logging
import os
import sys
from typing import TYPE_CHECKING, Any, Callable, Collection, Iterator, List, Mapping, Optional, Sequence, TypeVar, Union

from deepspeech_training.errors import UserError
from deepspeech_training.flags import building, importing, recordings, table, wiring
from deepspeech_training.flags.command import Command, Groups, by_name
from deepspeech_training.flags.in_memory import as_files
from deepspeech_training.flags.parser import flags_from_keywords
from deepspeech_training.flags.review import review
from deepspeech_training.flags.values import Flags, at_home
from deepspeech_training.io.progress import reports_to_the_logger
from deepspeech_training.jobs.checking.settings import CheckOptions
from deepspeech_training.loading import open_recognizer
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.runtime.recognizer import Recognizer
from deepspeech_training.runtime.segmentation import CuttingSettings
from deepspeech_training.training.history import Callback

if TYPE_CHECKING:
    import pandas
    from typing_extensions import Unpack

    from deepspeech_training import keywords
    from deepspeech_training.corpus.check import CheckResult
    from deepspeech_training.evaluation.results import SetResult
    from deepspeech_training.jobs.building.plan import BuildResult
    from deepspeech_training.jobs.train import JobResult
    from deepspeech_training.scorers.package import BuiltScorer

__all__ = [
    "Recognizer",
    "UserError",
    "align",
    "build",
    "build_scorer",
    "check",
    "evaluate",
    "export",
    "import_corpus",
    "label",
    "load_recognizer",
    "train",
]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Path = Union[str, "os.PathLike[str]"]


def _takes(groups: Groups, without: Collection[str] = ()) -> Callable[[_Function], _Function]:
    """Put the flags into a function's signature and docstring, for `help` and for a notebook's completion."""

    def described(function: _Function) -> _Function:
        signature = inspect.signature(function)
        parameters = list(signature.parameters.values())[:-1]
        left_out = {*without, *signature.parameters}
        flags = [flag for name, flag in by_name(groups).items() if name not in left_out]
        for flag in flags:
            kind = Sequence[str] if isinstance(flag.default, tuple) else type(flag.default)
            parameters.append(
                inspect.Parameter(flag.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Optional[kind])
            )
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        lines = (f"{flag.name}: {flag.description}" for flag in flags)
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", *lines])
        return function

    return described


@contextlib.contextmanager
def _reporting(flags: Flags) -> Iterator[None]:
    """A `log_level` shows the log while a call lasts, if the program has not set one up."""
    logger = logging.getLogger(__package__)
    with reports_to_the_logger(flags.given.get("show_progressbar", True)), contextlib.ExitStack() as restore:
        if "log_level" in flags.given:
            restore.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.DEBUG + 10 * flags.log_level)
            if not logger.hasHandlers():
                logger.addHandler(logging.StreamHandler(sys.stdout))
                restore.callback(logger.removeHandler, logger.handlers[-1])
        yield


def _named(given: Mapping[str, Any]) -> Mapping[str, Any]:
    return {name: as_files(name, value) for name, value in given.items()}


@contextlib.contextmanager
def _call(command: Command, given: Mapping[str, Any]) -> Iterator[Flags]:
    """The checked flags of one call."""
    flags = flags_from_keywords(_named(given), command.table)
    with _reporting(flags):
        review(flags, command)
        yield flags


def _path(path: object) -> str:
    if not isinstance(path, (str, os.PathLike, type(None))):
        raise UserError(f"{path!r} is not a path.")
    return str(at_home(os.fspath(path or "")))


def _run(command: Command, needed: str, given: Mapping[str, Any], callback: Optional[Callback] = None) -> "JobResult":
    with _call(command, given) as flags:
        if not getattr(flags, needed):
            raise UserError(f"There is nothing to do without {needed}.")
        from deepspeech_training.jobs.train import run_job  # It imports pandas, which a recogniser does without.

        return run_job(wiring.job_from_flags(flags), callback)


_OUTPUT = [table.TRAINING.table[name] for name in ("log_level", "show_progressbar")]
_IMPORTING, _ALIGNING, _LABELLING, _CHECKING = (
    command._replace(groups={**command.groups, "Output": _OUTPUT})
    for command in (importing.IMPORTING, recordings.ALIGNING, recordings.LABELLING, table.CHECKING)
)
# One dictionary of the trainer's keywords may be handed to this too.
_SCORING = Command(
    {**table.SCORING.groups, "Output": _OUTPUT[:1]},
    trainers=table.TRAINING.trainers,
    unused=by_name(table.GROUPS).keys() - table.SCORING.table.keys() - {flag.name for flag in _OUTPUT},
)


@_takes(_IMPORTING.groups)
def import_corpus(
    kind: str, source: Optional[_Path] = None, target: Optional[_Path] = None, **flags: "Unpack[keywords.ImportCorpus]"
) -> List[str]:
    """Import a "folder", a "table" or a public corpus into the folder `target`. Gives the paths of the manifests."""
    with _call(_IMPORTING, flags) as given:
        run = importing.importer_call(importing.kind_named(kind), _path(source), _path(target), given)
        return list(map(str, run()))


@_takes(_ALIGNING.groups)
def align(source: _Path, target: _Path, **flags: "Unpack[keywords.Align]") -> str:
    """Cut long recordings into clips by their running text, with `model`. Gives the path of the manifest."""
    from deepspeech_training.aligning.job import align_recordings  # It imports pandas.

    with _call(_ALIGNING, flags) as given:
        return str(align_recordings(recordings.align_settings(_path(source), _path(target), given)))


@_takes(_LABELLING.groups)
def label(source: _Path, target: _Path, **flags: "Unpack[keywords.Label]") -> str:
    """Have a `teacher` or your own `model` transcribe recordings as clips. Gives the path of the manifest."""
    from deepspeech_training.labelling.job import label_recordings  # It imports pandas.

    with _call(_LABELLING, flags) as given:
        return str(label_recordings(recordings.label_settings(_path(source), _path(target), given)))


@_takes(_CHECKING.groups)
def check(
    *sets: Union[_Path, Sequence[_Path], "pandas.DataFrame"], **flags: "Unpack[keywords.Check]"
) -> "List[CheckResult]":
    """Decode every clip of these manifests, and find what cannot be trained on. Gives a result for each."""
    from deepspeech_training.jobs.checking.job import check_sets  # It imports pandas.

    lists = (as_files("checked_files", each if isinstance(each, (list, tuple)) else [each]) for each in sets)
    paths = [_path(path) for each in lists for path in each]
    with _call(_CHECKING, flags) as given:
        return check_sets(paths, given.make(CheckOptions))


_TRAINING = table.TRAINING._replace(unused=[*table.TRAINING.unused, "write_graph"])


@_takes(_TRAINING.groups, without=_TRAINING.unused)
def train(callback: Optional[Callback] = None, **flags: "Unpack[keywords.Train]") -> "JobResult":
    """Train on `train_files`; then test if there are `test_files`, and export if there is an `export_dir`.

    `callback` is given each `Epoch` as it ends, and ends the training if it returns True.
    """
    if not (callback is None or callable(callback)):
        raise UserError(f"callback is {callback!r}; it must be a function that takes an epoch's figures.")
    return _run(_TRAINING, "train_files", flags, callback)


def _build_groups() -> Groups:
    try:
        return building.groups_under(building.NEW_LANGUAGE)
    except ImportError:  # absl reads the recipe, and a recogniser does without it.
        return building.BUILDING.groups


@_takes(_build_groups())
def build(data: _Path, output: _Path, **flags: "Unpack[keywords.Build]") -> "BuildResult":
    """From a folder of manifests to a model, a tuned scorer, reports and exports in `output`. Safe to repeat."""
    from deepspeech_training.jobs.building.job import run_build  # It imports pandas, which a recogniser does without.

    named, output = _named(flags), os.fspath(output)
    recipe = flags.get("recipe") or building.default_recipe(flags_from_keywords(named, building.BUILDING.table), output)
    with _call(building.BUILDING, {**named, "recipe": recipe}) as given:
        return run_build(building.build_from_flags(os.fspath(data), output, given))


@_takes(table.EVALUATING.groups)
def evaluate(model: Optional[_Path] = None, **flags: "Unpack[keywords.Evaluate]") -> "List[SetResult]":
    """Test a checkpoint or an export. Gives a result for each of the `test_files`."""
    return _run(table.EVALUATING, "test_files", {**flags, "model": model}).tests


@_takes(table.EXPORTING.groups)
def export(model: Optional[_Path] = None, **flags: "Unpack[keywords.Export]") -> List[str]:
    """Write a checkpoint or a .onnx into `export_dir`, in the forms that clients load. Gives the files' paths."""
    return _run(table.EXPORTING, "export_dir", {**flags, "model": model}).exported


@_takes(_SCORING.groups)
def build_scorer(**flags: "Unpack[keywords.BuildScorer]") -> "BuiltScorer":
    """Write a scorer to `output`, from `text` or from the language model `lm`. Gives its size."""
    from deepspeech_training.scorers import package  # It imports pandas, which a recogniser does without.

    with _call(_SCORING, flags) as given:
        return package.build_scorer(*wiring.scorer_settings(given))


@_takes(table.RECOGNIZING.groups)
def load_recognizer(model: Optional[_Path] = None, **flags: "Unpack[keywords.LoadRecognizer]") -> Recognizer:
    """Open a checkpoint or an export, to transcribe files and arrays or to feed streams."""
    with _call(table.RECOGNIZING, {**flags, "model": model}) as given:
        source = wiring.model_source(given)
        recognizer = open_recognizer(source, given.make(DecoderSettings), given.make(CuttingSettings))
        recognizer.warm_up()
        return recognizer
