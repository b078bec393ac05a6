"""Every flag, gathered from the settings that declare them, and which of them each command takes."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Collection, Dict, List, Mapping, NamedTuple, Optional, Sequence, Type

from deepspeech_training.backends.compute import ComputeSettings
from deepspeech_training.cluster.config import ClusterSettings
from deepspeech_training.data.settings import CheckSettings, DataSettings, LoaderSettings, PlanSettings
from deepspeech_training.evaluation.settings import EvaluationSettings, TuningSettings
from deepspeech_training.export.card import ModelCard
from deepspeech_training.export.settings import ExportSettings
from deepspeech_training.flags.old import OLD_AUGMENTATION_FLAGS, RETIRED, WITHOUT_EFFECT
from deepspeech_training.jobs.checking.settings import CheckOptions
from deepspeech_training.loading import ModelSource
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.runtime.endpointing import EndpointSettings
from deepspeech_training.runtime.live_command import DisplaySettings
from deepspeech_training.runtime.live_sources import SourceSettings
from deepspeech_training.runtime.segmentation import CuttingSettings
from deepspeech_training.runtime.settings import ANY, EXPORT, FRACTION, TEST, TRAIN, Flag, Settings, setting
from deepspeech_training.scorers.settings import ScorerSettings
from deepspeech_training.spec import ModelRequest
from deepspeech_training.training.settings import CheckpointSettings, ScheduleSettings, StepSettings, TrainSettings
from deepspeech_training.transcription.settings import FileSettings, OneShotSettings

_RECIPE_FOLDER = Path(__file__).parent.parent / "recipes"
RECIPES = {path.stem: path for path in sorted(_RECIPE_FOLDER.glob("*.flags"))}


Groups = Mapping[str, Sequence[Flag]]

RATE_OR_UNSET = (-math.inf, FRACTION[1])


@dataclass(frozen=True)
class Dropouts(Settings):
    """DeepSpeech's four flags for `StepSettings.dropout_rates`."""

    GROUP = StepSettings.GROUP
    NEEDS = TRAIN

    dropout_rate: float = setting(
        StepSettings.dropout_rates[0], "dropout after each hidden dense layer", FRACTION, common=True
    )
    dropout_rate2: float = setting(-1.0, "dropout after layer 2; negative for --dropout_rate", RATE_OR_UNSET)
    dropout_rate3: float = setting(-1.0, "dropout after layer 3; negative for --dropout_rate", RATE_OR_UNSET)
    dropout_rate6: float = setting(-1.0, "dropout after layer 5; negative for --dropout_rate", RATE_OR_UNSET)


@dataclass(frozen=True)
class Shorthands(Settings):
    """The flags that stand for several settings, or for none that is kept."""

    GROUP = "General"

    recipe: Optional[str] = setting(None, "a tried set of flags, under yours", shown="", choices=RECIPES, common=True)
    checkpoint_dir: str = setting("", "where to load and save; a prefix or a .tar.gz loads too", common=True)
    train_cudnn: Optional[bool] = setting(
        None, "use the cuDNN LSTM, as is the default on a usable GPU", shown=False, common=True, group="Devices"
    )
    export_tflite: bool = setting(
        False, "write a .tflite in place of the .pb, or besides any --export_format", needs=EXPORT, group="Export"
    )
    log_level: int = setting(1, "0 debug and TensorFlow's own lines, 1 info, 2 warnings, 3 errors", (0, 3))
    show_progressbar: bool = setting(True, "progress with time left; otherwise a line at each end of a pass")
    write_graph: str = setting("", "write the training graph here as a text GraphDef, and stop")


@dataclass(frozen=True)
class ScorerLabels(Settings):
    """The flags that say which labels and units a scorer is for."""

    alphabet_config_path: str = setting("", "the acoustic model's alphabet; by default as in training")
    bytes_output_mode: bool = setting(False, "for an acoustic model that outputs UTF-8 bytes")
    checkpoint_dir: str = setting("", "take the alphabet, and the spelling that it learnt, from this model")
    units: Optional[str] = setting(
        None, "what is scored; by default words, or in bytes mode characters", shown="", choices=("words", "characters")
    )


def _grouped(*kinds: Type[Settings]) -> Dict[str, List[Flag]]:
    groups: Dict[str, List[Flag]] = {kind.GROUP: [] for kind in kinds if kind.GROUP}
    for kind in kinds:
        for flag in kind.declared_flags().values():
            groups.setdefault(flag.group, []).append(flag)
    return groups


def by_name(groups: Groups) -> Dict[str, Flag]:
    return {flag.name: flag for group in groups.values() for flag in group}


GROUPS = _grouped(
    *(Shorthands, DataSettings, CheckSettings, LoaderSettings, ScheduleSettings, PlanSettings, TrainSettings, Dropouts),
    *(StepSettings, ModelRequest, CheckpointSettings, ModelSource, ComputeSettings, ClusterSettings),
    *(EvaluationSettings, DecoderSettings, OneShotSettings, ExportSettings, ModelCard, TuningSettings),
)


def trainer_flags() -> Dict[str, Flag]:
    """Ours, and those of older releases."""
    old = [Flag(name, default, why, limits=ANY) for name, (default, why) in {**WITHOUT_EFFECT, **RETIRED}.items()]
    old += [Flag(name, default, "", TRAIN, ANY) for name, default in OLD_AUGMENTATION_FLAGS.items()]
    old.append(Flag("shuffle_batches", True, "Coqui's spelling; false is --batch_order sorted", TRAIN))
    return by_name({**GROUPS, "old": old})


class Command(NamedTuple):
    """The flags of a command, or of a function of the API."""

    groups: Groups  # what its help lists
    unused: Collection[str] = ()  # trainer's flags that it drops with a warning, so that one flag file serves all
    implied: Collection[str] = ()  # stages that it runs with no flag, such as `test_files` for any decoding

    @property
    def table(self) -> Dict[str, Flag]:
        flags = {**trainer_flags(), **by_name(self.groups)}
        return {name: flag for name, flag in flags.items() if name != "recipe" or name not in self.unused}


_TUNING = GROUPS[TuningSettings.GROUP]
_OTHER_JOBS = ("train_files", "test_files", "export_dir", "write_graph", "one_shot_infer", "recipe")
_MODEL = [
    Flag("checkpoint_dir", "", "a checkpoint's folder, prefix or .tar.gz, or an exported file", common=True),
    Flag("model", "", "the same, as in: --model output_graph.pbmm (or .pb, .tflite, .onnx)", common=True),
    Flag("load_checkpoint_dir", "", "the same as --checkpoint_dir"),
    Flag("save_checkpoint_dir", "", "the same, if neither is given"),
]


def running_a_model(own: Groups, stage: str, without: Collection[str] = ()) -> Command:
    """A command with its `own` flags, and those of the trainer's to which `stage` gives an effect."""
    groups = {**own, "What to run": _MODEL}
    hidden = {*by_name(groups), *without, *_OTHER_JOBS, *(flag.name for flag in _TUNING)}
    stages = {"", stage, "scorer_path", "export_zip"}
    for title, group in GROUPS.items():
        groups[title] = [flag for flag in group if flag.name not in hidden and stages & set(flag.needs.split("|"))]
    return Command(groups, by_name(GROUPS).keys() - by_name(groups).keys(), implied=(stage,))


_SETS_TO_TUNE_ON = [
    Flag("dev_files", (), "manifests to tune on, separated by commas", common=True),
    Flag("test_files", (), "the same, as DeepSpeech names it; --dev_files wins"),
    Flag("dev_augment", (), "as --augment, but tune on the clips both as recorded and so changed", repeats=True),
    Flag("write_scorer", False, "store the best weights in the scorer, for every client to use", common=True),
]
OUTLIERS = [
    Flag("outlier_duration_ms", 10000, "no effect: --batch_seconds bounds a batch, whatever its pieces"),
    Flag("outlier_batch_size", 1, "no effect: --batch_seconds bounds a batch, whatever its pieces"),
]

TRAINING = Command(GROUPS, unused=[flag.name for flag in _TUNING])
_CONDITION = Flag(
    "augment",
    (),
    "change the clips first, as NAME[key=value,...] does in training; repeatable",
    common=True,
    repeats=True,
)
EVALUATING = running_a_model({"What to test on": [by_name(GROUPS)[TEST], _CONDITION]}, TEST)
EXPORTING = running_a_model({"Where to": [by_name(GROUPS)[EXPORT]]}, EXPORT)
RECOGNIZING = running_a_model(_grouped(CuttingSettings), "one_shot_infer", without=("channel",))
LIVE_GROUPS = _grouped(SourceSettings, EndpointSettings, DisplaySettings)
TRANSCRIBING = running_a_model(
    {**_grouped(FileSettings, CuttingSettings), **LIVE_GROUPS, "DeepSpeech's": OUTLIERS}, "one_shot_infer"
)
TUNING = running_a_model(
    {"Tuning": [*_SETS_TO_TUNE_ON, _CONDITION, *(flag._replace(common=True) for flag in _TUNING)]},
    TEST,
    without=("test_output_file", "test_html_file", "report_count", "ignore_marks"),
)
CHECKING = _grouped(CheckOptions)
SCORER_GROUPS = _grouped(ScorerSettings, ScorerLabels)
_SCORING = {**SCORER_GROUPS, "Output": [by_name(GROUPS)["log_level"]]}
BUILDING_A_SCORER = Command(_SCORING, unused=by_name(GROUPS).keys() - by_name(_SCORING).keys() - {"show_progressbar"})


def describe_flag(flag: Flag) -> str:
    choices = f" ({', '.join(flag.choices)})" if flag.choices else ""
    default = (
        f"{flag.default:g}" if isinstance(flag.default, float) else "true" if flag.default is True else flag.default
    )
    default = " ".join(default) if isinstance(default, tuple) else default
    return flag.help + choices + (f" [{default}]" if flag.default else "")
